// The one frame that runs every operation. An `Op` is a call of one: its problem, and its tensors as its kernels take
// them. `Op{problem}` is a call without tensors, for a dry run. It has:
//
//   problem                             Extents, types and layouts, with no padding of the compiler's. It has name(),
//                                       fields(Fields&), check() and is_empty(); and maybe has_user_code(), and for
//                                       the tuner tolerance() and for_tuning().
//   static describe(arguments)          Checks shapes and types, but not memory.
//   static plans(problem, target, search)
//                                       Left out if there is only one way. A plan has a name().
//   enqueue(plan, Launches&)
//   Reference                           See SampleCall.
#pragma once

#include "base/integers.hpp"
#include "base/profiler.hpp"
#include "dispatch/call.hpp"
#include "dispatch/checks.hpp"
#include "dispatch/extras.hpp"
#include "dispatch/merged_dims.hpp"
#include "dispatch/sample.hpp"

namespace tilemint {
namespace dispatch {

struct OnlyPlan {
  static std::string name() { return "the only plan"; }
};

template <class Op>
using ProblemType = decltype(Op::problem);

template <class Op>
auto plans_of(const ProblemType<Op>& problem, const Target& target, Search search = {}) {
  if constexpr (requires { Op::plans(problem, target, search); }) {
    return Op::plans(problem, target, search);
  } else {
    return Plans<OnlyPlan>(search.kind == Search::usual ? 1 : 0);
  }
}

template <class Op>
auto default_plan(const ProblemType<Op>& problem, const Target& target) {
  const auto plans = plans_of<Op>(problem, target);
  return std::ranges::min_element(plans, {}, [](const auto& one) { return one.microseconds; })->plan;
}

template <class Op>
using PlanType = decltype(default_plan<Op>({}, {}));

/// For an operation whose default comes from a rule: that plan, then a general one, and for the tuner `others` too.
template <class Plan>
Plans<Plan> ruled_plans(Search search, const Plan& usual, const Plan& general, const std::vector<Plan>& others = {}) {
  if (search.kind == Search::general) return {{general}};
  Plans<Plan> plans{{usual}};
  const auto add = [&](const Plan& plan) {
    if (std::ranges::count(plans, plan, &Estimated<Plan>::plan) == 0) plans.push_back({plan, 1});
  };
  std::ranges::for_each(others, add);
  add(general);
  if (search.kind == Search::wide && plans.size() == 1) plans.clear();
  return plans;
}

template <class P>
std::string line_of(P problem) {
  Fields fields;
  problem.fields(fields);
  return fields.line(problem.name());
}

template <class Op>
Enqueue enqueuer(const Op& call) {
  return [&call](const std::any& plan, Launches& to) { call.enqueue(std::any_cast<const PlanType<Op>&>(plan), to); };
}

template <class Op>
class ProblemOf;

/// Queues a call. False if there was nothing to compute.
template <class Op, class Arguments>
bool run(StreamRef stream, const Arguments& arguments) {
  const ProfilerRange range(Arguments::name);
  const Signature signature(stream, arguments);
  if (repeat(stream, signature)) return true;
  const Op call = Op::describe(arguments);
  if (call.problem.is_empty()) return false;
  queue_call(stream, signature, ProblemOf<Op>(call.problem), enqueuer(call));
  return true;
}

/// The same with one of the problem's plans, of the caller's choice.
template <class Op, class Arguments>
void run_plan(StreamRef stream, const Arguments& arguments, const PlanType<Op>& plan) {
  const Op call = Op::describe(arguments);
  const std::any chosen = plan;
  queue_call(stream, Signature(stream, arguments), ProblemOf<Op>(call.problem), enqueuer(call), &chosen);
}

template <class Op>
class ReferenceOf final : public AnyReference {
 public:
  ReferenceOf(const ProblemType<Op>& problem, StreamRef stream) : stream_(stream), sample_(problem, stream) {}

  void with_call(const std::function<void(const Signature&, const SingleProblem&, const Enqueue&)>& f) override {
    sample_.with_arguments([&](const auto& arguments) {
      const Op call = Op::describe(arguments);
      f(Signature(stream_, arguments), ProblemOf<Op>(call.problem), enqueuer(call));
    });
  }
  void run() override {
    sample_.with_arguments([&](const auto& arguments) { dispatch::run<Op>(stream_, arguments); });
  }
  void poison() override { sample_.poison(); }
  double error(bool thorough) override {
    sample_.download();
    return sample_.error(thorough);
  }
  void count_work(Trial& trial) override { sample_.count_work(trial); }

