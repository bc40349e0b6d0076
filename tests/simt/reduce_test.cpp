#include "reduce/rows.cuh"
#include "reduce/segments.cuh"
#include "simt/references.hpp"

using namespace test;

namespace {

template <class Reference, ReduceTiling tiling>
void check_rows(Random& random, Index rows, Index cols, Index most_parts, auto... extras) {
  using Op = typename Reference::Op;
  constexpr Index unit = tiling.warps * tiling.lanes * tiling.vector;
  const Index part_length = ceil_div(ceil_div(cols, most_parts), unit) * unit;
  const Index parts = cols == 0 ? 1 : ceil_div(cols, part_length);
  const Strides strides = tiling.vector > 1 ? Strides::aligned : any_strides(random);
  CAPTURE(tiling.lanes, tiling.warps, tiling.vector, rows, cols, parts, strides);
  auto x = draw_matrix<Reference>(random, rows, cols, strides, cols);
  Matrix<typename Op::Result> out(rows, 1, any_strides(random));
  auto want = out;
  for (Index row = 0; row < rows; ++row) {
    Reference reference;
    for (Index col = 0; col < cols; ++col) reference.add(x(row, col));
    want(row, 0) = reference.result();
  }

  auto partials = garbage<typename Op::Value>(parts > 1 ? rows * parts : 0);
  const Index blocks = ceil_div(rows, 256 / (tiling.lanes * tiling.warps) * tiling.rows) * parts;
  simt::launch(random, {blocks, 256}, [&] {
    reduce_rows<Op, tiling>(x.view(), out.view(), partials.data(), parts, part_length, 0, extras...);
  });
  if (parts > 1) {
    simt::launch(random, {rows, 32 << random() % 3}, [&] { reduce_partials<Op>(partials.data(), parts, out.view()); });
  }
  check_equal(out, want);
}

template <class Op>
constexpr Index segments_tile = BlockedTile<typename Op::Element, typename Op::Value>::size -
                                16 / sizeof(typename Op::Element);

/// Tells whether the kernels found that the offsets decrease.
template <class Reference, class Offset>
bool check_segments(Random& random, Index elements, Matrix<Offset> offsets, auto... extras) {
  using Op = typename Reference::Op;
  const Index segments = offsets.cols - 1;
  const Strides strides = any_strides(random);
  CAPTURE(elements, segments, strides);
  auto x = draw_matrix<Reference>(random, 1, elements, strides, elements / (segments + 1));
  Matrix<typename Op::Result> out(segments, 1, any_strides(random));
  auto want = out;
  for (Index j = 0; j < segments; ++j) {
    Reference reference;
    for (Index i = std::max<Index>(offsets[j], 0); i < std::min<Index>(offsets[j + 1], elements); ++i)
      reference.add(x[i]);
    want(j, 0) = reference.result();
  }

  constexpr Index size = segments_tile<Op>;
  const Index tiles = ceil_div(elements + offsets.cols, size);
  auto partitions = garbage<Index>(tiles + 2);
  auto leading = garbage<typename Op::Value>(tiles);
  auto carry_out = leading;
  const Tensor<const Offset, 1> list = offsets.first_row();
  simt::launch(random, {ceil_div(tiles + 1, 128), 128},
               [&] { partition_offsets(list, elements, size, 1, partitions.data(), tiles + 1, {}); });
  simt::launch(random, {tiles, 256}, [&] {
    reduce_segments<Op>(x.view(), list, out.view(), size, partitions.data(), leading.data(), carry_out.data(), 0,
                        extras...);
  });
  simt::launch(random, {ceil_div(tiles, 128), 128}, [&] {
    fix_up_segments<Op>(x.view(), list, out.view(), size, partitions.data(), leading.data(), carry_out.data(), tiles,
                        extras...);
  });
  check_equal(out, want);
  return partitions.back() != 0;
}

Matrix<i32> offsets_of(const std::vector<Index>& list) {
  Matrix<i32> offsets(1, std::ssize(list));
  offsets.fill([&](Index j) { return static_cast<i32>(list[j]); });
  return offsets;
}

using ArgMax = Extreme<Reduction::argmax, bf16, i64>;

}  // namespace

