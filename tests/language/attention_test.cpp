// The library's attention kernels, on the host lowering.
#include "attention/append.cuh"
#include "attention/by_warps.cuh"
#include "attention/chained.cuh"
#include "attention/classify.cuh"
#include "attention/merge.cuh"
#include "attention/side_by_side.cuh"
#include "language/runner.hpp"
#include "support/attention_case.hpp"

using namespace test;
using namespace tilemint::kernels;

namespace {

using Half = AttentionTypes<bf16>;

/// Any extent of 1 but the last repeats.
template <class T>
tile::Tensor<const T, 4> repeating(AnyArray& mask) {
  auto view = view_of<const T, 4>(mask);
  for (int d = 0; d < 3; ++d) {
    if (view.extents[d] == 1) std::tie(view.extents[d], view.strides[d]) = std::pair(1000, 0);
  }
  return view;
}

auto sequences_of(AttentionCase& c) {
  const AttentionShape& s = c.shape;
  const auto reach = [](std::int64_t window) { return window > 0 ? window - 1 : std::int64_t{1} << 30; };
  return std::tuple(s.batch, c.q.extents[2], c.k.extents[2] * (s.page > 0 ? c.table.extents[1] : 1),
                    (s.page > 0 ? c.table : c.k).extents[0], view_of<i32, 1>(c.query_offsets),
                    view_of<i32, 1>(c.key_offsets), view_of<i32, 1>(c.key_lengths), view_of<i32, 1>(c.left_padding),
                    view_of<i32, 1>(c.cache_rows), view_of<i32, 2>(c.table),
                    std::min(reach(s.window), reach(s.window_left)),
                    s.causal ? 0 : std::min(reach(s.window), reach(s.window_right)), s.chunk, s.top_left);
}

/// How the work of one launch is divided.
struct Division {
  Division(const AttentionShape& s, const AttentionTiling& tiling, std::mt19937_64& random)
      : lanes(pick(random, 1, 5)),
        slices(pick(random, 1, 9)),
        paired(random() % 2 == 0),
        splits(tiling.can_split() && random() % 4 != 0),
        is_uniform(s.batch == 1 || !(s.ragged_queries || s.ragged_keys || s.has_lengths || s.page > 0 ||
                                     s.has_cache_rows || s.has_left_padding)),
        is_even(random() % 2 == 0) {}

  /// For sequences that differ, an EvenCuts.
  [[nodiscard]] std::int64_t slice_length(std::int64_t batch) const {
    if (is_uniform) return (std::int64_t{1} << 32) / slices;
    return is_even ? (batch + slices - 1) / slices | std::max<std::int64_t>(slices / batch, 1) << 16 : 0;
  }

