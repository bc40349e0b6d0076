#pragma once

#include <cmath>

#include "ops/sort/sort.hpp"

namespace tilemint::ops {

class Sort::Reference : public SampleCall {
 public:
  Reference(const SortProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
    offsets_.assign([&](std::int64_t j) { return static_cast<double>(bound(j)); }, p_.segments + 1);
  }

  void with_arguments(const auto& f) const {
    const auto view = [&](const SampleRows& rows) { return p_.has_offsets() ? rows.row() : rows.tensor(); };
    const SortOptions options{p_.descending, p_.has_offsets() ? std::optional(offsets_.row()) : std::nullopt};
    if (p_.carry == Carry::nothing) return f(SortKeysArguments{view(keys_), view(keys_out_), options});
    if (p_.carry == Carry::positions) return f(SortArguments{view(keys_), view(keys_out_), view(values_out_), options});
    f(SortPairsArguments{view(keys_), view(values_), view(keys_out_), view(values_out_), options});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    const std::int64_t count = p_.has_offsets() ? std::max<std::int64_t>(p_.segments, 1) : p_.rows;
    return worst_of_rows(count, p_.has_offsets() ? p_.cols / count + 1 : p_.cols, [&](std::int64_t segment) {
      const std::int64_t row = p_.has_offsets() ? 0 : segment;
      const std::int64_t begin = p_.has_offsets() ? bound(segment) : 0;
      std::vector<std::pair<double, std::int64_t>> wanted;
      for (std::int64_t i = begin; i < (p_.has_offsets() ? bound(segment + 1) : p_.cols); ++i)
        wanted.emplace_back(p_.descending ? -keys_(row, i) : keys_(row, i), i);
      std::ranges::sort(wanted);
      for (std::int64_t i = begin; const auto& [key, from] : wanted) {
        if (keys_out_(row, i) != keys_(row, from)) return HUGE_VAL;
        if (p_.carry == Carry::positions && values_out_(row, i) != static_cast<double>(from - begin)) return HUGE_VAL;
        if (p_.carry == Carry::values && values_out_(row, i) != values_(row, from)) return HUGE_VAL;
        ++i;
      }
      return 0.0;
    });
  }

 private:
  [[nodiscard]] std::int64_t bound(std::int64_t segment) const { return even_offset(p_.cols, p_.segments, segment); }

  SortProblem p_;
  const SampleRows& keys_ = input(p_.dtype, p_.rows, p_.cols);
  const SampleRows& values_ = input(p_.payload, p_.carry == Carry::values ? p_.rows : 0, p_.cols);
  SampleRows& offsets_ = input(p_.offsets, 1, p_.segments + 1);
  const SampleRows& keys_out_ = output(p_.dtype, p_.rows, p_.cols);
  const SampleRows& values_out_ = output(p_.payload, p_.carry == Carry::nothing ? 0 : p_.rows, p_.cols);
};

}  // namespace tilemint::ops
