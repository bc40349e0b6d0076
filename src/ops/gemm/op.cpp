#include "ops/gemm/op.hpp"

#include "base/text.hpp"
#include "ops/gemm/cost.hpp"
#include "ops/gemm/launch.hpp"
#include "ops/planned_problem.hpp"

namespace tilemint::ops {
namespace {

std::string spell(const Tiling& t) {
  return fmt::format("tile={}x{}x{} cluster={}x{} resident={}", t.m, t.n, t.k, t.cluster_m, t.cluster_n, t.resident);
}

class Rehearsal {
 public:
  Rehearsal(const GemmProblem& problem, StreamRef stream) : stream_(stream), sample_(problem, stream) {}

  [[nodiscard]] GemmProblem called() const { return call(sample_.operands(), sample_.options()).problem(); }

  [[nodiscard]] std::vector<runtime::Testbed::Slot> slots() const {
    std::vector<runtime::Testbed::Slot> all;
    for (const Tensor& tensor : sample_.operands()) all.push_back({tensor, all.size() == slot::out});
    return all;
  }

  void launch(const GemmPlan& plan, const Kernel& main, std::span<const Tensor> tensors, Scratch scratch) const {
    GemmOptions options = sample_.options();
    if (options.gate) options.gate = tensors[slot::gate];
    launch_gemm(stream_, call(tensors, options), plan, scratch, &main);
  }

  bool is_right(const GemmPlan& plan, const Kernel& main, Scratch scratch) {
    if (sample_.options().epilogue) return true;
    sample_.poison_output();
    launch(plan, main, sample_.operands(), scratch);
    return sample_.check(64) <= 1;
  }

 private:
  [[nodiscard]] GemmCall call(std::span<const Tensor> tensors, const GemmOptions& options) const {
    return {tensors[slot::a], tensors[slot::b], tensors[slot::out], options, sample_.offsets()};
  }

  StreamRef stream_;
  GemmSample sample_;
};

}  // namespace

GemmPlan GemmOp::general_plan(const GemmProblem& problem, const Target& target) {
  GemmProblem medium = problem;
  medium.m = medium.n = medium.k = 2048;
  if (problem.has_long_sums()) medium.k = max_k_in_i32 + 1;
  medium.batch = medium.a_batch = medium.b_batch = 1;
  medium.invariant = true;
  return plan_gemm(medium, target);
}

std::vector<GemmPlan> GemmOp::candidates(const GemmProblem& problem, const Target& target) {
  return gemm_candidates(problem, target, menu_for(problem, target));
}

std::vector<GemmPlan> GemmOp::search_space(const GemmProblem& problem, const Target& target, std::string_view only) {
  std::vector<GemmPlan> plans = gemm_candidates(problem, target, wide_menu_for(problem, target));
  if (only.empty()) return plans;
  const std::vector<std::string_view> pieces = split(only, "=x");  // spelling them all would take a millisecond
  const auto cols = pieces.size() > 2 ? parse_integer(pieces[2]) : std::nullopt;
  std::erase_if(plans, [&](const GemmPlan& plan) { return plan.tiling.n != cols; });
  return plans;
}

double GemmOp::estimate(const GemmProblem& problem, const GemmPlan& plan, const Target& target) {
  return estimate_microseconds(problem, plan, target, rates_for(problem, target));
}

std::string GemmOp::spell(const GemmPlan& plan) {
  return fmt::format("{} swapped={:d} split={} parts={}", ops::spell(plan.tiling), plan.swapped, plan.split,
                     plan.parts);
}

Tuning GemmOp::tune(StreamRef stream, const GemmProblem& problem, const TuneOptions& options) {
  const double summing = problem.dtype == DType::f64 ? 0x1p-36
                         : !is_fp8(problem.dtype)    ? 0x1p-10
                         : problem.fast              ? 0x1p-4
                                                     : 0x1p-8;
  const double tolerance = std::max(4 * rounding_of(problem.out), summing);
  return tune_plans<GemmOp, Rehearsal>(stream, problem, options, tolerance);
}

}  // namespace tilemint::ops
