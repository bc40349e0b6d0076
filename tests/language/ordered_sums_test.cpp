#include "language/kernels/ordered_sums.cuh"

#include "language/runner.hpp"

using namespace test;

namespace {

/// Of numbers from -1 to 1, so that every sum is exact.
Array<bf16> whole_numbers(std::mt19937_64& random, std::int64_t rows, std::int64_t cols) {
  Array<bf16> array({rows, cols});
  array.each([&](const Sizes& at) { array.set(at, static_cast<double>(pick(random, -1, 1))); });
  return array;
}

}  // namespace

TEST_CASE("tiles that are relayed a step late reach their ordered sums", "[ordered_sums]") {
  WITH_SEEDS(4);
  const std::int64_t rows = pick(random, 1, on_gpu ? 60000 : 600), count = pick(random, 1, 7);
  auto a = whole_numbers(random, rows, 64), w = whole_numbers(random, 64, 64 * count);
  // The last sum gets no tile.
  Array<f32> totals({count + 1, 4096}), out({64, 64 * (count + 1)});
  Array<u32> counts({count + 1, 4});
  Array<u32, 1> counter({1});
  counts.fill(0);
  counter.fill(0);
  const bool in_any_order = seed >= 2;
  if (seed % 2 == 0) {
    KERNEL(relayed_sums<128>)(a, w, totals, counts, counter, in_any_order);
  } else {
    KERNEL(relayed_sums<64>)(a, w, totals, counts, counter, in_any_order);
  }
  KERNEL(read_sums)(totals, counts, out);

  std::array<std::array<double, 64>, 64> gram{};
  for (std::int64_t row = 0; row < rows; ++row) {
    std::array<double, 64> own{};
    for (int i = 0; i < 64; ++i) own[i] = a(row, i);
    for (int i = 0; i < 64 * 64; ++i) gram[i / 64][i % 64] += own[i / 64] * own[i % 64];
  }
  check_elements(out, [&](const Sizes& at) {
    return at[1] >= 64 * count ? 0 : sum_of(64, [&](std::int64_t i) { return gram[at[0]][i] * w(i, at[1]); }).value;
  });
}
