#include "ops/attention/call.hpp"

#include <cmath>

#include "base/access.hpp"
#include "ops/attention/tensors.hpp"
#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace {

using Operand = AttentionProblem::Operand;
constexpr std::string_view attention_call = "attention";

}  // namespace

AttentionCall::AttentionCall(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                             const AttentionOptions& options)
    : operands_{&q, &k, &v, &out}, options_(options) {
  problem_.causal = options.causal;
  problem_.window = options.window;
  check_f32(attention_call, "soft_cap", options.soft_cap);
  problem_.set_soft_cap(static_cast<float>(options.soft_cap));
  read_queries();
  read_keys();
  check_attention(problem_);
  read_scoring();
  for (const Operand operand : {Operand::q, Operand::k, Operand::v, Operand::o})
    problem_.aligned[operand] = runtime::is_aligned_operand(*operands_[operand], false, operand == Operand::o);
}

void AttentionCall::read_queries() {
  const Tensor& q = *operands_[Operand::q];
  const Tensor& out = *operands_[Operand::o];
  const bool ragged = problem_.ragged_queries = options_.query_offsets.has_value();
  check_rank(attention_call, {"q", q}, ragged ? 3 : 4,
             ragged ? "[tokens, heads, dim], since there are query_offsets" : "[batch, heads, queries, dim]");
  check_extents(attention_call, {"out", out}, {"q", q});
  if (options_.lse) {
    check_extents(attention_call, {"lse", options_.lse}, {"q", q}, 0, 1);
    check_type(attention_call, {"lse", options_.lse}, DType::f32);
  }
  problem_.batch = ragged ? count_sequences(attention_call, {"query_offsets", options_.query_offsets}) : q.extent(0);
  problem_.heads = q.extent(1);
  problem_.queries = q.extent(ragged ? 0 : 2);
  problem_.dim = q.extent(-1);
  problem_.dtype = q.dtype();
  problem_.out = out.dtype();
}

void AttentionCall::read_keys() {
  const Tensor& q = *operands_[Operand::q];
  const Tensor& k = *operands_[Operand::k];
  const Tensor& v = *operands_[Operand::v];
  const bool ragged = problem_.ragged_keys = options_.key_offsets.has_value();
  const bool paged = options_.page_table.has_value();
  if (paged && ragged) refuse("attention: there is a page_table, so there cannot be key_offsets; give key_lengths");
  if (paged && !options_.key_lengths) refuse("attention: there is a page_table, but there are no key_lengths");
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
      ragged ? count_sequences(attention_call, {"key_offsets", options_.key_offsets}) : k.extent(0);
  if (!paged && sequences != problem_.batch) {
    refuse("attention: q, {}, holds {} sequences, but k, {}, holds {}", q.shape_text(), problem_.batch, k.shape_text(),
           sequences);
  }
  check_per_sequence(attention_call, {"key_lengths", options_.key_lengths}, 1, problem_.batch);
  check_per_sequence(attention_call, {"page_table", options_.page_table}, 2, problem_.batch);
  problem_.has_lengths = options_.key_lengths.has_value();
  problem_.kv_heads = k.extent(1);
  problem_.keys = k.extent(ragged ? 0 : 2);
  if (!paged) return;
  if (k.extent(2) == 0) refuse("attention: k is {}, so its pages hold no tokens", k.shape_text());
  problem_.pages = k.extent(0);
  problem_.page = k.extent(2);
  problem_.keys = std::min(options_.page_table->extent(1), max_length + 1) * std::min(problem_.page, max_length);
}

void AttentionCall::read_scoring() {
  if (options_.scale) check_f32(attention_call, "the scale", *options_.scale);
  scale_ = static_cast<float>(options_.scale.value_or(1 / std::sqrt(static_cast<double>(problem_.dim))));
  if (!std::isfinite(scale_)) refuse("attention: the scale is {}, but must be finite", scale_);
  const UserCode* code = options_.scoring ? &state_of(*options_.scoring) : nullptr;
  // The plain kernel leaves the scale to the softmax, which needs a positive one, and room to multiply it by log2(e).
  if (code == nullptr && problem_.soft_cap() == 0 && (scale_ < 0x1p-100F || scale_ > 0x1p100F))
    code = &state_of(Scoring("score"));
  problem_.scoring = scoring_shape(code, options_.extras);
  if (problem_.is_empty() || problem_.keys == 0) return;
  for (std::size_t i = 0; i < options_.extras.size(); ++i) {
    const auto* const* tensor = std::get_if<const Tensor*>(&options_.extras[i].value);
    if (tensor != nullptr && (*tensor)->size() == 0) {
      refuse("attention: the extra {} is {}, which has no elements", problem_.scoring.code->extra_names[i],
             (*tensor)->shape_text());
    }
  }
}

Tensor AttentionCall::view(Operand operand) const { return by_head(*operands_[operand]); }

Tensor AttentionCall::lse_view() const {
  return options_.lse ? by_head(unsqueezed(*options_.lse, options_.lse->rank())) : absent(4);
}

void AttentionCall::check_memory(StreamRef stream) const {
  constexpr std::size_t first_extra = 9;
  std::array<Named, first_extra + max_extras> tensors{{{"out", *operands_[Operand::o]},
                                                       {"lse", options_.lse},
                                                       {"q", *operands_[Operand::q]},
                                                       {"k", *operands_[Operand::k]},
                                                       {"v", *operands_[Operand::v]},
                                                       {"query_offsets", options_.query_offsets},
                                                       {"key_offsets", options_.key_offsets},
                                                       {"key_lengths", options_.key_lengths},
                                                       {"page_table", options_.page_table}}};
  for (std::size_t i = 0; i < options_.extras.size(); ++i) {
    if (const auto* const* tensor = std::get_if<const Tensor*>(&options_.extras[i].value))
      tensors[first_extra + i] = {problem_.scoring.code->extra_names[i], **tensor};
  }
  ops::check_memory(attention_call, stream, tensors, 2);
  check_scratch(attention_call, options_.scratch, tensors);
}

}  // namespace tilemint::ops
