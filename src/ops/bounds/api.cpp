// lower_bound and upper_bound: binary searches.
#include <bit>
#include <cmath>

#include "dispatch/operation.hpp"
#include "ops/bounds/arguments.hpp"

namespace tilemint {
namespace ops {
namespace {

struct BoundsProblem {
  std::int64_t cols = 0;
  std::int64_t values = 0;
  DType dtype{};
  DType out{};
  bool upper = false;
  std::array<std::uint8_t, 5> padding{};

  [[nodiscard]] std::string_view name() const { return upper ? "upper_bound" : "lower_bound"; }
  [[nodiscard]] bool is_empty() const { return values == 0; }

  void fields(Fields& line) {
    line.required("cols", cols);
    line.required("values", values);
    line.required("dtype", dtype);
    line.optional("out", out, DType::i64);
  }

  void check() const {
    check_number_type(name(), "sorted", dtype);
    check_index_type(name(), "out", out, cols);
    check_size(name(), 1, std::max(cols, values));
  }

  [[nodiscard]] std::int64_t span() const { return next_power_of_two(cols); }
  [[nodiscard]] std::int64_t key_bytes() const { return size_of(dtype) == 8 ? 8 : 4; }
};

struct BoundsPlan {
  int depth = 0;         ///< The levels of the search tree that a block keeps in shared memory.
  int fence_shift = 63;  ///< Of the distance between the fence keys, which are gathered into scratch.

  [[nodiscard]] std::string name() const { return fmt::format("depth={} fences={:d}", depth, fence_shift < 63); }
  bool operator==(const BoundsPlan&) const = default;
};

/// The blocks of 512 threads on a multiprocessor. These three targets hold 2048 threads, and all at least 1536.
std::int64_t resident_blocks(const Target& target) {
  return target.capability == 80 || target.capability == 90 || target.capability == 100 ? 4 : 3;
}

struct Bounds {
  class Reference;

  BoundsProblem problem;
  Tensor sorted = absent(1);
  MergedDims dims{};  ///< Of out and values.

  template <class Arguments>
  static Bounds describe(const Arguments& given) {
    const auto& [sorted, values, out, options] = given;
    BoundsProblem p{sorted.size(), 0, sorted.dtype(), out.dtype(), std::is_same_v<Arguments, UpperBoundArguments>};
    check_rank(p.name(), {"sorted", sorted}, 1, "[elements]");
    check_type(p.name(), {"values", values}, sorted.dtype());
    check_extents(p.name(), {"out", out}, {"values", values});
    p.check();
    MergedDims dims({&out, &values}, out.rank());
    dims.keep(2);
    p.values = out.size() == 0 ? 0 : dims.extent(1) * dims.extent(2);
    return {p, sorted, dims};
  }

  static Plans<BoundsPlan> plans(const BoundsProblem& p, const Target& target, Search search) {
    constexpr int depth = 12;
    if (p.cols < 1 << depth) return ruled_plans<BoundsPlan>(search, {}, {});
    // Fence keys are at least a cache line apart, and so far that they take at most 8 MiB.
    const auto element = static_cast<std::int64_t>(size_of(p.dtype));
    const std::int64_t distance = std::max(128 / element, p.span() / ((8 << 20) / p.key_bytes()));
    // One costs a miss and saves each search several, so there are none if the searches are fewer, or L2 holds all.
    const bool fences_pay = p.cols * element >= 32 << 20 && p.values >= p.cols / distance;
    const BoundsPlan cached{depth, fences_pay ? std::countr_zero(static_cast<std::uint64_t>(distance)) : 63};
    // Each block fetches its own pivots, which pays only over many searches.
    const bool are_many = p.values >= std::int64_t{8192} * target.sm_count;
    return ruled_plans<BoundsPlan>(search, are_many ? cached : BoundsPlan{}, {}, {cached, {depth}});
  }

  void enqueue(const BoundsPlan& plan, Launches& to) const {
    constexpr std::string_view header = "search/bounds.cuh";
    const BoundsProblem& p = problem;
    const std::int64_t count = p.cols >> plan.fence_shift;
    const Tensor fences = to.scratch(count * p.key_bytes());
    if (count > 0) {
      to.launch(to.kernel(header, "gather_fence_keys<{}>", device_name_of(p.dtype)), Grid{ceil_div(count, 256), 256},
                {sorted, fences, plan.fence_shift});
    }
    const std::int64_t resident = resident_blocks(to.target());
    const Grid grid = plan.depth > 0 ? Grid{resident * to.target().sm_count, 512} : Grid{ceil_div(p.values, 128), 128};
    to.for_each(dims.slices(), [&](std::int64_t i) {
      to.launch(to.main_kernel(header, "find_bounds<{}, {}, {}, {}>", device_name_of(p.dtype), device_name_of(p.out),
                               plan.depth, resident),
                grid, {sorted, dims.view(1, i), dims.view(0, i), p.upper, p.span(), fences, plan.fence_shift});
    });
  }
};

class Bounds::Reference : public SampleCall {
 public:
  Reference(const BoundsProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
    std::ranges::sort(elements_);
    sorted_.assign([&](std::int64_t i) { return elements_[i]; }, p_.cols);
  }

  void with_arguments(const auto& f) const {
    p_.upper ? f(UpperBoundArguments{sorted_.row(), values_.row(), out_.row(), {}})
             : f(LowerBoundArguments{sorted_.row(), values_.row(), out_.row(), {}});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    return worst_of_rows(p_.values, 1, [&](std::int64_t i) {
      const auto [first, last] = std::equal_range(elements_.begin(), elements_.end(), values_(0, i));
      return out_(0, i) == static_cast<double>((p_.upper ? last : first) - elements_.begin()) ? 0 : HUGE_VAL;
    });
  }

  void count_work(Trial& trial) const { trial.bytes -= bytes_of(sorted_.row()); }

 private:
  BoundsProblem p_;
  SampleRows& sorted_ = input(p_.dtype, 1, p_.cols);
  const SampleRows& values_ = input(p_.dtype, 1, p_.values);
  const SampleRows& out_ = output(p_.out, 1, p_.values);
  std::vector<double> elements_ = sorted_.values(0);
};

}  // namespace

Problem parse_lower_bound(const Fields::Values& values) { return parse<Bounds>(values); }
Problem parse_upper_bound(const Fields::Values& values) { return parse<Bounds>(values, {.upper = true}); }

}  // namespace ops

void lower_bound(StreamRef stream, const Tensor& sorted, const Tensor& values, const Tensor& out,
                 const BoundsOptions& options) {
  ops::run<ops::Bounds>(stream, ops::LowerBoundArguments{sorted, values, out, options});
}

Problem lower_bound_problem(const Tensor& sorted, const Tensor& values, const Tensor& out,
                            const BoundsOptions& options) {
  return ops::problem_of<ops::Bounds>(ops::LowerBoundArguments{sorted, values, out, options});
}

void upper_bound(StreamRef stream, const Tensor& sorted, const Tensor& values, const Tensor& out,
                 const BoundsOptions& options) {
  ops::run<ops::Bounds>(stream, ops::UpperBoundArguments{sorted, values, out, options});
}

Problem upper_bound_problem(const Tensor& sorted, const Tensor& values, const Tensor& out,
                            const BoundsOptions& options) {
  return ops::problem_of<ops::Bounds>(ops::UpperBoundArguments{sorted, values, out, options});
}

}  // namespace tilemint