  std::int64_t lanes, slices;
  bool paired, splits, is_uniform, is_even;
  std::int64_t fewest_queries = 1;
  std::int64_t most_queries = INT32_MAX;
  Array<u64, 1> schedule{{0}};
  Array<u64, 1> new_schedule{{0}};
};

template <class Types, AttentionTiling tiling, KvLayout kind, ScoreOptions options = ScoreOptions{}, class Mask = bool,
          class Rule = NoRule, class... Extras>
Fault run_divided(AttentionCase& c, Division& by, std::mt19937_64& random, const Extras&... extras) {
  using Mod = ScoreMod<options, Mask, Rule>;
  using Kernel =
      std::conditional_t<tiling.loop == AttentionLoop::chained, attention<Types, tiling, kind, Mod, Extras...>,
                         std::conditional_t<tiling.loop == AttentionLoop::by_warps,
                                            attention_by_warps<Types, tiling, kind, Mod, Extras...>,
                                            attention_side_by_side<Types, tiling, kind, Mod, Extras...>>>;
  u64 fault = 0;
  const AttentionShape& s = c.shape;
  CAPTURE(s.queries, s.keys, s.causal, s.window, by.lanes, by.slices, by.paired, by.splits);
  const std::int64_t packing = tiling.pack_gqa ? s.heads / s.kv_heads : 1;
  Array<f32, 5> outs({2, by.slices, by.lanes, tiling.queries, tiling.value_dim});
  Array<f32, 5> lses({2, by.slices, by.lanes, tiling.queries, 1});
  Array<i32, 3> records({by.lanes, by.slices, SplitRecord::fields});
  const auto out = view_of<typename Types::Out, 4>(c.out);
  const auto lse = view_of<f32, 4>(c.lse);
  const auto slopes = view_of<f32, 2>(c.slopes);

  constexpr bool packs = std::is_same_v<Mask, MaskBits>;
  using Given = std::conditional_t<packs, bool, Mask>;
  const bool classifies = options.skips_tiles && (options.has_mask || Mod::has_rule) && (packs || random() % 3 != 0);
  Array<MaskBits, 4> bits({s.batch, s.heads, c.q.extents[2], packs ? std::get<2>(sequences_of(c)) / 32 + 1 : 0});
  const auto mask = [&] {
    if constexpr (packs) {
      return bits.view();
    } else {
      return repeating<Mask>(c.mask);
    }
  }();
  const std::int64_t shift = pick(random, 7, 8);
  Array<u8, 4> flags({s.batch, s.heads, (c.q.extents[2] >> shift) + s.batch + 1,
                      classifies ? (std::get<2>(sequences_of(c)) >> shift) + 1 : 0});
  const auto cells = std::tuple(flags.view(), shift);
  if constexpr (options.skips_tiles) {
    if (classifies)
      launch_with<classify_cells<Given, Rule, Extras...>>(sequences_of(c),
                                                          std::tuple(repeating<Given>(c.mask), bits.view()), cells,
                                                          std::tuple(s.batch, s.heads, 2, false, extras...));
  }
  launch_with<Kernel>(
      std::tuple(view_of<typename Types::Query, 4>(c.q), view_of<typename Types::Cache, 4>(c.k),
                 view_of<typename Types::Cache, 4>(c.v), out, lse, view_of<typename Types::Sink, 2>(c.sinks),
                 outs.view(), lses.view(), records.view(), s.clears_outside ? clears_out | clears_lse : 0,
                 host::tensor(&fault, 1)),
      sequences_of(c),
      std::tuple(s.heads / packing, s.heads / s.kv_heads, by.lanes, by.slices, by.paired, by.splits, by.is_uniform,
                 by.slice_length(s.batch), by.fewest_queries, by.most_queries,
                 std::max<std::int64_t>(tiling.queries / packing, 1), 4, 77, by.schedule.view(),
                 by.new_schedule.view()),
      std::tuple(view_of<f32, 2>(c.q_scales), view_of<f32, 2>(c.k_scales), view_of<f32, 2>(c.v_scales), 1.0F),
      std::tuple(options.capped ? s.scale / s.soft_cap : s.scale, s.soft_cap,
                 tile::Tensor<f32, 3>{slopes.data, {s.batch, slopes.cols(), 1}, {slopes.strides[0], 1, 1}}, mask,
                 repeating<bool>(c.block_mask), s.mask_block),
      cells, std::tuple(s.ragged_queries, extras...));
  if (by.splits) {
    std::int64_t most = 0;
    for (std::int64_t lane = 0; lane < by.lanes; ++lane) {
      std::int64_t begun = 0;
      for (std::int64_t slice = 0; slice < by.slices; ++slice)
        begun += records(lane, slice, SplitRecord::rows) > 0 ? 1 : 0;
      most = std::max(most, begun);
    }
    const auto arguments = std::tuple(outs.view(), lses.view(), records.view(),
                                      random() % 2 == 0 ? most : by.slices - 1, pick(random, 1, 3), packing, out, lse);
    using Out = typename Types::Out;
    random() % 2 == 0 ? launch_with<merge_splits<Out, true, 32>>(arguments)
                      : launch_with<merge_splits<Out, false, 32>>(arguments);
  }
  return Fault::from_word(fault);
}

template <class Types, AttentionTiling tiling, KvLayout kind, ScoreOptions options = ScoreOptions{}, class Mask = bool,
          class Rule = NoRule, class... Extras>
Fault run_attention(AttentionCase& c, std::mt19937_64& random, const Extras&... extras) {
  Division by(c.shape, tiling, random);
  return run_divided<Types, tiling, kind, options, Mask, Rule>(c, by, random, extras...);
}

template <class Types, AttentionTiling tiling, KvLayout kind, ScoreOptions options = ScoreOptions{}, class Mask = bool>
void check_attention(const AttentionShape& shape, std::mt19937_64& random) {
  AttentionCase c(shape, random);
  CHECK(run_attention<Types, tiling, kind, options, Mask>(c, random).kind == Fault::none);
  c.check();
}

template <class T>
auto written(AnyArray& tokens, AnyArray& cache) {
  return std::tuple(view_of<T, 4>(tokens), view_of<T, 4>(cache), tile::Tensor<f32, 3>{}, 1.0F);
}

Fault run_append(NewTokens& fresh, AttentionCase& c) {
  u64 fault = 0;
  launch_with<append_kv<>>(
      written<u16>(fresh.k, c.k), written<u16>(fresh.v, c.v),
      std::tuple(view_of<i32, 1>(fresh.offsets), view_of<i32, 1>(c.key_lengths), view_of<i32, 1>(c.cache_rows),
                 view_of<i32, 2>(c.table), c.shape.page > 0, host::tensor(&fault, 1)));
  return Fault::from_word(fault);
}

/// Small enough for the host, with keys of this kind.
AttentionShape small_shape(std::mt19937_64& random, KvLayout kind, bool few_queries = false) {
  AttentionShape s = any_attention_shape(random, few_queries ? 700 : 150);
  s.dtype = s.cache = s.out = DType::bf16;
  s.dim = pick(random, 1, 32);
  s.value_dim = random() % 2 == 0 ? s.dim : pick(random, 1, 32);
  s.soft_cap = 0;
  s.heads = s.kv_heads * pick(random, 1, few_queries ? 5 : 2);
  if (few_queries) s.queries = pick(random, 1, 20);
  s.page = kind == KvLayout::paged ? 16 << pick(random, 0, 2) : kind == KvLayout::gathered ? pick(random, 1, 20) : 0;
  s.ragged_keys &= kind == KvLayout::varlen;
  s.ragged_queries &= kind != KvLayout::dense;
  s.has_lengths &= kind != KvLayout::dense;
  s = with_any_positions(s, random);
  s.has_cache_rows &= kind != KvLayout::dense;
  s.has_left_padding &= kind != KvLayout::dense;
  if (random() % 3 == 0) s.sinks = DType::f32;
  return s;
}

constexpr AttentionTiling packed{.queries = 64, .keys = 64, .dim = 32, .pack_gqa = true, .staged = false};
constexpr AttentionTiling tall{128, 32, 32};
constexpr AttentionTiling tall_and_packed{
    .queries = 128, .keys = 32, .dim = 32, .pack_gqa = true, .staged = false, .gathers_queries = true};

constexpr AttentionTiling aligned(AttentionTiling tiling) {
  tiling.aligned_steps = tiling.chunked = true;
  return tiling;
}

struct SlopesAndGaps {
  static float score(float score, int batch, int head, int query, int key, int query_length, int key_length,
                     Lookup<f32, 2> slopes, int /*gap*/) {
    return score - slopes(batch, head) * static_cast<float>(std::abs(query + key_length - query_length - key));
  }
  static bool mask(float /*score*/, int /*batch*/, int head, int query, int key, int /*query_length*/,
                   int /*key_length*/, Lookup<f32, 2> /*slopes*/, int gap) {
    return (key / gap + query + head) % 3 != 0;
  }
};

template <AttentionTiling tiling, bool skips>
void check_rule(std::mt19937_64& random) {
  AttentionCase c(small_shape(random, KvLayout::varlen, tiling.pack_gqa), random);
  Array<f32> slopes(random, {c.shape.batch, c.shape.heads});
  c.rule = [&](double score, const ScoreAt& at) {
    const auto distance = static_cast<double>(std::abs(at.query + at.key_length - at.query_length - at.key));
    return (at.key / 70 + at.query + at.head) % 3 != 0 ? score - slopes(at.batch, at.head) * distance : -HUGE_VAL;
  };
  CHECK(run_attention<Half, tiling, KvLayout::varlen, ScoreOptions{.skips_tiles = skips}, bool, SlopesAndGaps>(
            c, random, view_of<const f32, 2>(slopes), 70)
            .kind == Fault::none);
  c.check();
}

}  // namespace

