// The products with a norm, and the skinny ones, on the host lowering.
#include "gemm/skinny.cuh"

#include "gemm/kernel.cuh"
#include "language/runner.hpp"

using namespace test;
using namespace tilemint::kernels;

namespace {

struct LessGateAndRow {
  static constexpr bool swapped = false;
  static constexpr int columns_at_once = 16;
  static constexpr Spread spreads[] = {Spread::scalar};

  static float apply(float value, float gate, Index /*batch*/, Index row, Index /*col*/) {
    return value - gate - static_cast<float>(row);
  }
};

/// launch(a, b, gate, c, weight, eps) takes each with a batch of 1.
void check_normalized(std::mt19937_64& random, std::int64_t m, Norm norm, bool is_gated, auto launch) {
  const std::int64_t n = pick(random, 1, 70);
  const std::int64_t k = 64 * pick(random, 1, 5);
  CAPTURE(m, n, k);
  Array<bf16, 3> a(random, {1, m, k}), b(random, {1, k, n}), gate(random, {1, k, n});
  Array<bf16> weight(random, {1, k});
  Array<f32, 3> c({1, m, n});
  launch(a.view(), b.view(), gate.view(), c.view(), weight.view(), 0.25F);
  check_elements(c, [&](const Sizes& at) {
    const double squares = sum_of(k, [&](auto i) { return a(0, at[1], i) * a(0, at[1], i); }).value;
    const auto term = [&](const AnyArray& right, std::int64_t i) {
      const double gain =
          (weight(0, i) + (norm == Norm::zero_centered ? 1 : 0)) / std::sqrt(squares / static_cast<double>(k) + 0.25);
      return a(0, at[1], i) * (norm == Norm::none ? 1 : gain) * right(0, i, at[2]);
    };
    const double rounding = norm == Norm::none ? 0 : 0x1p-8;
    const Near value = sum_of(
        k, [&](auto i) { return term(b, i); }, rounding);
    const Near other = is_gated ? sum_of(
                                      k, [&](auto i) { return term(gate, i); }, rounding)
                                : Near{0};
    return Near{value.value - other.value - static_cast<double>(at[1]), value.slack + other.slack + 0x1p-16};
  });
}

template <Norm norm>
constexpr Layout with_norm{.norm = norm, .constants = Constants::right};

}  // namespace

TEST_CASE("a product applies the norm of its rows, also beside a gate") {
  WITH_SEEDS(3);
  check_normalized(random, pick(random, 1, 140), Norm::plain, false, [](auto a, auto b, auto /*gate*/, auto... rest) {
    host::launch<gemm<bf16, f32, Tiling{64, 48, 128}, with_norm<Norm::plain>, LessGateAndRow>>(a, b, rest...);
  });
  check_normalized(random, pick(random, 1, 140), Norm::zero_centered, true, [](auto... all) {
    host::launch<gated_gemm<bf16, f32, Tiling{128, 32, 64}, with_norm<Norm::zero_centered>, LessGateAndRow>>(all...);
  });
}

TEST_CASE("a skinny product is right for one row and for up to 16") {
  WITH_SEEDS(3);
  check_normalized(random, 1, Norm::plain, false, [](auto a, auto b, auto /*gate*/, auto... rest) {
    host::launch<skinny_gemm<bf16, f32, false, Tiling{1, 32, 256}, with_norm<Norm::plain>, LessGateAndRow>>(a[0], b[0],
                                                                                                            rest...);
  });
  check_normalized(random, pick(random, 2, 16), Norm::zero_centered, true, [](auto a, auto b, auto gate, auto... rest) {
    host::launch<skinny_gemm<bf16, f32, true, Tiling{16, 16, 128}, with_norm<Norm::zero_centered>, LessGateAndRow>>(
        a[0], b[0], gate[0], rest...);
  });
  check_normalized(random, 16, Norm::none, false, [](auto a, auto b, auto /*gate*/, auto c, auto... /*norm*/) {
    host::launch<skinny_gemm<bf16, f32, false, Tiling{16, 16, 256}, Layout{}, LessGateAndRow>>(a[0], b[0], c);
  });
}
