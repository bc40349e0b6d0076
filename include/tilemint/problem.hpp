#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tilemint/detail.hpp"
#include "tilemint/kernel.hpp"

namespace tilemint {

/// The outcome of running a Problem on random inputs.
struct Trial {
  bool passed = false;
  double error = 0;  ///< The largest among the checked elements, as a fraction of what rounding allows.
  double first_call_milliseconds = 0;
  double milliseconds = 0;  ///< The GPU's time for one call: a median, with inputs that may stay in L2.
  double flop = 0;
  double bytes = 0;
};

/// What becomes of a line with ranges.
enum class Ranges : std::uint8_t {
  automatic,  ///< As `expanded`; but as `compact` in a list of more than 2^20 problems.
  expanded,   ///< A Problem for each of its values. A list of more than 2^20 is refused.
  compact,  ///< One of more than 4096 problems stays a single Problem. That can be compiled and prepared, but not run.
};

/// One call of a built-in operation, without its data: extents, types, layouts and alignment.
class TILEMINT_API Problem {
 public:
  /// Reads problem lines such as "gemm m=1..64 n=4096 k=4096 dtype=bf16".
  static std::vector<Problem> parse(std::string_view lines, Ranges ranges = Ranges::automatic);
  /// The same from a file of lines, or from a bundle.
  static std::vector<Problem> read(const std::filesystem::path& path, Ranges ranges = Ranges::automatic);

  [[nodiscard]] std::string line() const;

  /// What a call may launch on a GPU of this target, tuned or not, the main kernel first. None if there is nothing to
  /// compute.
  [[nodiscard]] std::vector<Kernel> kernels(const Target& target) const;
  [[nodiscard]] std::size_t scratch_bytes(const Target& target) const;

  /// Compiles and loads everything that a call on this stream will need.
  void prepare(StreamRef stream) const;

  /// Runs on random inputs, checks the result and times it. This waits for the stream.
  [[nodiscard]] Trial run(StreamRef stream) const;

 private:
  friend struct detail::Access;
  explicit Problem(std::shared_ptr<const detail::AnyProblem> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::AnyProblem> state_;
};

/// The kernels of all these problems, each once.
TILEMINT_API std::vector<Kernel> distinct_kernels(const std::vector<Problem>& problems, const Target& target);

/// Gets each kernel in turn, on the calling thread, with the number that are done and the number of all.
using CompileCallback = std::function<void(const Binary&, std::size_t done, std::size_t total)>;

/// Compiles their distinct kernels into the cache, on all the allowed cores. It needs no GPU. If one fails, the others
/// are still compiled. A cache that cannot keep them all is a file_error.
TILEMINT_API std::vector<Binary> compile(const std::vector<Problem>& problems, const Target& target,
                                         const CompileCallback& each = {});

/// Problem::prepare for each, on all the allowed cores. `progress` is called on this thread after each distinct kernel.
TILEMINT_API void prepare(StreamRef stream, const std::vector<Problem>& problems,
                          const std::function<void(std::size_t done, std::size_t total)>& progress = {});

}  // namespace tilemint