TEST_CASE("attention is right on whole tensors, with causal masks and windows") {
  WITH_SEEDS(8);
  check_attention<Half, tall, KvLayout::dense>(small_shape(random, KvLayout::dense), random);
  check_attention<Half, AttentionTiling{64, 32, 32}, KvLayout::dense>(small_shape(random, KvLayout::dense), random);
}

TEST_CASE("attention is right on ragged batches, with a soft cap and ALiBi") {
  WITH_SEEDS(8);
  AttentionShape shape = small_shape(random, KvLayout::varlen);
  shape.dtype = shape.cache = shape.out = DType::f16;
  shape.soft_cap = 1.5F;
  shape.alibi = true;
  shape.ragged_queries = seed % 4 != 0;
  shape.ragged_keys = seed % 2 == 0 && !shape.has_cache_rows;
  check_attention<AttentionTypes<f16>, AttentionTiling{64, 48, 32}, KvLayout::varlen, ScoreOptions{true, true}>(shape,
                                                                                                                random);
}

TEST_CASE("attention is right over pages of any size, however its work is divided") {
  WITH_SEEDS(12);
  check_attention<Half, packed, KvLayout::paged>(small_shape(random, KvLayout::paged, true), random);
  check_attention<Half, tall_and_packed, KvLayout::paged>(small_shape(random, KvLayout::paged), random);
  AttentionShape shape = small_shape(random, KvLayout::gathered);
  shape.chunk = seed % 2 == 0 ? pick(random, 1, 100) : 0;
  check_attention<Half, aligned(tall), KvLayout::gathered>(shape, random);
}

