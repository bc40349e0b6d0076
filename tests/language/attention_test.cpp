// The library's attention kernels, on the host lowering.
#include "attention/append.cuh"
#include "attention/kernel.cuh"
#include "attention/merge.cuh"
#include "language/runner.hpp"
#include "support/attention_case.hpp"

using namespace test;
using namespace tilemint::kernels;

namespace {

template <class T, AttentionTiling tiling, KvLayout kind, bool capped = false, class Rule = NoRule, class... Extras>
Fault run_attention(AttentionCase& c, std::mt19937_64& random, const Extras&... extras) {
  u64 fault = 0;
  const AttentionShape& s = c.shape;
  const std::int64_t usual = tiling.pack_gqa ? pick(random, 1, 3) : 1;
  const std::int64_t most = tiling.pack_gqa ? usual * pick(random, 1, 3) : 1;
  CAPTURE(s.queries, s.keys, s.causal, s.window, usual, most);
  const Sizes& rows = c.out.extents;
  Array<f32, 5> outs({most, rows[0], rows[1], rows[2], s.dim});
  Array<f32, 5> lses({most, rows[0], rows[1], rows[2], 1});
  Array<i32, 4> counts({rows[0], rows[1], rows[2], most > usual ? 1 : 0});
  const auto offsets = view_of<i32, 1>(c.query_offsets);
  const auto out = view_of<T, 4>(c.out);
  const auto lse = view_of<f32, 4>(c.lse);
  const std::int64_t before = s.window > 0 ? s.window - 1 : 1 << 30;
  host::launch<attention<T, T, tiling, kind, capped, Rule, Extras...>>(
      view_of<T, 4>(c.q), view_of<T, 4>(c.k), view_of<T, 4>(c.v), out, lse, s.batch, offsets,
      view_of<i32, 1>(c.key_offsets), view_of<i32, 1>(c.key_lengths), view_of<i32, 2>(c.table), before,
      s.causal ? 0 : before, capped ? s.scale / s.soft_cap : s.scale, s.soft_cap, outs.view(), lses.view(),
      counts.view(), usual, s.heads / s.kv_heads, s.clears_outside ? clears_out | clears_lse : 0,
      host::tensor(&fault, 1), extras...);
  if (most > 1 && random() % 2 == 0) {
    host::launch<merge_attention<f32, T, true>>(outs.view(), lses.view(), offsets, counts.view(), out, lse);
  } else if (most > 1) {
    host::launch<merge_attention<f32, T, false>>(outs.view(), lses.view(), offsets, counts.view(), out, lse);
  }
  return Fault::from_word(fault);
}

Fault run_append(NewTokens& fresh, AttentionCase& c) {
  u64 fault = 0;
  host::launch<append_kv>(view_of<u16, 4>(fresh.k), view_of<u16, 4>(fresh.v), view_of<i32, 1>(fresh.offsets),
                          view_of<i32, 1>(c.key_lengths), view_of<i32, 2>(c.table), view_of<u16, 4>(c.k),
                          view_of<u16, 4>(c.v), host::tensor(&fault, 1));
  return Fault::from_word(fault);
}

/// Small enough for the host, with keys of this kind.
AttentionShape small_shape(std::mt19937_64& random, KvLayout kind, bool few_queries = false) {
  AttentionShape s = any_attention_shape(random, few_queries ? 700 : 150);
  s.dtype = s.out = DType::bf16;
  s.dim = 8 * pick(random, 1, 4);
  s.soft_cap = 0;
  s.heads = s.kv_heads * pick(random, 1, few_queries ? 5 : 2);
  if (few_queries) s.queries = pick(random, 1, 20);
  s.page = kind == KvLayout::paged ? 16 << pick(random, 0, 2) : 0;
  s.ragged_keys &= kind == KvLayout::varlen;
  s.ragged_queries &= kind != KvLayout::dense;
  s.has_lengths &= kind != KvLayout::dense;
  return s;
}

constexpr AttentionTiling packed{.queries = 64, .keys = 64, .dim = 32, .pack_gqa = true, .staged = false};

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

template <AttentionTiling tiling>
void check_rule(std::mt19937_64& random) {
  AttentionCase c(small_shape(random, KvLayout::varlen, tiling.pack_gqa), random);
  Array<f32> slopes(random, {c.shape.batch, c.shape.heads});
  c.rule = [&](double score, const ScoreAt& at) {
    const auto distance = static_cast<double>(std::abs(at.query + at.key_length - at.query_length - at.key));
    return (at.key / 70 + at.query + at.head) % 3 != 0 ? score - slopes(at.batch, at.head) * distance : -HUGE_VAL;
  };
  CHECK(
      run_attention<bf16, tiling, KvLayout::varlen, false, SlopesAndGaps>(c, random, view_of<const f32, 2>(slopes), 70)
          .kind == Fault::none);
  c.check();
}

}  // namespace

