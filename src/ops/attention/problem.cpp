#include "ops/attention/problem.hpp"
#include "base/text.hpp"
#include "ops/attention/sequences.hpp"

namespace tilemint::ops {
namespace {

constexpr std::string_view operand_letters = "qkvo";

void check_page(std::int64_t page) {
  if (page < 16 || !std::has_single_bit(static_cast<std::uint64_t>(page)))
    refuse("attention: a page has {} tokens, but must have a power of two, from 16", page);
}

void paging_fields(Fields& line, AttentionProblem& p) {
  const bool is_paged = p.page > 0 || !line.peek("page").empty() || !line.peek("pages").empty();
  bool has_lengths = p.has_lengths && !is_paged;
  line.optional("key_lengths", has_lengths, false);
  p.has_lengths = has_lengths || is_paged;
  is_paged ? line.required("page", p.page) : line.optional("page", p.page, 0);
  if (is_paged && line.is_reading()) {
    p.check();
    check_page(p.page);
    if (p.ragged_keys) refuse("keys in pages cannot also be ragged; ragged=q is for the queries alone");
    p.keys = round_up(p.keys, p.page);
  }
  line.optional("pages", p.pages, is_paged ? p.batch * (p.keys / p.page) : 0);
}

void alignment_field(Fields& line, AttentionProblem& p) {
  std::string letters;
  for (std::size_t i = 0; i < p.aligned.size(); ++i) letters.append(p.aligned[i] ? 0 : 1, operand_letters[i]);
  line.optional("unaligned", letters, "");
  letters = lower_case(letters);
  if (letters == "none") return;
  if (letters.find_first_not_of(operand_letters) != std::string::npos)
    refuse("unaligned is '{}', but it must be none, or some of the letters q, k, v and o", letters);
  for (const char letter : letters) p.aligned.at(operand_letters.find(letter)) = false;
}

}  // namespace

void AttentionProblem::fields(Fields& line) {
  line.shown("batch", batch, 1);
  line.required("heads", heads);
  line.shown("kv_heads", kv_heads, heads);
  line.required("q", queries);
  line.shown("kv", keys, queries);
  line.required("dim", dim);
  line.optional("causal", causal, false);
  line.required("dtype", dtype);
  line.optional("out", out, dtype);
  line.optional("window", window, 0);
  float cap = soft_cap();
  line.optional("soft_cap", cap, 0);
  set_soft_cap(cap);
  int ragged = (ragged_queries ? 1 : 0) + (ragged_keys ? 2 : 0);
  line.choice("ragged", ragged, {"none", "q", "kv", "both"});
  ragged_queries = ragged % 2 == 1;
  ragged_keys = ragged >= 2;
  paging_fields(line, *this);
  alignment_field(line, *this);
  scoring.code_fields(line, {"score", "mask"}, [](const UserCode& code) -> const UserCode& {
    return state_of(Scoring(code.expressions[0], code.expressions[1], code.extra_names, code.options));
  });
  scoring.extras_field(line, scoring_rules);
}

AttentionProblem AttentionProblem::for_tuning() const {
  AttentionProblem few = *this;
  if (page > 0) few.pages = std::clamp<std::int64_t>(batch * (keys / page), 1, std::max<std::int64_t>(pages, 1));
  return few;
}

void AttentionProblem::check() const {
  if (dtype != DType::bf16 && dtype != DType::f16)
    refuse("attention: the inputs are {}, but must be bf16 or f16", name_of(dtype));
  if (out != dtype && out != DType::f32)
    refuse("attention: the output is {}, but must be {} like the inputs, or f32", name_of(out), name_of(dtype));
  if (dim < 8 || dim > 256 || dim % 8 != 0)
    refuse("attention: the head size is {}, but must be a multiple of 8, from 8 to 256", dim);
  if (heads > 0 && (kv_heads == 0 || heads % kv_heads != 0))
    refuse("attention: there are {} query heads, which is not a multiple of the {} KV heads", heads, kv_heads);
  if (window < 0) refuse("attention: the window is {}, but must be a number of keys, or 0 for none", window);
  if (soft_cap() != 0 && !(soft_cap() >= 1e-6F && soft_cap() <= 1e12F))
    refuse("attention: the soft cap is {}, but must be from 1e-6 to 1e12, or 0 for none", soft_cap());
  if (page != 0) check_page(page);
  if (std::max({batch, queries, keys, page, pages}) > max_length) {
    refuse("attention: a batch of {} with {} queries, {} keys and {} pages of {} is too large; each is at most {}",
           batch, queries, keys, pages, page, max_length);
  }
  check_rows("attention", batch, heads, 1);
  check_rows("attention", query_entries(), heads, queries);
  const auto key_lines = static_cast<double>(key_entries()) * static_cast<double>(page > 0 ? page : keys);
  if (key_lines * static_cast<double>(kv_heads) > 0x1p50)
    refuse("attention: {} keys in each of {} heads are larger than any memory", key_lines, kv_heads);
}

}  // namespace tilemint::ops
