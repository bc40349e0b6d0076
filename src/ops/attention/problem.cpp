#include "ops/attention/problem.hpp"
#include "base/text.hpp"
#include "ops/attention/sequences.hpp"

namespace tilemint::ops {
namespace {

constexpr std::string_view operand_letters = "qkvo";

void paging_fields(Fields& line, AttentionProblem& p) {
  const bool is_paged = p.page > 0 || !line.peek("page").empty() || !line.peek("pages").empty();
  bool has_lengths = p.has_lengths && !is_paged;
  line.optional("key_lengths", has_lengths, false);
  p.has_lengths = has_lengths || is_paged;
  is_paged ? line.required("page", p.page) : line.optional("page", p.page, 0);
  if (is_paged && line.is_reading()) {
    if (p.page == 0) refuse("a page has 0 tokens, but must have at least 1");
    if (std::max(p.keys, p.page) > max_length)
      refuse("a sequence of {} keys in pages of {} is too large", p.keys, p.page);
    if (p.ragged_keys) refuse("keys in pages cannot also be ragged; ragged=q is for the queries alone");
    p.keys = round_up(p.keys, p.page);
  }
  line.optional("pages", p.pages, is_paged ? std::min(p.batch, max_length) * (p.keys / p.page) : 0);
}

/// The usual ones are those whose dense rows are no multiple of 16 bytes.
void alignment_field(Fields& line, AttentionProblem& p) {
  std::string letters;
  std::string usual;
  for (std::size_t i = 0; i < p.aligned.size(); ++i) {
    const std::size_t size = size_of(i == Role::q ? p.dtype : i == Role::o ? p.out : p.cache);
    const auto dim =
        static_cast<std::size_t>(i == Role::o || (i == Role::v && !p.values_in_keys) ? p.value_dim : p.dim);
    letters.append(p.aligned[i] ? 0 : 1, operand_letters[i]);
    usual.append(dim * size % 16 == 0 ? 0 : 1, operand_letters[i]);
  }
  if (letters.empty()) letters = "none";
  line.optional("unaligned", letters, usual.empty() ? "none" : usual);
  letters = lower_case(letters);
  if (letters == "none") return;
  if (letters.find_first_not_of(operand_letters) != std::string::npos)
    refuse("unaligned is '{}', but it must be none, or some of the letters q, k, v and o", letters);
  for (const char letter : letters) p.aligned.at(operand_letters.find(letter)) = false;
}

void mask_fields(Fields& line, AttentionProblem& p) {
  constexpr std::string_view dimensions = "bhq";
  line.choice("attn_mask", p.mask, {"none", "bool", "bf16", "f16", "f32"});
  std::string letters;
  for (std::size_t i = 0; i < dimensions.size(); ++i) letters.append(p.mask_varies[i] ? 1 : 0, dimensions[i]);
  line.optional("mask_varies", letters, "");
  letters = lower_case(letters);
  if (letters.find_first_not_of(dimensions) != std::string::npos || (p.mask == Addend::none && !letters.empty()))
    refuse("mask_varies is '{}', but it must be some of the letters b, h and q, beside an attn_mask", letters);
  for (const char letter : letters) p.mask_varies.at(dimensions.find(letter)) = true;
  line.optional("mask_block", p.mask_block, 0);
}

bool has_word(std::string_view text, std::string_view word) {
  for (std::size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !is_word_character(text[at - 1])) && (end == text.size() || !is_word_character(text[end])))
      return true;
  }
  return false;
}

}  // namespace

Addend addend_of(const Named& tensor) {
  if (tensor.tensor == nullptr) return Addend::none;
  for (const Addend addend : {Addend::boolean, Addend::bf16, Addend::f16, Addend::f32}) {
    if (dtype_of(addend) == tensor.tensor->dtype()) return addend;
  }
  refuse("attention: {} is {}, but must be {}bf16, f16 or f32", tensor.name, name_of(tensor.tensor->dtype()),
         tensor.name == "mask" ? "bool, " : "");
}

DType dtype_of(Addend addend) {
  return std::array{DType::f32, DType::boolean, DType::bf16, DType::f16, DType::f32}.at(
      static_cast<std::size_t>(addend));
}

bool AttentionProblem::mask_uses(std::string_view name) const {
  // Only a macro can bring a name in, and any header may define one.
  const std::string& definitions = scoring.code->options.definitions;
  return has_word(scoring.expression(1), name) || definitions.find('#') != std::string::npos;
}

std::int64_t AttentionProblem::widened_bytes() const {
  const std::int64_t mean_queries = queries / (ragged_queries ? std::max<std::int64_t>(batch, 1) : 1);
  const bool is_prefill = mean_queries >= 256 && mean_queries * group() >= 2048;
  const bool reads_all = page == 0 && !has_lengths && !has_cache_rows;
  if (!is_fp8(dtype) || !is_prefill || !reads_all || has_wide_heads() || has_masks() || batch_invariant) return 0;
  const double bytes =
      2.0 * static_cast<double>(key_entries() * kv_heads) * static_cast<double>(keys * round_up(value_dim, 8));
  return bytes <= 56 << 20 ? static_cast<std::int64_t>(bytes) : 0;
}

kernels::KvLayout AttentionProblem::layout() const {
  using enum kernels::KvLayout;
  if (page > 0) return page >= 16 && std::has_single_bit(static_cast<std::uint64_t>(page)) ? paged : gathered;
  // The steps under a mask are aligned, so they may start before a window.
  return is_uniform() && (!has_masks() || (before() >= keys && chunk == 0)) && !batch_invariant ? dense : varlen;
}