TEST_CASE("attention is right on whole tensors, with causal masks and windows") {
  WITH_SEEDS(6);
  AttentionCase c(small_shape(random, KvLayout::dense), random);
  CHECK(run_attention<bf16, AttentionTiling{128, 32, 32}, KvLayout::dense>(c, random).kind == Fault::none);
  c.check();
}

TEST_CASE("attention is right on ragged batches, with a soft cap") {
  WITH_SEEDS(8);
  AttentionShape shape = small_shape(random, KvLayout::varlen);
  shape.dtype = shape.out = DType::f16;
  shape.soft_cap = 1.5F;
  shape.ragged_queries = seed % 4 != 0;
  shape.ragged_keys = seed % 2 == 0;
  AttentionCase c(shape, random);
  CHECK(run_attention<f16, AttentionTiling{64, 48, 32}, KvLayout::varlen, true>(c, random).kind == Fault::none);
  c.check();
}

TEST_CASE("attention is right over pages, whatever the parts of its keys") {
  WITH_SEEDS(12);
  AttentionCase c(small_shape(random, KvLayout::paged, true), random);
  CHECK(run_attention<bf16, packed, KvLayout::paged>(c, random).kind == Fault::none);
  c.check();
}

TEST_CASE("a rule gets its coordinates and extras, and may hide whole tiles") {
  WITH_SEEDS(4);
  check_rule<AttentionTiling{64, 32, 32}>(random);
  check_rule<packed>(random);
}

TEST_CASE("append_kv writes the last tokens of each sequence, and nothing else") {
  WITH_SEEDS(12);
  AttentionShape shape = small_shape(random, seed % 3 == 0 ? KvLayout::dense : KvLayout::paged);
  shape.has_lengths = true;
  shape.dim = seed == 0 ? 136 : shape.dim;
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
  shape.ragged_queries = true;
  AttentionCase c(shape, random);
  NewTokens fresh(c, random, true);
  for (AnyArray* numbers : {&c.query_offsets, &c.key_lengths, &c.table, &fresh.offsets}) scramble(*numbers, random);
  run_append(fresh, c);
  run_attention<bf16, packed, KvLayout::paged>(c, random);
  for (const AnyArray* written : {&c.k, &c.v, &c.out, &c.lse}) CHECK(written->gaps_are_untouched());
}

TEST_CASE("a bad length, page or offset gives NaN where it counts, and is reported") {
  using Flaw = AttentionCase::Flaw;
  WITH_SEEDS(16);
  const auto flaw = static_cast<Flaw>(seed % 4);
  AttentionShape shape{
      .batch = 3, .heads = 2, .kv_heads = 1, .queries = 5, .keys = 600, .dim = 16, .ragged_queries = true};
  shape.ragged_keys = flaw == Flaw::key_offset;
  shape.page = shape.ragged_keys ? 0 : 16;
  AttentionCase c(shape, random);
  std::optional<std::int64_t> value;
  while (!(value = c.spoil(flaw))) c.refill(random);
  const Fault fault = shape.ragged_keys ? run_attention<bf16, AttentionTiling{64, 32, 32}, KvLayout::varlen>(c, random)
                                        : run_attention<bf16, packed, KvLayout::paged>(c, random);
  CHECK(fault.kind == std::array{Fault::key_length, Fault::page, Fault::key_offsets, Fault::query_offsets}[seed % 4]);
  CHECK(fault.value == *value);
  CHECK(fault.entry == (flaw == Flaw::length || flaw == Flaw::page ? *c.spoiled_sequence : shape.batch));
  c.check();
}
