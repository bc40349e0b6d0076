#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "tilemint/buffer.hpp"
#include "tilemint/detail.hpp"

namespace tilemint {

/// The bytes of a value of the user's own type, for a plain CUDA kernel that takes one.
struct Bytes {
  const void* data;
  std::size_t size;
};

/// Gives a pointer parameter the address of a tensor that need not be contiguous: the kernel knows its strides.
struct Address {
  const Tensor& tensor;
};

/// One argument of a launch. It refers to its Tensor or bytes, so it is for passing on and not for keeping.
/// A number is converted to the parameter's type, provided that an integer parameter can hold it exactly.
struct Argument {
  Argument() = default;
  Argument(const Tensor& tensor) : value(&tensor) {}
  Argument(Address address) : value(&address.tensor), is_address(true) {}
  Argument(std::nullptr_t) : value(Bytes{&null, sizeof null}), is_address(true) {}
  Argument(Bytes bytes) : value(bytes) {}
  Argument(bf16 number) : value(double{number}) {}
  Argument(f16 number) : value(double{number}) {}

  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  Argument(Number number) {
    if constexpr (std::is_floating_point_v<Number>) {
      value = static_cast<double>(number);
    } else if constexpr (std::is_signed_v<Number>) {
      value = std::int64_t{number};
    } else {
      value = std::uint64_t{number};
    }
  }

  std::variant<std::int64_t, std::uint64_t, double, const Tensor*, Bytes> value;
  bool is_address = false;

 private:
  static constexpr const void* null = nullptr;
};

struct Dim3 {
  unsigned x = 0;
  unsigned y = 1;
  unsigned z = 1;
};

struct LaunchOptions {
  Dim3 grid{};                   ///< Plain CUDA and CUDA Tile need it. A kernel of our language may be given x.
  Dim3 block{};                  ///< For plain CUDA kernels only.
  std::size_t shared_bytes = 0;  ///< Likewise.
  int split = 1;                 ///< Split-K in a cluster: how many blocks may share a tile, up to 8.
  Scratch scratch{};
  Dim3 cluster{};  ///< The blocks of a thread block cluster. For plain CUDA kernels only.
  /// All blocks run at one time, as grid_group::sync() needs. By default, if the kernel may call that.
  std::optional<bool> cooperative{};
  /// Programmatic dependent launch (PDL): the kernel may start before the previous one has ended.
  bool dependent_launch = false;
};

/// How many blocks of one shape run at one time.
struct Occupancy {
  int block_size = 0;  ///< Threads.
  int blocks_per_multiprocessor = 0;
  int resident_blocks = 0;  ///< On all the stream's multiprocessors, in whole clusters: the largest cooperative grid.
};

struct KernelAttributes {
  int registers = 0;    ///< For each thread.
  int local_bytes = 0;  ///< Likewise.
  int constant_bytes = 0;
  int static_shared_bytes = 0;
  int max_shared_bytes = 0;  ///< The most dynamic shared memory that a launch may ask for.
  int max_block_size = 0;
  int shared_carveout = -1;
  Dim3 cluster{};                  ///< From __cluster_dims__; x is 0 without it.
  bool synchronizes_grid = false;  ///< So its launches are cooperative by default.
};

struct KernelParameter {
  enum class Kind { tensor = 0, integer = 1, real = 2, bytes = 3 };

  Kind kind = Kind::tensor;
  bool is_writable = false;  ///< An Output, or a Tensor or pointer without const.
};

/// A __device__, __constant__ or __managed__ variable in device memory.
struct DeviceVariable {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// A kernel as compiled for one target.
struct Binary {
  std::string kernel;  ///< With its template arguments.
  std::string target;
  std::string key;
  bool from_cache = false;  ///< This request found it in memory or on disk.
  double milliseconds = 0;
  int registers = 0;
  int spill_bytes = 0;
  int shared_bytes = 0;
  std::string log;
  std::string cubin;
};

/// One instance of a Template. It is compiled, cached and loaded for each GPU at first use. Copies are cheap.
class TILEMINT_API Kernel {
 public:
  /// With its template arguments.
  [[nodiscard]] const std::string& name() const;

  /// Compiles, or finds in the cache. This needs no GPU.
  Binary compile(const Target& target) const;  // NOLINT(modernize-use-nodiscard): also called just to fill the cache

  /// Compiles and loads now, so that the first launch with aligned tensors does not have to.
  void prepare(Device device) const;

  /// Queues the kernel, after checking the arguments against its parameters.
  void launch(StreamRef stream, std::span<const Argument> arguments, const LaunchOptions& options = {}) const;

  template <std::convertible_to<Argument>... Arguments>
  void launch(StreamRef stream, const Arguments&... arguments) const {
    launch(stream, LaunchOptions{}, arguments...);
  }

  template <std::convertible_to<Argument>... Arguments>
  void launch(StreamRef stream, const LaunchOptions& options, const Arguments&... arguments) const {
    const std::array<Argument, sizeof...(Arguments)> list{Argument(arguments)...};
    launch(stream, std::span<const Argument>(list), options);
  }

  /// What a launch with these arguments needs, to repack the Inputs and Outputs that are not aligned.
  [[nodiscard]] std::size_t scratch_bytes(Device device, std::span<const Argument> arguments) const;

  [[nodiscard]] std::vector<KernelParameter> parameters(Device device) const;
  /// For each parameter, whether the kernel may write to its memory.
  [[nodiscard]] std::vector<bool> writable_parameters(Device device) const;

  /// Of a launch with these options, whose grid does not count. A plain CUDA kernel that is given no block gets the
  /// size with the highest occupancy.
  [[nodiscard]] Occupancy occupancy(StreamRef stream, const LaunchOptions& options = {}) const;

  [[nodiscard]] KernelAttributes attributes(Device device) const;
  /// A hint: the percentage of the most shared memory that is not to serve as L1 cache. -1 leaves it to the driver.
  void set_shared_carveout(Device device, int percent) const;

  /// A variable of the kernel's source, in the stream's context. All the kernels of that source share it.
  [[nodiscard]] DeviceVariable variable(StreamRef stream, std::string_view name) const;
  /// These queue a copy to or from its first bytes, as copy_bytes does.
  void set_variable(StreamRef stream, std::string_view name, const void* from, std::size_t bytes) const;
  void get_variable(StreamRef stream, std::string_view name, void* to, std::size_t bytes) const;

 private:
  friend struct detail::Access;
  explicit Kernel(std::shared_ptr<const detail::KernelState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::KernelState> state_;
};

}  // namespace tilemint
