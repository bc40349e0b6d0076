// Rotary position embedding on the host lowering.
#include "language/runner.hpp"
#include "rope/kernel.cuh"
#include "support/rotated.hpp"

using namespace test;
using namespace tilemint::kernels;

namespace {

/// With `spoils`, one token has a position outside the tables.
template <class T, bool interleaved, int width>
void check_rope(std::mt19937_64& random, bool has_positions, bool in_place, bool spoils = false) {
  const std::int64_t batch = pick(random, 1, 2), heads = pick(random, 1, 5), tokens = pick(random, 1, 9);
  const std::int64_t pairs = random() % 2 == 0 ? width : pick(random, 1, 2 * width + 3);
  const std::int64_t dim = 2 * pairs + (random() % 2 == 0 ? 0 : pick(random, 1, 3 * width));
  const std::int64_t rows = has_positions ? 12 : tokens;
  const Sizes extents{batch, heads, tokens, dim};
  CAPTURE(extents, pairs);
  Array<T, 4> x(random, extents, {tokens * (heads + 1) * dim, dim, (heads + 1) * dim, 1}, pick(random, 0, 1));
  Array<T, 4> apart(extents);
  Array<T, 4>& out = in_place ? x : apart;
  Array<f32, 3> cosines(random, {batch, rows, pairs}), sines(random, {batch, rows, pairs});
  Array<i64> positions({batch, has_positions ? tokens : 0});
  positions.randomize(random, 0, 11);
  const double outside = std::array{-1.0, 12.0, 0x1p32}[random() % 3];
  if (spoils) positions.set({batch - 1, tokens / 2}, outside);

  const AnyArray before = x;
  u64 fault = 0;
  const f32 direction = random() % 3 == 0 ? -1 : 1;
  host::launch<rope<T, f32, i64, interleaved, width>>(out.view(), x.view(), cosines.view(), sines.view(),
                                                      positions.view(), host::tensor(&fault, 1, 1), direction);
  check_elements(out, [&](const Sizes& at) -> Near {
    const auto row = has_positions ? static_cast<std::int64_t>(positions(at[0], at[2])) : at[2];
    if (at[3] < 2 * pairs && (row < 0 || row >= rows)) return {NAN};
    return rotated<interleaved>(
        at[3], pairs, 0x1p-23, [&](std::int64_t col) { return before(at[0], at[1], at[2], col); },
        [&](std::int64_t pair) {
          return std::complex(cosines(at[0], row, pair), direction * sines(at[0], row, pair));
        });
  });
  const Fault wanted{Fault::position, static_cast<u32>((batch - 1) * tokens + tokens / 2),
                     static_cast<int>(std::min<double>(outside, INT32_MAX))};
  CHECK(fault == (spoils ? wanted.word() : 0));
}

}  // namespace

TEST_CASE("rope turns the pairs of either kind, copies the rest, and works in place", "[rope]") {
  WITH_SEEDS(8);
  const bool has_positions = seed % 2 == 0, in_place = seed % 4 < 2;
  check_rope<bf16, false, 64>(random, has_positions, in_place);
  check_rope<f32, false, 16>(random, has_positions, in_place);
  check_rope<f16, true, 32>(random, has_positions, in_place);
}

TEST_CASE("a position outside the tables gives that token NaN, and is reported", "[rope]") {
  WITH_SEEDS(5);
  check_rope<bf16, false, 64>(random, true, false, true);
  check_rope<f16, true, 32>(random, true, true, true);
}
