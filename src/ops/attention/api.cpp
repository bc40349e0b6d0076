// The entry points of attention, and the checks of their arguments.
#include <cmath>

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

void describe_queries(const AttentionArguments& given, AttentionProblem& p) {
  const auto& [q, k, v, out, options] = given;
  const bool ragged = p.ragged_queries = options.query_offsets.has_value();
  check_rank(attention_call, {"q", q}, ragged ? 3 : 4,
             ragged ? "[tokens, heads, dim], since there are query_offsets" : "[batch, heads, queries, dim]");
  check_extents(attention_call, {"out", out}, {"q", q});
  if (options.lse) {
    check_extents(attention_call, {"lse", options.lse}, {"q", q}, 0, 1);
    check_type(attention_call, {"lse", options.lse}, DType::f32);
  }
  p.batch = ragged ? count_sequences(attention_call, {"query_offsets", options.query_offsets}) : q.extent(0);
  p.heads = q.extent(1);
  p.queries = q.extent(ragged ? 0 : 2);
  p.dim = q.extent(-1);
  p.dtype = q.dtype();
  p.out = out.dtype();
}

void describe_keys(const AttentionArguments& given, AttentionProblem& p) {
  const auto& [q, k, v, out, options] = given;
  const bool ragged = p.ragged_keys = options.key_offsets.has_value();
  const bool paged = options.page_table.has_value();
  if (paged && ragged) refuse("attention: there is a page_table, so there cannot be key_offsets; give key_lengths");
  if (paged && !options.key_lengths) refuse("attention: there is a page_table, but there are no key_lengths");
  check_rank(attention_call, {"k", k}, ragged ? 3 : 4,
             ragged  ? "[tokens, kv_heads, dim], since there are key_offsets"
             : paged ? "[pages, kv_heads, page, dim]"
                     : "[batch, kv_heads, keys, dim]");
  check_extents(attention_call, {"v", v}, {"k", k});
  if (k.dtype() != q.dtype() || v.dtype() != q.dtype()) {
    refuse("attention: q, k and v are {}, {} and {}; the types must match", name_of(q.dtype()), name_of(k.dtype()),
           name_of(v.dtype()));
  }
  if (k.extent(-1) != q.extent(-1))
    refuse("attention: q is {} but k is {}; the head sizes must match", q.shape_text(), k.shape_text());
  const std::int64_t sequences =
      ragged ? count_sequences(attention_call, {"key_offsets", options.key_offsets}) : k.extent(0);
  if (!paged && sequences != p.batch) {
    refuse("attention: q, {}, holds {} sequences, but k, {}, holds {}", q.shape_text(), p.batch, k.shape_text(),
           sequences);
  }
  check_per_sequence(attention_call, {"key_lengths", options.key_lengths}, 1, p.batch);
  check_per_sequence(attention_call, {"page_table", options.page_table}, 2, p.batch);
  p.has_lengths = options.key_lengths.has_value();
  p.kv_heads = k.extent(1);
  p.keys = k.extent(ragged ? 0 : 2);
  if (!paged) return;
  if (k.extent(2) == 0) refuse("attention: k is {}, so its pages hold no tokens", k.shape_text());
  p.pages = k.extent(0);
  p.page = k.extent(2);
  p.keys = std::min(options.page_table->extent(1), max_length + 1) * std::min(p.page, max_length);
}

/// Gives the scale.
float describe_scoring(const AttentionOptions& options, AttentionProblem& p) {
  if (options.scale) check_f32(attention_call, "the scale", *options.scale);
  const auto scale = static_cast<float>(options.scale.value_or(1 / std::sqrt(static_cast<double>(p.dim))));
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
  const auto& [q, k, v, out, options] = given;
  AttentionProblem p;
  p.causal = options.causal;
  p.window = options.window;
  check_f32(attention_call, "soft_cap", options.soft_cap);
  p.set_soft_cap(static_cast<float>(options.soft_cap));
  describe_queries(given, p);
  describe_keys(given, p);
  p.check();
  const float scale = describe_scoring(options, p);
  p.aligned = {runtime::is_aligned_operand(q, false), runtime::is_aligned_operand(k, false),
               runtime::is_aligned_operand(v, false), runtime::is_aligned_operand(out, false, true)};
  return {p, &given, scale};
}

}  // namespace ops
}  // namespace tilemint
