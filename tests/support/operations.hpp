// A small call of every operation, for tests of what all of them must allow.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "support/array.hpp"
#include "tilemint/tilemint.hpp"

namespace test {

#ifdef TEST_ON_GPU
inline constexpr bool kernels_run = true;
#else
inline constexpr bool kernels_run = false;
#endif

/// Owns the tensors of calls, which are the same in each one of these. Most of the calls need scratch.
class Operations {
 public:
  struct Call {
    std::string name;
    std::function<void(tilemint::StreamRef)> queue;
    tilemint::Tensor out;  ///< Dense.
  };

  explicit Operations(tilemint::Device device);

  [[nodiscard]] const std::vector<Call>& calls() const { return calls_; }

  /// The bytes of the call's output, which is then cleared. The call must be done.
  std::vector<unsigned char> take_result(const Call& call) const;

 private:
  tilemint::Tensor send(const AnyArray& array);
  tilemint::Tensor random(DType dtype, const Sizes& extents);
  tilemint::Tensor zeros(DType dtype, const Sizes& extents);
  tilemint::Tensor ascending(std::int64_t count, int first, int step);
  void add_products();
  void add_attention();
  void add_memory_bound();
  void add_linalg();
  void add_training();

  tilemint::Stream stream_;
  std::mt19937_64 random_;
  std::deque<tilemint::Buffer<unsigned char>> buffers_;
  std::vector<Call> calls_;
};

}  // namespace test
