// The kernels of the row operations and of map, on the host lowering.
#include "language/runner.hpp"
#include "map/kernel.cuh"
#include "rows/kernel.cuh"
#include "support/rows_reference.hpp"

using namespace test;
using namespace tilemint::kernels;

namespace {

template <RowTiling tiling>
void check_kernels(std::mt19937_64& random, std::int64_t cols, std::int64_t shift) {
  const Sizes extents{2, pick(random, 1, tiling.repeats ? 30 : 6), cols};
  Array<bf16, 3> x(random, extents), none({0, 0, 0});
  Array<f32, 3> out(extents, {}, shift);
  Array<f32, 1> weight(random, {cols}), bias(random, {cols});
  KERNEL(softmax<bf16, f32, tiling>)(out, x, 8, 1);
  check_rows(out, x, softmax_of);
  KERNEL(rms_norm<bf16, f32, f32, tiling, false>)(out, x, 8, 1, weight, 0.25, none, none);
  check_rows(out, x, Normalised{false, 0.25, &weight});
  KERNEL(layer_norm<bf16, f32, f32, tiling>)(out, x, 8, 1, weight, 1e-5, bias);
  check_rows(out, x, Normalised{true, 1e-5, &weight, &bias});
}

constexpr RowTiling aligned{4, 64, 1, 1, false, false, false};

struct Blend {
  static float apply(float a, float b, float t) { return a + t * b; }
};

}  // namespace

TEST_CASE("the row kernels are right for rows that they hold, and for rows that they walk", "[rows]") {
  WITH_SEEDS(6);
  check_kernels<aligned>(random, 8 * pick(random, 1, 8), 0);
  check_kernels<RowTiling{1, 32, 1, 1, true, true, true}>(random, pick(random, 1, 200), pick(random, 0, 3));
}

TEST_CASE("the row kernels are right when a block takes several rows in turn", "[rows]") {
  WITH_SEEDS(8);
  check_kernels<RowTiling{1, 64, 1, 1, false, false, false, true}>(random, 8 * pick(random, 1, 8), 0);
  constexpr RowTiling ragged{1, 64, 1, 1, false, false, true, true};
  check_kernels<ragged>(random, pick(random, 1, 57), pick(random, 0, 3));

  // In place, rows are equally aligned in both tensors, and their edges are read with their neighbours' elements.
  const Sizes extents{2, pick(random, 17, 30), pick(random, 16, 57)};
  Array<f16, 3> both(extents, {}, pick(random, 0, 7));
  both.randomize(random);
  const AnyArray x = both;
  Array<f16, 1> weight(random, {extents[2]}), bias(random, {extents[2]});
  KERNEL(layer_norm<f16, f16, f16, ragged>)(both, both, 8, 1, weight, 1e-5, bias);
  check_rows(both, x, Normalised{true, 1e-5, &weight, &bias});
}

TEST_CASE("a zero-centred weight gets its 1 without being rounded again", "[rows]") {
  std::mt19937_64 random(0);
  Array<f32, 3> x(random, {1, 5, 64}), out({1, 5, 64}), none({0, 0, 0});
  Array<bf16, 1> weight(random, {64});
  Array<f64, 1> gain({64});
  gain.each([&](const Sizes& at) { gain.set(at, 1 + weight.get(at)); });
  KERNEL(rms_norm<f32, f32, bf16, aligned, false, true>)(out, x, 8, 1, weight, 0.25, none, none);
  check_rows(out, x, Normalised{false, 0.25, &gain});
}

TEST_CASE("layer_norm keeps its digits around a large mean, also if a row starts with an outlier", "[rows]") {
  std::mt19937_64 random(1);
  constexpr std::int64_t cols = 4000;
  Array<f32, 3> x(random, {1, 3, cols}), out({1, 3, cols});
  x.each([&](const Sizes& at) { x.set(at, at[1] == 0 && at[2] == 0 ? 3e4 : x.get(at) + 4e5 * double(at[1])); });
  x.set({0, 1, 0}, 0);
  Array<f32, 1> weight(random, {cols}), bias(random, {cols});
  KERNEL(layer_norm<f32, f32, f32, RowTiling{1, 32, 1, 1, true, true, true}>)(out, x, 8, 1, weight, 1e-5, bias);
  check_rows(out, x, Normalised{true, 1e-5, &weight, &bias});
}

TEST_CASE("a kernel that promises aligned rows is stopped on the host if they are not", "[rows]") {
  std::mt19937_64 random(0);
  CHECK_FAILS(check_kernels<aligned>(random, 60, 0), "Alignment::always");
}

TEST_CASE("the map kernel takes tensors and numbers", "[map]") {
  WITH_SEEDS(4);
  auto a = any_matrix<f16>(random, 9, 70);
  auto b = any_matrix<f32>(random, 9, 70);
  auto out = any_matrix<f32>(random, 9, 70, false);
  KERNEL(map_elements<Blend, f32, 2, 4, 32, Tensor<const f16>, Tensor<const f32>, f32>)(out, false, a, b, 0.5);
  check_elements(out, [&](const Sizes& at) { return a.get(at) + 0.5 * b.get(at); });
}
