#include "tests/language/kernels/edges.cuh"

#include <optional>

#include "language/runner.hpp"

using namespace test;

namespace {

/// A tensor of [3, 152, 88] and a tile of 128 x 64 somewhere around it.
struct Placed {
  Placed(std::mt19937_64& random, Order order, bool sliced)
      : x({3, 152, 88}, order == row_major ? Sizes{} : Sizes{std::int64_t{152} * 88, 1, 152}) {
    for (int d = 0; d < 3; ++d) {
      const std::int64_t extent = x.extents[d];
      const std::int64_t first = sliced ? pick(random, 0, extent / 3) : 0;
      std::int64_t start = d == 0 ? pick(random, -2, 6) / 2 : pick(random, -extent / 2, extent / 2);
      if (d == (order == row_major ? 2 : 1)) start = start / 8 * 8;
      begin.set({d}, static_cast<double>(first));
      end.set({d}, static_cast<double>(sliced ? pick(random, 2 * extent / 3, extent) : extent));
      corner.set({d}, static_cast<double>(start - first));
      origin.push_back(start);
    }
  }

  [[nodiscard]] bool is_in_slice(const Sizes& at) const {
    return std::ranges::all_of(std::array{0, 1, 2}, [&](int d) {
      return static_cast<double>(at[d]) >= begin(d) && static_cast<double>(at[d]) < end(d);
    });
  }

  Array<f16, 3> x;
  Array<i32, 1> begin{{3}}, end{{3}}, corner{{3}};
  Sizes origin;  ///< The tile's corner in the whole tensor.
};

template <class Kernel>
void check_load(std::mt19937_64& random, const Runner<Kernel>& kernel, Order order, bool sliced) {
  Placed p(random, order, sliced);
  CAPTURE(kernel.name, p.origin);
  p.x.randomize(random);
  Array<f16> out({128, 64});
  kernel(p.x, p.begin, p.end, p.corner, out);
  check_elements(out, [&](const Sizes& at) {
    const Sizes from{p.origin[0], p.origin[1] + at[0], p.origin[2] + at[1]};
    return Near{p.is_in_slice(from) ? p.x.get(from) : 0};
  });
}

template <class Kernel>
void check_store(std::mt19937_64& random, const Runner<Kernel>& kernel, Order order, bool sliced) {
  Placed p(random, order, sliced);
  CAPTURE(kernel.name, p.origin);
  Array<f16> values(random, {128, 64});
  kernel(values, p.begin, p.end, p.corner, p.x);
  check_elements(p.x, [&](const Sizes& at) {
    const std::int64_t row = at[1] - p.origin[1];
    const std::int64_t col = at[2] - p.origin[2];
    const bool is_in_tile = at[0] == p.origin[0] && row >= 0 && row < 128 && col >= 0 && col < 64;
    return Near{is_in_tile && p.is_in_slice(at) ? values(row, col) : NAN};
  });
}

#ifdef TEST_ON_GPU
constexpr int placements = 60;
#else
constexpr int placements = 10;
#endif

}  // namespace

TEST_CASE("an Input is zero before its edges, and outside its slice", "[edges][sanitize]") {
  WITH_SEEDS(placements);
  check_load(random, KERNEL(load_at_edge<row_major, false>), row_major, false);
  check_load(random, KERNEL(load_at_edge<row_major, true>), row_major, true);
  check_load(random, KERNEL(load_at_edge<column_major, false>), column_major, false);
  check_load(random, KERNEL(load_at_edge<column_major, true>), column_major, true);
}

TEST_CASE("an Output is not written before its edges, or outside its slice", "[edges][sanitize]") {
  WITH_SEEDS(placements);
  check_store(random, KERNEL(store_at_edge<row_major, false>), row_major, false);
  check_store(random, KERNEL(store_at_edge<row_major, true>), row_major, true);
  check_store(random, KERNEL(store_at_edge<column_major, false>), column_major, false);
  check_store(random, KERNEL(store_at_edge<column_major, true>), column_major, true);
}

TEST_CASE("accumulate takes tiles at negative rows and columns", "[edges]") {
  WITH_SEEDS(4);
  const auto down = pick(random, 1, 70);
  const auto right = 8 * pick(random, 0, 20);
  CAPTURE(down, right);
  Array<f16> a(random, {192, 320}), b(random, {320, 48});
  Array<f32> c({192, 48});
  KERNEL(shifted_product)(a, b, down, right, c);
  check_elements(c, [&](const Sizes& at) {
    return sum_of(at[0] < down ? 0 : 320 - right, [&](auto i) { return a(at[0] - down, i) * b(i + right, at[1]); });
  });
}

TEST_CASE("a paged sequence is zero before its first row", "[edges]") {
  WITH_SEEDS(1);
  Array<f16, 3> pages(random, {3, 16, 32});
  Array<i32, 1> table({3});
  table.each([&](const Sizes& at) { table.set(at, static_cast<double>(2 - at[0])); });
  Array<f16> out({64, 32});
  KERNEL(load_pages_at)(pages, table, 40, -32, out);
  check_elements(out, [&](const Sizes& at) {
    const std::int64_t row = at[0] - 32;
    return Near{row < 0 ? 0 : pages(2 - row / 16, row % 16, at[1])};
  });
}
