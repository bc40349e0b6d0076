#include "scan/kernel.cuh"
#include "simt/references.hpp"

using namespace test;

namespace {

template <class Op>
constexpr Index scan_tile = BlockedTile<typename Op::Element, typename Op::Result>::size;

/// As one row if it can be, since only then does the kernel move whole vectors.
template <class T>
Tensor<T> flattened(Matrix<T>& matrix) {
  const Tensor<T> view = matrix.view();
  if (matrix.row_stride != matrix.cols * matrix.col_stride) return view;
  return {view.data, {1, matrix.rows * matrix.cols}, {0, matrix.col_stride}};
}

template <class Op, Segments segments, bool exclusive>
Fault run_scan(Random& random, Matrix<typename Op::Element>& x, Matrix<typename Op::Result>& out,
               Tensor<const i32, 1> offsets, auto... extras) {
  const Index tiles = ceil_div(x.rows * x.cols, scan_tile<Op>);
  std::vector<u64> tile_states(tiles > 1 ? 2 * tiles * LookBack<Op>::node_words : 0);
  auto partitions = garbage<Index>(segments == Segments::by_offsets ? tiles + 2 : 0);
  u64 fault = 0;
  if (segments == Segments::by_offsets) {
    simt::launch(random, {ceil_div(tiles + 1, 128), 128}, [&] {
      partition_offsets(offsets, x.cols, scan_tile<Op>, 0, partitions.data(), tiles + 1, host::tensor(&fault, 1));
    });
  }
  simt::launch(random, {tiles, 256, true}, [&] {
    scan<Op, segments, exclusive>(flattened(x), flattened(out), tile_states.data(), x.cols, offsets, partitions.data(),
                                  scan_tile<Op>, 0, extras...);
  });
  return Fault::from_word(fault);
}

template <class Reference, Segments segments, bool exclusive>
void check_scan(Random& random, Index rows, Index cols, Matrix<i32> offsets, auto... extras) {
  using Op = typename Reference::Op;
  const Strides strides = any_strides(random);
  CAPTURE(segments, exclusive, rows, cols, offsets.cols, strides);
  auto x = draw_matrix<Reference>(random, rows, cols, strides, cols / (offsets.cols + 1));
  Matrix<typename Op::Result> out(rows, cols, any_strides(random));
  auto want = out;
  for (Index row = 0; row < rows; ++row) {
    Reference reference;
    for (Index col = 0, next = 0; col < cols; ++col) {
      for (; next < offsets.cols && offsets[next] <= col; ++next) reference = {};
      const auto before = reference.result();
      reference.add(x(row, col));
      want(row, col) = exclusive ? before : reference.result();
    }
  }
  CHECK(run_scan<Op, segments, exclusive>(random, x, out, offsets.first_row(), extras...).kind == Fault::none);
  check_equal(out, want);
}

const Matrix<i32> no_offsets(1, 0);
constexpr Index wide_tile = scan_tile<Compose::Op>;

}  // namespace

TEST_CASE("one segment is scanned, whichever edge of a thread, a warp or a tile it ends at") {
  const Index n = GENERATE(1, 17, 512, 1025, 4095, 4096, 4097, 8193, 3 * 8192 - 1);
  Random random(n);
  check_scan<Sum<f32, f32>, Segments::one, false>(random, 1, n, no_offsets);
  check_scan<Sum<i32, i64>, Segments::one, true>(random, 1, n, no_offsets);
  check_scan<Sum<i8, i64>, Segments::one, false>(random, 1, n, no_offsets);
  check_scan<Sum<u8, u8>, Segments::one, true>(random, 1, n, no_offsets);
  check_scan<Compose, Segments::one, false>(random, 1, n, no_offsets, Compose::odd);
}

TEST_CASE("rows of any length are scanned as segments") {
  const Index cols = GENERATE(1, 3, 16, 33, 1000, 4096, 4097, 10000);
  Random random(cols);
  const Index rows = pick(random, 9000, 20000) / cols + 2;
  check_scan<Extreme<Reduction::max, f32, bf16>, Segments::fixed, true>(random, rows, cols, no_offsets);
  check_scan<Compose, Segments::fixed, false>(random, rows, cols, no_offsets, Compose::odd);
}

