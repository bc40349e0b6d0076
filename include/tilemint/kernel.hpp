#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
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

/// One argument of a launch. It refers to its Tensor or bytes, so it is for passing on and not for keeping.
/// A number is converted to the parameter's type, provided that an integer parameter can hold it exactly.
struct Argument {
  Argument() = default;
  Argument(const Tensor& tensor) : value(&tensor) {}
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

  /// For each parameter, whether the kernel may write to its memory: an Output, or a Tensor or pointer without const.
  [[nodiscard]] std::vector<bool> writable_parameters(Device device) const;

 private:
  friend struct detail::Access;
  explicit Kernel(std::shared_ptr<const detail::KernelState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::KernelState> state_;
};

}  // namespace tilemint
