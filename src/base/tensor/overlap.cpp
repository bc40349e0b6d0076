#include "base/tensor/overlap.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/integers.hpp"

namespace tilemint {
namespace {

/// Asks whether some sum of step * x, with each x in its own range, equals a target.
class Equation {
 public:
  explicit Equation(std::int64_t target) : target_(target) {}

  void add(std::int64_t step, std::int64_t low, std::int64_t high) {
    target_ -= step * (step < 0 ? high : low);
    if (step == 0 || low == high) return;
    step = std::abs(step);
    auto* const place =
        std::find_if(terms_.data(), terms_.data() + count_, [&](const Term& term) { return term.step <= step; });
    if (place == terms_.data() + count_ || place->step != step) {
      std::move_backward(place, terms_.data() + count_, terms_.data() + count_ + 1);
      *place = {step, 0};
      ++count_;
    }
    place->most += high - low;
  }

  bool has_solution() { return search(0, target_); }

 private:
  struct Term {
    std::int64_t step;
    std::int64_t most;
  };

  bool search(int index, std::int64_t target) {
    if (index == count_) return target == 0;
    const Term& term = terms_[index];
    std::int64_t reach = 0;  // of the smaller steps together
    std::int64_t divisor = term.step;
    for (int i = index + 1; i < count_; ++i) {
      reach += terms_[i].step * terms_[i].most;
      divisor = std::gcd(divisor, terms_[i].step);
    }
    if (target < 0 || target % divisor != 0) return false;
    const std::int64_t least = target > reach ? ceil_div(target - reach, term.step) : 0;
    for (std::int64_t x = std::min(term.most, target / term.step); x >= least; --x) {
      if (--patience_ < 0 || search(index + 1, target - x * term.step)) return true;
    }
    return false;
  }

  std::array<Term, 2 * Tensor::max_rank + 2> terms_{};  // by falling step
  int count_ = 0;
  std::int64_t target_;
  int patience_ = 1 << 20;
};

std::int64_t element_bytes(const Tensor& tensor) { return static_cast<std::int64_t>(size_of(tensor.dtype())); }

}  // namespace

ByteRange byte_range(const Tensor& tensor) {
  const std::int64_t bytes = element_bytes(tensor);
  ByteRange range{0, bytes};
  for (std::size_t d = 0; d < tensor.extents().size(); ++d) {
    const std::int64_t reach = (tensor.extents()[d] - 1) * tensor.strides()[d] * bytes;
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

bool overlap(const Tensor& first, const Tensor& second) {
  if (first.size() == 0 || second.size() == 0) return false;
  const ByteRange one = byte_range(first);
  const ByteRange other = byte_range(second);
  const std::int64_t distance =
      reinterpret_cast<std::intptr_t>(second.data()) - reinterpret_cast<std::intptr_t>(first.data());
  if (one.end <= distance + other.begin || distance + other.end <= one.begin) return false;

  const std::int64_t unit = std::gcd(std::gcd(element_bytes(first), element_bytes(second)), distance);
  Equation equation(distance / unit);
  for (const auto& [tensor, sign] : {std::pair{&first, 1}, std::pair{&second, -1}}) {
    const std::int64_t units = element_bytes(*tensor) / unit;
    equation.add(sign, 0, units - 1);
    for (int d = 0; d < tensor->rank(); ++d) equation.add(sign * units * tensor->stride(d), 0, tensor->extent(d) - 1);
  }
  return equation.has_solution();
}

bool overlaps_itself(const Tensor& tensor) {
  if (tensor.size() == 0) return false;
  std::int64_t reach = 0;  // of the dimensions after `first`
  for (int first = tensor.rank() - 1; first >= 0; --first) {
    const std::int64_t most = tensor.extent(first) - 1;
    if (most > 0 && std::abs(tensor.stride(first)) <= reach) {
      Equation equation(0);  // in the difference of two coordinates, which first differ in dimension `first`
      equation.add(tensor.stride(first), 1, most);
      for (int d = first + 1; d < tensor.rank(); ++d)
        equation.add(tensor.stride(d), 1 - tensor.extent(d), tensor.extent(d) - 1);
      if (equation.has_solution()) return true;
    }
    reach += most * std::abs(tensor.stride(first));
  }
  return false;
}

}  // namespace tilemint
