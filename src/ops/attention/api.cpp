// The entry points of attention, and the checks of their arguments.
#include <cmath>

#include "base/text.hpp"
#include "ops/attention/reference.hpp"
#include "ops/attention/sequences.hpp"
#include "runtime/repack.hpp"
#include "tilemint/map.hpp"

namespace tilemint {

void attention(StreamRef stream, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
               const AttentionOptions& options) {
  if (ops::run<ops::Attention>(stream, ops::AttentionArguments{q, k, v, out, options}) || out.size() == 0) return;
  // Ragged queries that have tokens, but no sequences.
  const auto fill = [&](const Tensor& tensor, float value) { map(stream, Expression("x", {"x"}), {value}, tensor); };
  if (options.zero_outside) fill(out, 0);
  if (options.clear_lse_outside && options.lse) fill(*options.lse, -HUGE_VALF);
}

Problem attention_problem(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                          const AttentionOptions& options) {
  return ops::problem_of<ops::Attention>(ops::AttentionArguments{q, k, v, out, options});
}

namespace ops {
namespace {

constexpr std::string_view attention_call = "attention";

/// The other checks need these to hold.
void check_ranks(const AttentionArguments& given) {
  const Tensor& q = given.q;
  const Tensor& k = given.k;
  const Tensor& v = given.v;
  const AttentionOptions& options = given.options;
  const bool paged = options.page_table.has_value();
  Refusals wrong(attention_call);
  wrong.unless(!paged || !options.key_offsets,
               "there is a page_table, so there cannot be key_offsets; give key_lengths");
  wrong.unless(!paged || options.key_lengths, "there is a page_table, but there are no key_lengths");
  wrong.check([&] {
    check_rank(attention_call, {"q", q}, options.query_offsets ? 3 : 4,
               options.query_offsets ? "[tokens, heads, dim], since there are query_offsets"
                                     : "[batch, heads, queries, dim], since there are no query_offsets");
  });
  for (const Named& one : {Named("k", k), Named("v", v)}) {
    wrong.check([&] {
      check_rank(attention_call, one, options.key_offsets ? 3 : 4,
                 options.key_offsets ? "[tokens, kv_heads, dim], since there are key_offsets"
                 : paged             ? "[pages, kv_heads, page, dim]"
                                     : "[batch, kv_heads, keys, dim]");
    });
  }
  for (const Named& one : {Named("query_offsets", options.query_offsets), Named("key_offsets", options.key_offsets)})
    wrong.check([&] { return one.tensor != nullptr ? count_sequences(attention_call, one) : 0; });
  if (paged) wrong.check([&] { check_per_sequence(attention_call, {"page_table", options.page_table}, 2, -1); });
  wrong.raise();
}

void describe_queries(const AttentionArguments& given, AttentionProblem& p, Refusals& wrong) {
  const Tensor& q = given.q;
  const Tensor& v = given.v;
  const Tensor& out = given.out;
  const AttentionOptions& options = given.options;
  const bool ragged = p.ragged_queries = options.query_offsets.has_value();
  p.batch = ragged ? options.query_offsets->size() - 1 : q.extent(0);
  p.heads = q.extent(1);
  p.queries = q.extent(ragged ? 0 : 2);
  p.dim = q.extent(-1);
  p.value_dim = v.extent(-1);
  p.dtype = q.dtype();
  p.out = out.dtype();
  wrong.check([&] { check_all_but_last(attention_call, {"out", out}, {"q", q}, p.value_dim); });
  if (!options.lse) return;
  wrong.check([&] { check_extents(attention_call, {"lse", options.lse}, {"q", q}, 0, 1); });
  wrong.check([&] { check_type(attention_call, {"lse", options.lse}, DType::f32); });
}

void describe_keys(const AttentionArguments& given, AttentionProblem& p, Refusals& wrong) {
  const Tensor& q = given.q;
  const Tensor& k = given.k;
  const Tensor& v = given.v;
  const AttentionOptions& options = given.options;
  const bool ragged = p.ragged_keys = options.key_offsets.has_value();
  const bool paged = options.page_table.has_value();
  p.has_lengths = options.key_lengths.has_value();
  p.has_cache_rows = options.cache_rows.has_value();
  p.has_left_padding = options.left_padding.has_value();
  p.kv_heads = k.extent(1);
  p.keys = k.extent(ragged ? 0 : 2);
  p.cache = k.dtype();
  wrong.check([&] { check_all_but_last(attention_call, {"v", v}, {"k", k}, p.value_dim); });
  wrong.unless(v.dtype() == k.dtype(), "k is {} and v is {}; their types must match", name_of(k.dtype()),
               name_of(v.dtype()));
  wrong.unless(k.extent(-1) == p.dim, "q is {} but k is {}; the head sizes must match", q.shape_text(), k.shape_text());
  const std::int64_t sequences = ragged ? options.key_offsets->size() - 1 : k.extent(0);
  wrong.unless(paged || p.has_cache_rows || sequences == p.batch, "q, {}, holds {} sequences, but k, {}, holds {}",
               q.shape_text(), p.batch, k.shape_text(), sequences);
  for (const Named& one : {Named("key_lengths", options.key_lengths), Named("cache_rows", options.cache_rows),
                           Named("left_padding", options.left_padding)})
    wrong.check([&] { check_per_sequence(attention_call, one, 1, p.batch); });
  wrong.check([&] { check_rows(attention_call, paged ? options.page_table->extent(0) : sequences, 1, 1); });
  if (!paged) return;
  wrong.check([&] {
    check_per_sequence(attention_call, {"page_table", options.page_table}, 2, p.has_cache_rows ? -1 : p.batch);
  });
  wrong.unless(k.extent(2) > 0, "k is {}, so its pages hold no tokens", k.shape_text());
  p.pages = k.extent(0);
  p.page = k.extent(2);
  p.keys = std::min(options.page_table->extent(1), max_length + 1) * std::min(p.page, max_length);
}

/// A mask has an element for each `unit` queries and keys. Where the lengths are on the device, any extent serves.
void check_mask(const Named& named, const AttentionProblem& p, std::int64_t unit) {
  const Tensor& mask = *named.tensor;
  const std::array wanted{p.batch, p.heads, p.ragged_queries ? -1 : ceil_div(p.queries, unit),
                          p.has_lengths_on_device() ? -1 : ceil_div(p.keys, unit)};
  bool fits = mask.rank() <= 4;
  std::vector<std::string> extents;
  for (int d = 0; d < 4; ++d) {
    const std::int64_t extent = extent_from_end(mask, 4 - d);
    fits &= extent == 1 || extent == wanted.at(d) || (wanted.at(d) < 0 && extent > 0 && extent <= max_length);
    extents.push_back(wanted.at(d) < 0 ? "any" : std::to_string(wanted.at(d)));
  }
  if (!fits) {
    refuse("attention: {} is {}, but must broadcast to [{}]{}", named.name, mask.shape_text(), join(extents, ", "),
           unit > 1 ? fmt::format(", since mask_block is {}", unit) : "");
  }
  // It would be read as the mask of each sequence.
  const bool spans_batch = p.ragged_queries && p.ragged_keys && p.batch > 1 && unit == 1 && p.queries > 1 &&
                           p.keys > 1 && mask.size() == p.queries * p.keys && extent_from_end(mask, 1) == p.keys &&
                           extent_from_end(mask, 2) == p.queries;
  if (spans_batch) {
    refuse(
        "attention: mask is {}, which covers the tokens of all {} sequences, but a mask is indexed within each; give "
        "it as [batch, heads, queries, keys]",
        mask.shape_text(), p.batch);
  }
}

void describe_masks(const AttentionOptions& options, AttentionProblem& p, Refusals& wrong) {
  p.causal = options.causal;
  p.window = options.window;
  p.window_left = options.window_left;
  p.window_right = options.window_right;
  p.chunk = options.chunk;
  p.top_left = options.alignment == QueryAlignment::top_left;
  wrong.unless(p.top_left || options.alignment == QueryAlignment::bottom_right,
               "the alignment is {}, which is none of its values", static_cast<int>(options.alignment));
  wrong.unless(options.block_mask || options.mask_block == 0, "there is a mask_block, but no block_mask");
  if (options.mask) {
    wrong.check([&] { p.mask = addend_of({"mask", options.mask}); });
    wrong.check([&] { check_mask({"mask", options.mask}, p, 1); });
    for (int d = 0; d < 3; ++d)
      p.mask_varies.at(d) = extent_from_end(*options.mask, 4 - d) > 1 && options.mask->stride(d - 4) != 0;
    // Beyond its extent a mask hides, so even rows that repeat differ from those.
    p.mask_varies[2] |= p.ragged_queries && extent_from_end(*options.mask, 2) > 1;
  }
  if (!options.block_mask) return;
  p.mask_block = options.mask_block == 0 ? 128 : options.mask_block;
  wrong.check([&] { check_type(attention_call, {"block_mask", options.block_mask}, DType::boolean); });
  if (p.mask_block > 0 && p.mask_block <= max_length)
    wrong.check([&] { check_mask({"block_mask", options.block_mask}, p, p.mask_block); });
}

void describe_terms(const AttentionOptions& options, AttentionProblem& p, Refusals& wrong) {
  if (wrong.check([&] { check_f32(attention_call, "soft_cap", options.soft_cap); }))
    p.set_soft_cap(static_cast<float>(options.soft_cap));
  p.alibi = options.alibi_slopes.has_value();
  wrong.check([&] { check_per_head(attention_call, {"alibi_slopes", options.alibi_slopes}, p.batch, p.heads); });
  wrong.check([&] { p.sinks = addend_of({"sinks", options.sinks}); });
  if (options.sinks)
    wrong.unless(options.sinks->rank() == 1 && options.sinks->size() == p.heads,
                 "sinks is {}, but there are {} query heads", options.sinks->shape_text(), p.heads);
  const auto check_scales = [&](const Named& scales, double value, DType scaled) {
    wrong.unless(is_fp8(scaled) || (scales.tensor == nullptr && value == 1), "there is a {}, but {} is {}, and not fp8",
                 scales.name, scales.name[0], name_of(scaled));
    wrong.check([&] { check_per_head(attention_call, scales, p.batch, p.kv_heads); });
    wrong.check([&] { check_scale(attention_call, scales.name, value); });
  };
  check_scales({"q_scale", options.q_scale}, options.q_scale_value, p.dtype);
  check_scales({"k_scale", options.k_scale}, options.k_scale_value, p.cache);
  check_scales({"v_scale", options.v_scale}, options.v_scale_value, p.cache);
}

void describe_dropout(const AttentionOptions& options, AttentionProblem& p, Refusals& wrong) {
  p.drops = options.dropout != 0;
  wrong.unless(options.dropout >= 0 && options.dropout <= 1, "dropout is {}, but must be from 0 to 1", options.dropout);
  wrong.unless(!p.drops || options.seed || options.seed_value, "there is dropout, but no seed");
  if (!options.seed) return;
  wrong.check([&] { check_type(attention_call, {"seed", options.seed}, DType::i64); });
  wrong.unless(options.seed->size() == 1, "seed is {}, but must have one element", options.seed->shape_text());
}

void check_schedule(const Named& schedule) {
  if (schedule.tensor == nullptr) return;
  check_type(attention_call, schedule, DType::i64);
  if (schedule.tensor->rank() != 1 || schedule.tensor->size() < 2 * max_slices)
    refuse("attention: {} is {}, but must have one dimension of at least {}", schedule.name,
           schedule.tensor->shape_text(), 2 * max_slices);
}

/// Gives the scale.
float describe_scoring(const AttentionOptions& options, AttentionProblem& p) {
  if (options.scale) check_f32(attention_call, "the scale", *options.scale);
  const auto scale = static_cast<float>(options.scale.value_or(1 / std::sqrt(static_cast<double>(p.dim))) *
                                        options.q_scale_value * options.k_scale_value);
  if (!std::isfinite(scale)) refuse("attention: the scale is {}, but must be finite", scale);
  const UserCode* code = options.scoring ? &state_of(*options.scoring) : nullptr;
  // The plain kernel leaves the scale to the softmax, which needs a positive one, and room to multiply it by log2(e).
  if (code == nullptr && p.soft_cap() == 0 && (scale < 0x1p-100F || scale > 0x1p100F))
    code = &state_of(Scoring("score"));
  p.scoring = Extras::of(attention_call, code, options.extras, scoring_rules);
  for (std::size_t i = 0; i < options.extras.size() && !p.is_empty() && p.keys > 0; ++i) {
    const auto* const* tensor = std::get_if<const Tensor*>(&options.extras[i].value);
    if (tensor != nullptr && (*tensor)->size() == 0) {
      refuse("attention: the extra {} is {}, which has no elements", p.scoring.name(i), (*tensor)->shape_text());
    }
  }
  return scale;
}

}  // namespace

Problem parse_attention(const Fields::Values& values) { return parse<Attention>(values); }

Attention Attention::describe(const AttentionArguments& given) {
  const Tensor& q = given.q;
  const Tensor& k = given.k;
  const Tensor& v = given.v;
  const Tensor& out = given.out;
  const AttentionOptions& options = given.options;
  check_ranks(given);
  AttentionProblem p;
  Refusals wrong(attention_call);
  p.batch_invariant = options.batch_invariant;
  describe_queries(given, p, wrong);
  describe_keys(given, p, wrong);
  describe_masks(options, p, wrong);
  describe_terms(options, p, wrong);
  describe_dropout(options, p, wrong);
  wrong.check([&] { check_schedule({"schedule", options.schedule}); });
  wrong.check([&] { check_schedule({"save_schedule", options.save_schedule}); });
  wrong.check([&] { p.check(); });
  wrong.raise();
  const float scale = describe_scoring(options, p);
  p.aligned = {runtime::is_aligned_operand(q, false), runtime::is_aligned_operand(k, false),
               runtime::is_aligned_operand(v, false), runtime::is_aligned_operand(out, false, true)};
  if (p.has_cache_rows && p.page == 0 && !(p.aligned[Role::k] && p.aligned[Role::v]))
    p.spare_rows = std::max<std::int64_t>(k.extent(0) - p.batch, 0);
  p.values_in_keys = p.has_wide_heads() && p.value_dim <= p.dim && p.aligned[Role::k] && v.data() == k.data() &&
                     std::ranges::equal(v.strides(), k.strides());
  return {p, &given, scale};
}

}  // namespace ops
}  // namespace tilemint