void AttentionProblem::fields(Fields& line) {
  line.shown("batch", batch, 1);
  line.required("heads", heads);
  line.shown("kv_heads", kv_heads, heads);
  line.required("q", queries);
  line.shown("kv", keys, queries);
  line.required("dim", dim);
  line.optional("causal", causal, false);
  line.required("dtype", dtype);
  line.optional("out", out, is_fp8(dtype) ? DType::bf16 : dtype);
  line.optional("window", window, 0);
  float cap = soft_cap();
  line.optional("soft_cap", cap, 0);
  set_soft_cap(cap);
  int ragged = (ragged_queries ? 1 : 0) + (ragged_keys ? 2 : 0);
  line.choice("ragged", ragged, {"none", "q", "kv", "both"});
  ragged_queries = ragged % 2 == 1;
  ragged_keys = ragged >= 2;
  paging_fields(line, *this);
  line.optional("v_dim", value_dim, dim);
  line.optional("v_in_k", values_in_keys, false);
  line.optional("kv_dtype", cache, dtype);
  alignment_field(line, *this);
  line.optional("window_left", window_left, 0);
  line.optional("window_right", window_right, 0);
  line.optional("chunk", chunk, 0);
  line.optional("top_left", top_left, false);
  line.optional("cache_rows", has_cache_rows, false);
  line.optional("spare_rows", spare_rows, 0);
  line.optional("left_padding", has_left_padding, false);
  line.choice("sinks", sinks, {"none", "", "bf16", "f16", "f32"});
  line.optional("alibi", alibi, false);
  mask_fields(line, *this);
  line.optional("batch_invariant", batch_invariant, false);
  line.optional("dropout", drops, false);
  scoring.code_fields(line, {"score", "mask"}, [](const UserCode& code) -> const UserCode& {
    return state_of(Scoring(code.expressions[0], code.expressions[1], code.extra_names, code.options));
  });
  scoring.extras_field(line, scoring_rules);
}

AttentionProblem AttentionProblem::for_tuning() const {
  AttentionProblem few = *this;
  few.spare_rows = 0;
  if (page > 0) few.pages = std::clamp<std::int64_t>(batch * (keys / page), 1, std::max<std::int64_t>(pages, 1));
  return few;
}

void AttentionProblem::check() const {
  Refusals wrong("attention");
  const auto is_half = [](DType type) { return type == DType::bf16 || type == DType::f16; };
  wrong.unless(is_half(dtype) || is_fp8(dtype), "the inputs are {}, but must be bf16, f16, e4m3 or e5m2",
               name_of(dtype));
  wrong.unless(cache == dtype || (is_half(dtype) && is_fp8(cache)),
               "q is {} and k is {}; the types must match, or k be fp8 beside 16 bits", name_of(dtype), name_of(cache));
  if (is_fp8(dtype)) {
    wrong.unless(is_half(out) || out == DType::f32, "the output is {}, but must be bf16, f16 or f32", name_of(out));
  } else {
    wrong.unless(out == dtype || out == DType::f32, "the output is {}, but must be {} like the inputs, or f32",
                 name_of(out), name_of(dtype));
  }
  wrong.unless(dim >= 1 && dim <= 576, "the head size is {}, but must be from 1 to 576", dim);
  wrong.unless((value_dim >= 1 && value_dim <= 512) || (value_dim == dim && (dim < 1 || dim > 576)),
               "the head size of v is {}, but must be from 1 to 512", value_dim);
  wrong.unless(!values_in_keys || (has_wide_heads() && value_dim <= dim && aligned[Role::k] && aligned[Role::v]),
               "v_in_k is for aligned heads of over 256, with v no wider than k");
  wrong.unless(heads == 0 || (kv_heads > 0 && heads % kv_heads == 0),
               "there are {} query heads, which is not a multiple of the {} KV heads (heads are the second dimension; "
               "pass other layouts transposed)",
               heads, kv_heads);
  for (const auto& [name, size] : {std::pair("the window", window), std::pair("window_left", window_left),
                                   std::pair("window_right", window_right), std::pair("the chunk", chunk)})
    wrong.unless(size >= 0, "{} is {}, but must be a number of keys, or 0 for none", name, size);
  wrong.unless(mask_block >= 0 && mask_block % 16 == 0 && mask_block <= max_length,
               "mask_block is {}, but must be a multiple of 16, up to {}", mask_block, max_length);
  wrong.unless(soft_cap() == 0 || (soft_cap() >= 1e-6F && soft_cap() <= 1e12F),
               "the soft cap is {}, but must be from 1e-6 to 1e12, or 0 for none", soft_cap());
  wrong.unless(!drops || (!is_fp8(cache) && !has_wide_heads() && scoring.count() <= 4),
               "dropout takes no fp8, no heads of over 256, and at most 4 extras");
  wrong.unless(sinks != Addend::boolean, "sinks is bool, but must be bf16, f16 or f32");
  wrong.unless(spare_rows == 0 || (has_cache_rows && page == 0), "spare_rows is for cache_rows without pages");
  wrong.unless(!has_cache_rows || !ragged_keys, "there are key_offsets, so there cannot be cache_rows");
  wrong.check([&] {
    if (std::max({batch, queries, keys, page, pages, spare_rows}) > max_length ||
        (top_left && has_left_padding && queries + keys > max_length)) {
      refuse("a batch of {} with {} queries, {} keys and {} pages of {} is too large; each is at most {}", batch,
             queries, keys, pages, page, max_length);
    }
    check_rows("attention", batch, heads, 1);
    check_rows("attention", query_entries(), heads, queries);
    const auto key_lines = static_cast<double>(key_entries()) * static_cast<double>(page > 0 ? page : keys);
    if (key_lines * static_cast<double>(kv_heads) > 0x1p50)
      refuse("{} keys in each of {} heads are larger than any memory", key_lines, kv_heads);
  });
  wrong.raise();
}

}  // namespace tilemint::ops
