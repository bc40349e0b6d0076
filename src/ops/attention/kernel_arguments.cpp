// What the kernels of the forward and the backward pass both take.
#include <cmath>

#include "ops/attention/problem.hpp"
#include "ops/attention/sequences.hpp"

namespace tilemint::ops {

void add_dropout(ArgumentList& list, const AttentionOptions& options) {
  const Tensor seed = options.seed ? Tensor(options.seed->data(), DType::i64, {1}) : absent(1);
  const double threshold = std::min(std::round(options.dropout * 0x1p32), 0x1p32 - 1);
  list.add_all({seed, static_cast<std::uint64_t>(options.seed_value.value_or(0)), static_cast<std::int64_t>(threshold),
                options.dropout < 1 ? 1 / (1 - options.dropout) : 0});
}

void add_sequences(ArgumentList& list, const AttentionProblem& p, const AttentionOptions& options,
                   std::int64_t cache_entries) {
  list.add_all({p.batch, p.queries, p.keys, cache_entries, or_absent(options.query_offsets, 1),
                or_absent(options.key_offsets, 1), or_absent(options.key_lengths, 1),
                or_absent(options.left_padding, 1), or_absent(options.cache_rows, 1), or_absent(options.page_table, 2),
                p.before(), p.after(), std::min(p.chunk, max_length), p.top_left});
}

std::string score_options_of(const AttentionProblem& p, bool skips_tiles) {
  std::string members;
  for (const auto& [name, is_set] : {std::pair("capped", p.soft_cap() > 0),
                                     {"alibi", p.alibi},
                                     {"has_mask", p.mask != Addend::none},
                                     {"has_block_mask", p.mask_block > 0},
                                     {"skips_tiles", skips_tiles},
                                     {"mask_of_keys", p.has_mask_of_keys()},
                                     {"drops", p.drops}}) {
    if (is_set) members += fmt::format("{}.{}=true", members.empty() ? "" : ", ", name);
  }
  return members;
}

std::string_view mask_type_of(const AttentionProblem& p) {
  return p.mask == Addend::none ? "bool" : device_name_of(dtype_of(p.mask));
}

Tensor mask_of(const AttentionProblem& p, const AttentionOptions& options) {
  return options.mask ? broadcast_to(*options.mask, {p.batch, p.heads, p.queries, p.keys}) : absent(4);
}

Tensor block_mask_of(const AttentionProblem& p, const AttentionOptions& options) {
  if (!options.block_mask) return absent(4);
  return broadcast_to(*options.block_mask,
                      {p.batch, p.heads, ceil_div(p.queries, p.mask_block), ceil_div(p.keys, p.mask_block)});
}

}  // namespace tilemint::ops
