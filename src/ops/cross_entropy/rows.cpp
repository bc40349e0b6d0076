#include "ops/cross_entropy/rows.hpp"

#include <cmath>

namespace tilemint::ops {

Problem parse_cross_entropy(const Fields::Values& values) { return parse<CrossEntropy>(values); }

void LossProblem::fields(Fields& line) {
  line.shown("rows", rows, 1);
  line.required("classes", classes);
  line.required("dtype", dtype);
  line.optional("targets", targets, DType::i64);
  line.optional("capped", capped, false);
  line.optional("gradient", has_gradient, false);
  const bool is_whole = as_softmax().has_whole_vectors();
  bool unaligned = aligned != is_whole;
  line.optional("unaligned", unaligned, false);
  aligned = is_whole && !unaligned;
}

void LossProblem::check() const {
  Refusals wrong(name());
  wrong.unless(is_float(dtype) && dtype != DType::f64, "the logits are {}, but must be bf16, f16 or f32",
               name_of(dtype));
  wrong.check([&] { check_index_type(name(), "targets", targets, 0); });
  wrong.unless(classes >= 1 && classes <= 1 << 30, "there are {} classes, but must be from 1 to 2^30", classes);
  wrong.unless(rows <= INT32_MAX, "there are {} rows, but may be at most 2^31 - 1", rows);
  wrong.raise();
}

CrossEntropy CrossEntropy::describe(const LossArguments& given) {
  const Tensor& logits = given.logits;
  LossProblem p{logits.extent(0) * logits.extent(1),
                logits.extent(2),
                logits.dtype(),
                given.targets.dtype(),
                given.options.soft_cap != 0,
                given.grad_logits.has_value()};
  p.check();
  const MergedDims dims({&logits, or_null(given.grad_logits)}, 2);
  p.aligned = p.as_softmax().has_whole_vectors() && dims.has_aligned_rows(0) && dims.has_aligned_rows(1);
  return {p, &given};
}

/// Those of a softmax, with room for a few more registers. Without a gradient, nothing need be held.
Plans<RowPlan> CrossEntropy::plans(const LossProblem& p, const Target& target, Search search) {
  RowProblem rows = p.as_softmax();
  rows.rows = std::max<std::int64_t>(rows.rows, 1);
  Plans<RowPlan> plans = Rows::plans(rows, target, search);
  std::erase_if(plans, [](const Estimated<RowPlan>& one) { return one.plan.repeats; });
  for (auto& [plan, time] : plans) plan.resident = std::max(plan.resident * (p.capped ? 2 : 3) / 4, 1);
  return plans;
}

void CrossEntropy::enqueue(const RowPlan& plan, Launches& to) const {
  constexpr std::string_view header = "cross_entropy/kernel.cuh";
  const LossProblem& p = problem;
  const KernelRef kernel =
      to.kernel(header,
                "cross_entropy<{}, {}, RowTiling{{.rows={}, .cols={}, .warps={}, .resident={}, .splits={}, .loops={}, "
                ".unaligned={}}}, {}, {}>",
                device_name_of(p.dtype), device_name_of(p.targets), plan.rows, plan.cols, plan.warps, plan.resident,
                plan.split > 1 || plan.loops, plan.loops, !p.aligned, p.capped, p.has_gradient);
  const KernelRef adder = to.kernel(header, "total_loss<{}>", device_name_of(p.targets));
  const Tensor count = to.scratch(DType::f32, {1});
  if (given == nullptr) return;

  const CrossEntropyOptions& options = given->options;
  const bool is_mean = options.reduction == Reduction::mean;
  const Tensor& logits = given->logits;
  const auto own = [&](const std::optional<Tensor>& all) {
    return all ? all->slice(1, given->first_row, given->first_row + logits.extent(1)) : absent(2);
  };
  if (is_mean && p.has_gradient)
    to.launch(adder, Tiles{1}, {given->targets, options.ignore_index, absent(2), true, true, count});
  const std::int64_t ahead = plan.loops ? 1 : std::int64_t{plan.resident} * to.target().sm_count / plan.split * 3 / 4;
  if (p.rows > 0) {
    to.launch(kernel, Tiles{logits.extent(0) * ceil_div(logits.extent(1), plan.rows), plan.split},
              {given->grad_logits.value_or(logits), logits, ahead, own(given->targets), options.ignore_index,
               options.soft_cap, own(given->losses), own(given->grad_out), is_mean ? count : absent(1),
               unsqueezed(to.fault_word(), 1)});
  }
  if (given->total)
    to.launch(adder, Tiles{1},
              {given->targets, options.ignore_index, or_absent(given->losses, 2), false, is_mean, *given->total});
}

CrossEntropy::Reference::Reference(const LossProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
  targets_.assign([&](std::int64_t row) { return static_cast<double>(target_of(row)); }, p_.rows);
}

double CrossEntropy::Reference::error(bool /*thorough*/) const {
  if (gradient_.count_written() != gradient_.tensor().size()) return HUGE_VAL;
  return worst_of_rows(p_.rows, p_.classes, [&](std::int64_t row) { return error_in(row); });
}

double CrossEntropy::Reference::error_in(std::int64_t row) const {
  const double cap = options_.soft_cap;
  std::vector<double> scores = logits_.values(row);
  double total = 0;
  for (double& score : scores) total += std::exp(score = p_.capped ? cap * std::tanh(score / cap) : score);
  constexpr double unit = 64 * rounding_of(DType::f32);
  const double picked = scores[target_of(row)];
  double worst = strict_error_of(losses_(0, row), std::log(total) - picked,
                                 unit * (1 + std::abs(std::log(total)) + std::abs(picked)), DType::f32);
  for (std::int64_t col = 0; col < p_.classes && p_.has_gradient; ++col) {
    const double share = std::exp(scores[col]) / total;
    const double hit = col == target_of(row) ? 1 : 0;
    const double slope = p_.capped ? 1 - scores[col] * scores[col] / (cap * cap) : 1;
    worst = worse(worst, strict_error_of(gradient_(row, col), (share - hit) * slope, unit * (share + hit), p_.dtype));
  }
  return worst;
}

}  // namespace tilemint::ops
