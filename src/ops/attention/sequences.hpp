// Checks and views that attention, merge_attention and append_kv share. `call` and `name` are for messages.
#pragma once

#include "dispatch/operation.hpp"

namespace tilemint::ops {

/// Kernels add lengths and windows as 32-bit integers.
inline constexpr std::int64_t max_length = (std::int64_t{1} << 30) - 4096;

/// Refuses more rows than kernels can number.
void check_rows(std::string_view call, std::int64_t batch, std::int64_t heads, std::int64_t tokens);

/// The number of sequences that these offsets bound.
std::int64_t count_sequences(std::string_view call, const Named& offsets);
/// Unless it is left out, it must be i32, with one entry (rank 1) or one row (rank 2) for each sequence.
/// A negative batch allows any number.
void check_per_sequence(std::string_view call, const Named& tensor, int rank, std::int64_t batch);

/// The extents of `tensor` must be those of `model`, with `last` for the last.
void check_all_but_last(std::string_view call, const Named& tensor, const Named& model, std::int64_t last);
/// Unless it is left out, it must be f32, and broadcast to [batch, heads].
void check_per_head(std::string_view call, const Named& tensor, std::int64_t batch, std::int64_t heads);
/// Of an fp8 tensor: a number in the range of f32 that is not negative.
void check_scale(std::string_view call, std::string_view name, double value);

/// As [batch, heads, tokens, dim]: a ragged tensor, [tokens, heads, dim], gets a batch of 1.
Tensor by_head(const Tensor& tensor);

/// For a reference: `count` entries of a page table. They repeat if there are too few pages.
std::vector<std::int32_t> shuffled_pages(std::int64_t count, std::int64_t pages);

}  // namespace tilemint::ops