TEST_CASE("two launches share a batch by the number of each sequence's queries") {
  WITH_SEEDS(6);
  AttentionCase c({.batch = 9,
                   .heads = 2,
                   .kv_heads = 1,
                   .queries = 150,
                   .keys = 200,
                   .dim = 16,
                   .causal = true,
                   .ragged_queries = true,
                   .page = 16},
                  random);
  Division few(c.shape, packed, random);
  Division many(c.shape, tall, random);
  many.fewest_queries = (few.most_queries = 18) + 1;
  CHECK(run_divided<Half, packed, KvLayout::paged>(c, few, random).kind == Fault::none);
  CHECK(run_divided<Half, tall, KvLayout::paged>(c, many, random).kind == Fault::none);
  c.check();
}

TEST_CASE("a saved schedule gives the same bits, and a stale or damaged one a right result") {
  WITH_SEEDS(6);
  AttentionCase c({.batch = 7, .heads = 2, .kv_heads = 1, .keys = 900, .dim = 16, .page = 16}, random);
  Division by(c.shape, packed, random);
  by.slices += 3;
  by.new_schedule = Array<u64, 1>({by.slices});
  const auto run = [&] {
    std::ranges::fill(c.out.memory, 0xFF);
    std::mt19937_64 same(seed);
    run_divided<Half, packed, KvLayout::paged>(c, by, same);
    c.check();
    return c.out.memory;
  };
  const auto first = run();
  std::swap(by.schedule, by.new_schedule);
  CHECK((run() == first));

  c.refill(random);
  by.new_schedule = Array<u64, 1>({by.slices});
  run();
  CHECK((by.new_schedule.memory == by.schedule.memory));  // so it was followed
  by.schedule.view().data[1] = ~u64{0};
  run();
  CHECK((by.new_schedule.memory != by.schedule.memory));
}

TEST_CASE("mask tensors and block masks hide what they say, whichever tiles are skipped") {
  WITH_SEEDS(8);
  AttentionShape shape = small_shape(random, KvLayout::varlen);
  shape.keys *= 3;
  shape.queries *= 2;
  shape.mask = DType::boolean;
  shape.mask_block = 16 * pick(random, 1, 8);
  check_attention<Half, aligned(tall), KvLayout::varlen, ScoreOptions{false, false, true, true, true}>(shape, random);
  check_attention<Half, aligned(tall), KvLayout::varlen, ScoreOptions{false, false, true, true, true}, MaskBits>(
      shape, random);
  shape = small_shape(random, KvLayout::paged, true);
  shape.keys *= seed == 0 ? 5 : 1;
  shape.mask = DType::f32;
  check_attention<Half, aligned(packed), KvLayout::paged, ScoreOptions{false, false, true, false, true}, f32>(shape,
                                                                                                              random);
}

TEST_CASE("a mask of keys alone is right, whether tiles are skipped or not") {
  WITH_SEEDS(8);
  AttentionShape shape = small_shape(random, KvLayout::varlen);
  shape.keys *= seed == 0 ? 12 : 3;
  shape.mask_of_keys = true;
  shape.mask = DType::boolean;
  constexpr ScoreOptions skipping{.has_mask = true, .skips_tiles = true, .mask_of_keys = true};
  check_attention<Half, aligned(tall), KvLayout::varlen, skipping>(shape, random);
  shape.mask = DType::f32;
  check_attention<Half, aligned(packed), KvLayout::varlen, ScoreOptions{.has_mask = true, .mask_of_keys = true}, f32>(
      shape, random);
}

