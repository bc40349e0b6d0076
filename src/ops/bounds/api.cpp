// lower_bound and upper_bound: binary searches.
#include <bit>
#include <cmath>

#include "base/cards.hpp"
#include "dispatch/operation.hpp"
#include "ops/bounds/arguments.hpp"

namespace tilemint {
namespace ops {
namespace {

struct BoundsProblem {
  std::int64_t rows = 1;  ///< Of `sorted`.
  std::int64_t cols = 0;
  std::int64_t values = 0;  ///< For each of them.
  DType dtype{};
  DType out{};
  bool upper = false;
  std::array<std::uint8_t, 5> padding{};

  [[nodiscard]] std::string_view name() const { return upper ? "upper_bound" : "lower_bound"; }
  [[nodiscard]] bool is_empty() const { return rows == 0 || values == 0; }

  void fields(Fields& line) {
    line.optional("rows", rows, 1);
    line.required("cols", cols);
    line.required("values", values);
    line.required("dtype", dtype);
    line.optional("out", out, DType::i64);
  }

  void check() const {
    check_number_type(name(), "sorted", dtype);
    check_index_type(name(), "out", out, cols);
    check_size(name(), rows, std::max(cols, values));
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

/// The blocks of 512 threads on a multiprocessor.
std::int64_t resident_blocks(const Target& target) { return card_of(target.capability).threads / 512; }

struct Bounds {
  class Reference;

  BoundsProblem problem;
  MergedDims dims{};               ///< Of out and values, and of `sorted` if it is a batch.
  std::optional<Tensor> shared{};  ///< Or else it is this row.

  template <class Arguments>
  static Bounds describe(const Arguments& given) {
    const auto& [sorted, values, out, options] = given;
    BoundsProblem p{
        .dtype = sorted.dtype(), .out = out.dtype(), .upper = std::is_same_v<Arguments, UpperBoundArguments>};
    check_has_rows(p.name(), {"sorted", sorted});
    p.cols = sorted.extent(-1);
    check_type(p.name(), {"values", values}, sorted.dtype());
    check_extents(p.name(), {"out", out}, {"values", values});
    p.check();
    const int leading = sorted.rank() - 1;
    if (leading == 0) {
      MergedDims dims({&out, &values}, out.rank());
      dims.keep(2);
      p.values = out.size() == 0 ? 0 : dims.extent(1) * dims.extent(2);
      return {p, dims, unsqueezed(sorted, 0)};
    }
    check_same_rows(p.name(), {"sorted", sorted}, {"values", values});
    MergedDims dims({&out, &values, &sorted}, leading);
    dims.keep(1);
    p.rows = dims.slices() == 0 ? 0 : dims.extent(1);
    p.values = values.extent(-1);
    return {p, dims};
  }

  static Plans<BoundsPlan> plans(const BoundsProblem& p, const Target& target, Search search) {
    constexpr int depth = 12;
    if (p.cols < 1 << depth || p.rows > 1) return ruled_plans<BoundsPlan>(search, {}, {});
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
    const std::int64_t resident = resident_blocks(to.target());
    const Grid grid =
        plan.depth > 0 ? Grid{resident * to.target().sm_count, 512} : Grid{ceil_div(p.rows * p.values, 128), 128};
    to.for_each(dims.slices(), [&](std::int64_t i) {
      const auto matrix = [&](std::size_t tensor) { return shared ? dims.view(tensor, i) : dims.rows(tensor, i); };
      const Tensor sorted = shared.value_or(dims.rows(2, i));
      if (count > 0) {
        const KernelRef gather = to.kernel(header, "gather_fence_keys<{}>", device_name_of(p.dtype));
        if (i == 0) to.launch(gather, Grid{ceil_div(count, 256), 256}, {sorted, fences, plan.fence_shift});
      }
      to.launch(to.main_kernel(header, "find_bounds<{}, {}, {}, {}>", device_name_of(p.dtype), device_name_of(p.out),
                               plan.depth, resident),
                grid, {sorted, matrix(1), matrix(0), p.upper, p.span(), fences, plan.fence_shift});
    });
  }
};

class Bounds::Reference : public SampleCall {
 public:
  Reference(const BoundsProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
    for (std::int64_t row = 0; row < p_.rows; ++row) std::ranges::sort(elements_.emplace_back(sorted_.values(row)));
    const std::int64_t pitch = std::max<std::int64_t>(sorted_.tensor().stride(0), 1);
    sorted_.assign([&](std::int64_t i) { return i % pitch < p_.cols ? elements_[i / pitch][i % pitch] : 0; },
                   p_.cols == 0 ? 0 : p_.rows * pitch);
  }

  void with_arguments(const auto& f) const {
    p_.upper ? f(UpperBoundArguments{sorted_.tensor(), values_.tensor(), out_.tensor(), {}})
             : f(LowerBoundArguments{sorted_.tensor(), values_.tensor(), out_.tensor(), {}});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    return worst_of_rows(p_.rows * p_.values, 1, [&](std::int64_t number) {
      const auto [row, i] = std::div(number, p_.values);
      const std::vector<double>& sorted = elements_[row];
      const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), values_(row, i));
      return out_(row, i) == static_cast<double>((p_.upper ? last : first) - sorted.begin()) ? 0 : HUGE_VAL;
    });
  }

  void count_work(Trial& trial) const { trial.bytes -= bytes_of(sorted_.tensor()); }

 private:
  BoundsProblem p_;
  SampleRows& sorted_ = input(p_.dtype, p_.rows, p_.cols);
  const SampleRows& values_ = input(p_.dtype, p_.rows, p_.values);
  const SampleRows& out_ = output(p_.out, p_.rows, p_.values);
  std::vector<std::vector<double>> elements_;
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