TEST_CASE("short rows are reduced by a thread, or by some lanes of a warp") {
  const Index cols = GENERATE(0, 1, 3, 8, 31, 33, 64, 129, 300);
  Random random(cols);
  const auto rows = [&] { return pick(random, 1, cols < 40 ? 600 : 70); };
  check_rows<Sum<i32, i64>, ReduceTiling{1, 1, 1, 4, 4}>(random, rows(), cols, 1);
  check_rows<Extreme<Reduction::min, f32, f32>, ReduceTiling{4, 1, 4, 1, 4}>(random, rows(), cols, 1);
  check_rows<ArgMax, ReduceTiling{32, 1, 8, 2, 2}>(random, rows(), cols, 1);
  check_rows<Compose, ReduceTiling{8, 1, 2, 2, 2}>(random, rows(), cols, 1, Compose::odd);
}

TEST_CASE("narrow integers are reduced by rows and in segments") {
  SEEDED(3);
  check_rows<Sum<u8, i64>, ReduceTiling{4, 1, 16, 2, 2}>(random, 40, pick(random, 1, 300), 1);
  check_rows<Sum<i16, i16>, ReduceTiling{32, 8, 8, 2, 1}>(random, 2, pick(random, 1, 9000), 1);
  const Index n = pick(random, 1, 20000);
  CHECK_FALSE(check_segments<Sum<i8, i64>>(random, n, any_offsets<i32>(random, n, 300)));
  CHECK_FALSE(check_segments<Sum<u16, u8>>(random, n, any_offsets<i32>(random, n, 300)));
}

TEST_CASE("long rows are reduced by whole blocks, in one part or several") {
  const Index cols = GENERATE(255, 2048, 4099, 8191, 20001);
  const Index parts = GENERATE(1, 5);
  Random random(cols + parts);
  check_rows<Sum<f16, f32>, ReduceTiling{32, 8, 8, 2, 1}>(random, 2, cols, parts);
  check_rows<Extreme<Reduction::argmin, f32, i32>, ReduceTiling{32, 8, 1, 16, 1}>(random, 4, cols, parts);
  check_rows<Compose, ReduceTiling{32, 8, 2, 4, 1}>(random, 2, cols, parts, Compose::odd);
}

TEST_CASE("a row's partial results may outnumber the threads that reduce them") {
  SEEDED(2);
  check_rows<Sum<i32, i64>, ReduceTiling{1, 1, 1, 4, 4}>(random, 3, 700, 350);
  check_rows<Compose, ReduceTiling{1, 1, 1, 1, 1}>(random, 3, pick(random, 1100, 1200), 600, Compose::odd);
}

TEST_CASE("segments of any lengths are reduced, with empty ones among them") {
  const Index longest = GENERATE(1, 5, 40, 700, 9000);
  SEEDED(3);
  const Index n = pick(random, 1, 3 * longest + 9000);
  CHECK_FALSE(check_segments<Sum<f32, f32>>(random, n, any_offsets<i32>(random, n, longest)));
  CHECK_FALSE(check_segments<ArgMax>(random, n, any_offsets<i64>(random, n, longest)));
  CHECK_FALSE(check_segments<Compose>(random, n, any_offsets<i32>(random, n, longest), Compose::odd));
}

TEST_CASE("a segment may end at the edge of a tile, span many tiles, or have no elements at all") {
  const Index past = GENERATE(-2, -1, 0, 1);
  Random random(past);
  constexpr Index tile = segments_tile<Compose::Op>;
  const auto check = [&](Index elements, const std::vector<Index>& list) {
    CHECK_FALSE(check_segments<Compose>(random, elements, offsets_of(list), Compose::odd));
  };
  check(3 * tile, {0, tile + past, tile + past, 2 * tile + past, 3 * tile});
  check(0, std::vector<Index>(tile + past, 0));
  check(56 * tile, {5, (17 + past) * tile, 55 * tile + past});
}

TEST_CASE("offsets that decrease give empty segments, and leave the others right") {
  SEEDED(6);
  constexpr Index tile = segments_tile<Compose::Op>;
  CHECK(check_segments<Compose>(random, 3 * tile, offsets_of({0, 2 * tile, pick(random, 0, 2 * tile - 1), 3 * tile}),
                                Compose::odd));
  Matrix<i32> offsets(1, 30);
  offsets.fill([&](Index /*j*/) { return static_cast<i32>(pick(random, -100, 9100)); });
  CHECK(check_segments<Compose>(random, 9000, offsets, Compose::odd));
}