TEST_CASE("segments by offsets are scanned, and so are the elements before and after them") {
  const Index longest = GENERATE(1, 5, 40, 700, 9000);
  SEEDED(2);
  const Index n = pick(random, 1, 3 * longest + 12000);
  check_scan<Sum<bf16, f32>, Segments::by_offsets, false>(random, 1, n, any_offsets<i32>(random, n, longest));
  check_scan<Compose, Segments::by_offsets, true>(random, 1, n, any_offsets<i32>(random, n, longest), Compose::odd);
}

TEST_CASE("offsets may lie at the edges of tiles, and far outnumber a tile's elements") {
  const Index past = GENERATE(-1, 0, 1);
  Random random(past);
  Matrix<i32> edges(1, 3);
  edges.fill([&](Index j) { return static_cast<i32>((2 * j + 1) * wide_tile + past); });
  check_scan<Compose, Segments::by_offsets, true>(random, 1, 6 * wide_tile, edges, Compose::odd);
  Matrix<i32> crowded(1, 6 * wide_tile);
  crowded.fill([&](Index j) { return static_cast<i32>(wide_tile + past + j / 100 * 7); });
  check_scan<Compose, Segments::by_offsets, true>(random, 1, 3 * wide_tile, crowded, Compose::odd);
}

TEST_CASE("a scan reports offsets that decrease, and stays within its tensors") {
  SEEDED(4);
  constexpr Index n = 5 * wide_tile;
  auto x = draw_matrix<Compose>(random, 1, n, Strides::packed, n);
  Matrix<i32> offsets(1, 40);
  offsets.fill([&](Index /*j*/) { return static_cast<i32>(pick(random, 0, n)); });
  const Fault fault =
      run_scan<Compose::Op, Segments::by_offsets, true>(random, x, x, offsets.first_row(), Compose::odd);
  REQUIRE(fault.kind == Fault::scan_offsets);
  CHECK(offsets[fault.entry] < offsets[fault.entry - 1]);
}

TEST_CASE("a scan of floats gives the same bits under any schedule, and in place") {
  SEEDED(1);
  using Op = Sum<f32, f32>::Op;
  Matrix<f32> x(1, 34 * scan_tile<Op> + 5);
  x.fill([&](Index /*col*/) { return 1 / static_cast<f32>(pick(random, 1, 1000)); });
  auto out = x;
  run_scan<Op, Segments::one, false>(random, x, out, {});
  run_scan<Op, Segments::one, false>(random, x, x, {});
  CHECK(same_bits(x.memory, out.memory));
}

TEST_CASE("tiles look back beyond their 32 siblings") {
  SEEDED(1);
  check_scan<Compose, Segments::one, false>(random, 1, 34 * wide_tile + 5, no_offsets, Compose::odd);
  check_scan<Compose, Segments::fixed, false>(random, 2, 35 * wide_tile - 9, no_offsets, Compose::odd);
}

// Whole tiles would take millions of elements to get this far.
TEST_CASE("the look-back is right on three levels of its tree, wherever the heads are") {
  using Op = Compose::Op;
  constexpr u32 tiles = 1024 + 70;
  const u32 head = GENERATE(0, 40, 1023);
  Random random(head);
  std::vector<u64> aggregates(tiles);
  Matrix<u64> prefixes(1, tiles), want(1, tiles);
  Compose reference;
  for (u32 tile = 0; tile < tiles; ++tile) {
    aggregates[tile] = random() | Compose::odd;
    want[tile] = reference.result();
    if (tile == head) reference = {};
    reference.add(aggregates[tile]);
  }
  std::vector<u64> tile_states(2 * tiles * LookBack<Op>::node_words);
  simt::launch(random, {tiles, 256, true}, [&] {
    const u32 tile = blockIdx.x;
    prefixes[tile] =
        LookBack<Op>{tile_states.data()}.exclusive_prefix(tile > head ? head : 0, {aggregates[tile], tile == head});
  });
  check_equal(prefixes, want);
}
