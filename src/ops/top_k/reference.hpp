#pragma once

#include <cmath>
#include <numeric>

#include "ops/top_k/top_k.hpp"

namespace tilemint::ops {

class TopK::Reference : public SampleCall {
 public:
  Reference(const TopKProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {}

  void with_arguments(const auto& f) const {
    f(TopKArguments{x_.tensor(), values_.tensor(), indices_.tensor(), {p_.largest, p_.sorted}});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    return worst_of_rows(p_.rows, p_.cols, [&](std::int64_t row) {
      std::vector<std::int64_t> wanted(static_cast<std::size_t>(p_.cols));
      std::iota(wanted.begin(), wanted.end(), 0);
      std::ranges::partial_sort(wanted, wanted.begin() + p_.k, {},
                                [&](std::int64_t i) { return std::pair(p_.largest ? -x_(row, i) : x_(row, i), i); });
      wanted.resize(static_cast<std::size_t>(p_.k));
      std::vector<double> got = indices_.values(row);
      for (std::int64_t i = 0; i < p_.k; ++i) {
        if (got[i] < 0 || got[i] >= static_cast<double>(p_.cols) ||
            values_(row, i) != x_(row, static_cast<std::int64_t>(got[i])))
          return HUGE_VAL;
      }
      if (!p_.sorted) {
        std::ranges::sort(wanted);
        std::ranges::sort(got);
      }
      return std::ranges::equal(wanted, got) ? 0 : HUGE_VAL;
    });
  }

 private:
  TopKProblem p_;
  const SampleRows& x_ = input(p_.dtype, p_.rows, p_.cols, p_.aligned);
  const SampleRows& values_ = output(p_.dtype, p_.rows, p_.k);
  const SampleRows& indices_ = output(p_.index, p_.rows, p_.k);
};

}  // namespace tilemint::ops
