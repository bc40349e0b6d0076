// Where an operation's enqueue() puts its kernels and takes its scratch. A dry run of that one function gives the
// kernels to compile and the size of the scratch, and a recorded run gives the Replay, so they cannot disagree.
#pragma once

#include <deque>

#include "dispatch/replay.hpp"
#include "runtime/repack_warning.hpp"

namespace tilemint::dispatch {

/// What a dry run finds.
struct Footprint {
  std::vector<Kernel> named;  ///< In the order in which enqueue() names them. They stay valid for good.
  std::size_t main = 0;       ///< The position of the one that the tuner's compiler options apply to.
  std::size_t scratch_bytes = 0;
  std::vector<runtime::RepackedOperand> repacked;

  /// Each once, and the main one first.
  [[nodiscard]] std::vector<Kernel> kernels() const;
};

/// A kernel that enqueue() has named.
struct KernelRef {
  const runtime::Loaded* loaded = nullptr;  ///< Null in a dry run.

  [[nodiscard]] std::int64_t tile_rows() const { return loaded == nullptr ? 1 : loaded->description.tile_rows; }
  [[nodiscard]] std::int64_t tile_cols() const { return loaded == nullptr ? 1 : loaded->description.tile_cols; }
};

/// For a thread-level kernel, which waits for the one before it by itself; or one in CUDA Tile, with 1 thread.
struct Grid {
  std::int64_t blocks;
  int threads;
  int cluster = 1;  ///< It divides the blocks.
  int shared_bytes = 0;
  bool is_cooperative = false;  ///< All its blocks run at one time, and may wait for one another.
};

/// For a tile kernel, which gets fewer blocks if it is persistent. With a split, each is a cluster of that many.
struct Tiles {
  std::int64_t count;
  int split = 1;
  bool is_persistent = true;  ///< If not, each tile gets a block, and the GPU deals them out as room comes free.
};

/// Arguments that are gathered one by one. It keeps its own copies of the tensors.
class ArgumentList {
 public:
  void add(Argument number) { list_.push_back(number); }
  void add(const Tensor& tensor, bool transposed = false) {
    list_.emplace_back(tensors_.emplace_back(transposed ? tensor.transposed() : tensor));
  }

  void add_all(std::initializer_list<Argument> arguments) {
    for (const Argument& argument : arguments) {
      const auto* const* tensor = std::get_if<const Tensor*>(&argument.value);
      tensor != nullptr ? add(**tensor) : add(argument);
    }
  }

  operator std::span<const Argument>() const { return list_; }

 private:
  std::deque<Tensor> tensors_;
  std::vector<Argument> list_;
};

class Launches {
 public:
  /// A dry run, which looks at no argument.
  Launches(const Target& target, Footprint& footprint);
  /// A recorded run. `kernels` are those that the dry run named. With `streams`, the steps are queued whenever there
  /// are too many to keep.
  Launches(StreamRef stream, std::span<const runtime::Loaded* const> kernels, Scratch scratch, Replay& replay,
           bool streams);

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] bool is_dry() const { return replay_ == nullptr; }
  /// Whether the Replay holds the whole call.
  [[nodiscard]] bool is_whole() const { return is_whole_; }

  /// Only a dry run calls name(), and a recorded run finds the kernel by its turn. So the problem and the plan alone
  /// decide which kernels are named, and in what order.
  template <std::invocable Name>
  KernelRef kernel(Name name) {
    if (!is_dry()) return {kernels_[next_kernel_++]};
    footprint_->named.push_back(name());
    return {};
  }
  /// An instance of a template in that file of kernels_templates.
  template <class... Values>
  KernelRef kernel(std::string_view header, fmt::format_string<const Values&...> name, const Values&... values) {
    return kernel([&] { return built_in_kernel(header, fmt::format(name, values...)); });
  }
  /// Without this, the main kernel is the first.
  template <std::invocable Name>
  KernelRef main_kernel(Name name) {
    if (is_dry()) footprint_->main = footprint_->named.size();
    return kernel(name);
  }
  template <class... Values>
  KernelRef main_kernel(std::string_view header, fmt::format_string<const Values&...> name, const Values&... values) {
    return main_kernel([&] { return built_in_kernel(header, fmt::format(name, values...)); });
  }

  /// A dense tensor that is not yet filled, aligned to 256 bytes.
  Tensor scratch(DType dtype, Dims extents);
  Tensor scratch(std::int64_t bytes) { return scratch(DType::u8, {bytes}); }
  /// Room for a copy of the tensor that can be an Input or an Output in that order.
  Tensor packed_like(const Tensor& tensor, bool column_major);
  /// Where a kernel reports bad data; see driver/device_fault.hpp.
  [[nodiscard]] Tensor fault_word() const;

  /// `more` follow the arguments.
  void launch(KernelRef kernel, Grid grid, std::initializer_list<Argument> arguments,
              std::span<const Argument> more = {});
  void launch(KernelRef kernel, Tiles tiles, std::initializer_list<Argument> arguments,
              std::span<const Argument> more = {});
  /// On as many tiles as cover the largest tensor.
  void launch(KernelRef kernel, std::initializer_list<Argument> arguments);
  /// Zeros for a dense tensor of whole 32-bit words.
  void clear(const Tensor& tensor);
  /// Fills a tensor from packed_like(). `crosswise` if the contiguous dimensions of the two differ. The name is
  /// the one that the user knows, for the warning; what is small beside the operands has none.
  void repack(std::string_view name, const Tensor& from, const Tensor& to, bool column_major, bool crosswise);

  /// Calls body(0) to body(count - 1), which each name the same kernels and reuse the same scratch. A dry run stops
  /// after the first.
  template <class Body>
  void for_each(std::int64_t count, Body body) {
    const auto start = std::pair(next_kernel_, scratch_taken_);
    for (std::int64_t i = 0; i < (is_dry() ? 1 : count); ++i) {
      std::tie(next_kernel_, scratch_taken_) = start;
      body(i);
    }
  }

  /// Calls body(), whose scratch is free again afterwards.
  template <class Body>
  void with_own_scratch(Body body) {
    const std::size_t start = scratch_taken_;
    body();
    scratch_taken_ = start;
  }

 private:
  void* take(std::size_t bytes);
  void add(const runtime::Loaded& kernel, const driver::LaunchShape& shape, std::span<const Argument> arguments,
           std::span<const Argument> more);

  Target target_;
  Footprint* footprint_ = nullptr;
  std::optional<StreamRef> stream_;
  std::span<const runtime::Loaded* const> kernels_;
  Scratch scratch_{};
  Replay* replay_ = nullptr;
  bool streams_ = false;
  bool is_whole_ = true;
  std::size_t next_kernel_ = 0;
  std::size_t scratch_taken_ = 0;
};

/// The address of the tensors of a dry run, which nothing reads.
void* placeholder();

}  // namespace tilemint::dispatch