TEST_CASE("an fp8 cache is right in each main loop") {
  WITH_SEEDS(5);
  constexpr AttentionTiling by_warps{
      .queries = 16, .keys = 64, .dim = 32, .pack_gqa = true, .staged = false, .loop = AttentionLoop::by_warps};
  AttentionShape shape = small_shape(random, KvLayout::paged, true);
  shape.cache = DType::e4m3;
  shape.alibi = true;
  check_attention<AttentionTypes<bf16, e4m3>, by_warps, KvLayout::paged, ScoreOptions{.alibi = true}>(shape, random);
  shape = small_shape(random, KvLayout::varlen);
  shape.dtype = shape.cache = DType::e5m2;
  check_attention<AttentionTypes<e5m2, e5m2, bf16>, tall, KvLayout::varlen>(shape, random);
}

TEST_CASE("warpgroups that stand side by side take the values from the keys") {
  WITH_SEEDS(4);
  constexpr AttentionTiling latent{.queries = 64,
                                   .keys = 32,
                                   .dim = 192,
                                   .pack_gqa = true,
                                   .staged = false,
                                   .loop = AttentionLoop::side_by_side,
                                   .value_dim = 128,
                                   .values_in_keys = true};
  AttentionShape shape = small_shape(random, KvLayout::paged);
  shape.queries = pick(random, 1, 3);
  shape.dim = 192;
  shape.value_dim = 128;
  shape.values_in_keys = true;
  check_attention<Half, latent, KvLayout::paged>(shape, random);
}

TEST_CASE("a rule gets its coordinates and extras, and may hide whole tiles") {
  WITH_SEEDS(4);
  check_rule<AttentionTiling{64, 32, 32}, false>(random);
  check_rule<aligned(packed), true>(random);
}

TEST_CASE("append_kv writes the last tokens of each sequence, and nothing else") {
  WITH_SEEDS(12);
  AttentionShape shape = small_shape(random, seed % 3 == 0 ? KvLayout::dense : KvLayout::paged);
  shape.has_lengths = true;
  shape.dim = shape.value_dim = seed == 0 ? 136 : shape.dim;
  shape.has_cache_rows = seed % 4 == 1;
  shape.has_left_padding = shape.top_left = false;
  AttentionCase c(shape, random);
  const AttentionCase whole = c;
  NewTokens fresh(c, random, seed % 2 == 0);
  CHECK(run_append(fresh, c).kind == Fault::none);
  CHECK((c.k.memory == whole.k.memory));
  CHECK((c.v.memory == whole.v.memory));
}

TEST_CASE("offsets, lengths and pages that make no sense cause no access out of bounds") {
  WITH_SEEDS(6);
  AttentionShape shape = small_shape(random, KvLayout::paged, true);
  shape.ragged_queries = shape.has_cache_rows = shape.has_left_padding = true;
  shape.value_dim = shape.dim;
  AttentionCase c(shape, random);
  NewTokens fresh(c, random, true);
  for (AnyArray* numbers : {&c.query_offsets, &c.key_lengths, &c.table, &c.cache_rows, &c.left_padding, &fresh.offsets})
    scramble(*numbers, random);
  run_append(fresh, c);
  run_attention<Half, packed, KvLayout::paged>(c, random);
  for (const AnyArray* written : {&c.k, &c.v, &c.out, &c.lse}) CHECK(written->gaps_are_untouched());
}

TEST_CASE("a bad length, page or offset gives NaN where it counts, and is reported") {
  using Flaw = AttentionCase::Flaw;
  WITH_SEEDS(18);
  const auto flaw = static_cast<Flaw>(seed % 6);
  AttentionShape shape{
      .batch = 3, .heads = 2, .kv_heads = 1, .queries = 5, .keys = 600, .dim = 16, .ragged_queries = true};
  shape.ragged_keys = flaw == Flaw::key_offset;
  shape.page = shape.ragged_keys ? 0 : 16;
  shape.has_cache_rows = flaw == Flaw::cache_row;
  shape.has_left_padding = flaw == Flaw::left_padding;
  AttentionCase c(shape, random);
  std::optional<std::int64_t> value;
  while (!(value = c.spoil(flaw))) c.refill(random);
  const Fault fault = shape.ragged_keys ? run_attention<Half, AttentionTiling{64, 32, 32}, KvLayout::varlen>(c, random)
                                        : run_attention<Half, packed, KvLayout::paged>(c, random);
  CHECK(fault.kind == std::array{Fault::key_length, Fault::page, Fault::key_offsets, Fault::query_offsets,
                                 Fault::cache_row, Fault::left_padding}[seed % 6]);
  CHECK(fault.value == *value);
  CHECK(fault.entry == (flaw == Flaw::key_offset || flaw == Flaw::query_offset ? shape.batch : *c.spoiled_sequence));
  c.check();
}
