// Where the references of the writes to a KV cache put their tokens.
#pragma once

#include <cmath>

#include "ops/append_kv/append.hpp"

namespace tilemint::ops {

/// Each sequence has some tokens already, and any pages are shuffled.
class AppendPlaces {
 public:
  AppendPlaces(const AppendProblem& problem, StreamRef stream)
      : p_(problem),
        table_on_device_(stream, std::span<const std::int32_t>(table_)),
        lengths_(stream, static_cast<std::size_t>(p_.batch)) {
    lengths_.fill(static_cast<std::int32_t>(earlier + p_.tokens));
  }

  /// Those of a cache, over all its pages and heads.
  [[nodiscard]] std::int64_t rows() const { return p_.batch * each_ * p_.kv_heads * page_; }
  [[nodiscard]] Tensor cache(const SampleRows& all, std::int64_t dim) const {
    return all.reshaped({p_.batch * each_, p_.kv_heads, page_, dim});
  }
  [[nodiscard]] Tensor lengths() const { return lengths_.view({p_.batch}); }
  [[nodiscard]] std::optional<Tensor> page_table() const {
    return p_.page > 0 ? std::optional<Tensor>(table_on_device_.view({p_.batch, each_})) : std::nullopt;
  }

  [[nodiscard]] std::int64_t slot_of(std::int64_t sequence, std::int64_t token) const {
    const std::int64_t position = earlier + token;
    return (p_.page > 0 ? table_[sequence * each_ + position / page_] : sequence) * page_ + position % page_;
  }

  /// The cache's row for one of a sequence's kv_heads * tokens.
  [[nodiscard]] std::int64_t row_of(std::int64_t sequence, std::int64_t row) const {
    const std::int64_t slot = slot_of(sequence, row % p_.tokens);
    return (slot / page_ * p_.kv_heads + row / p_.tokens) * page_ + slot % page_;
  }

  [[nodiscard]] double error_of_copy(const SampleRows& fresh, const SampleRows& cache, std::int64_t dim) const {
    if (dim == 0) return 0;
    if (!is_fp8(p_.cache) && cache.count_written() != fresh.tensor().size()) return HUGE_VAL;
    return worst_error({p_.batch, p_.kv_heads * p_.tokens, dim}, 4096, [&](const Point& at) {
      const auto [sequence, row, col] = at;
      std::array<std::byte, 2> rounded{};
      write_number(p_.cache, rounded.data(), fresh(0, (sequence * p_.kv_heads * p_.tokens + row) * dim + col));
      return cache(0, row_of(sequence, row) * dim + col) == read_number(p_.cache, rounded.data()) ? 0 : HUGE_VAL;
    });
  }

  [[nodiscard]] double bytes_moved(const SampleRows& k, const SampleRows& v) const {
    return (bytes_of(k.tensor()) + bytes_of(v.tensor())) * (p_.cache == p_.dtype ? 2 : 1.5);
  }

 private:
  static constexpr std::int64_t earlier = 5;

  AppendProblem p_;
  std::int64_t page_ = p_.page > 0 ? p_.page : earlier + p_.tokens;
  std::int64_t each_ = ceil_div(earlier + p_.tokens, page_);
  std::vector<std::int32_t> table_ = shuffled_pages(p_.batch * each_, p_.batch* each_);
  Buffer<std::int32_t> table_on_device_;
  Buffer<std::int32_t> lengths_;
};

}  // namespace tilemint::ops