 private:
  StreamRef stream_;
  typename Op::Reference sample_;
};

template <class Op>
class ProblemOf final : public SingleProblem {
  using P = ProblemType<Op>;
  static_assert(std::has_unique_object_representations_v<P> && sizeof(P) % 8 == 0 && sizeof(P) < 4 * Key::capacity,
                "the bytes of a problem are its key, so its padding must be a member");

 public:
  explicit ProblemOf(const P& problem) : problem_(problem) {}

  [[nodiscard]] const P& problem() const { return problem_; }
  [[nodiscard]] std::string line() const override { return line_of(problem_); }
  [[nodiscard]] bool is_empty() const override { return problem_.is_empty(); }

  [[nodiscard]] Key key(StreamRef stream) const override {
    Key key(&typeid(Op), stream);
    for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, sizeof(P) / 8>>(problem_)) key.add(word);
    return key;
  }

  [[nodiscard]] std::any default_plan(const Target& target) const override {
    return dispatch::default_plan<Op>(problem_, target);
  }
  [[nodiscard]] Plans<std::any> plans(const Target& target, Search search) const override {
    Plans<std::any> all;
    for (const auto& [plan, time] : plans_of<Op>(problem_, target, search)) all.push_back({plan, time});
    return all;
  }
  [[nodiscard]] std::string name_of(const std::any& plan) const override {
    return std::any_cast<const PlanType<Op>&>(plan).name();
  }
  void dry_run(const std::any& plan, Launches& to) const override { enqueuer(Op{problem_})(plan, to); }

  [[nodiscard]] Trial run(StreamRef stream) const override {
    if constexpr (requires { Op::trial(stream); }) return Op::trial(stream);
    return SingleProblem::run(stream);
  }
  [[nodiscard]] bool has_user_code() const override {
    if constexpr (requires { problem_.has_user_code(); }) return problem_.has_user_code();
    return false;
  }
  [[nodiscard]] std::unique_ptr<AnyReference> reference(StreamRef stream) const override {
    if constexpr (requires { typename Op::Reference; }) return std::make_unique<ReferenceOf<Op>>(problem_, stream);
    refuse("{} has no reference, so it can be compiled and called, but not run from its line", line());
  }
  [[nodiscard]] std::unique_ptr<SingleProblem> for_tuning() const override {
    if constexpr (requires { problem_.for_tuning(); }) return std::make_unique<ProblemOf>(problem_.for_tuning());
    return std::make_unique<ProblemOf>(problem_);
  }
  [[nodiscard]] std::optional<double> tolerance() const override {
    if constexpr (requires { problem_.tolerance(); }) return problem_.tolerance();
    return std::nullopt;
  }
  [[nodiscard]] std::optional<DType> output_type() const override {
    if constexpr (requires { problem_.out; }) return problem_.out;
    return std::nullopt;
  }

 private:
  P problem_;
};

template <class Op>
Problem wrap(const ProblemType<Op>& problem) {
  return from_state<Problem>(std::make_shared<const ProblemOf<Op>>(problem));
}

template <class Op, class Arguments>
Problem problem_of(const Arguments& arguments) {
  return wrap<Op>(Op::describe(arguments).problem);
}

/// `blank` has what the line's first word says, where several share an Op.
template <class Op>
Problem parse(const Fields::Values& values, const ProblemType<Op>& blank = {}) {
  ProblemType<Op> problem = blank;
  Fields::read(
      values, [&](Fields& fields) { problem.fields(fields); },
      [&](Fields& fields) { ProblemType<Op>(blank).fields(fields); });
  problem.check();
  return wrap<Op>(problem);
}

/// One line of this operation, without ranges.
template <class Op>
ProblemType<Op> read_problem(std::string_view line) {
  return dynamic_cast<const ProblemOf<Op>&>(state_of(Problem::parse(line).at(0))).problem();
}

}  // namespace dispatch

namespace ops {
using namespace dispatch;
}  // namespace ops
}  // namespace tilemint
