#include "workloads/ranges.hpp"

#include <set>

#include "base/integers.hpp"
#include "base/once_table.hpp"
#include "base/os/parallel.hpp"
#include "dispatch/problem.hpp"
#include "runtime/recorder.hpp"

namespace tilemint::workloads {
namespace {

/// The problems that each need a kernel which none before them does, and what all of them need.
class DistinctPlans {
 public:
  void add(const Problem& problem, const Target& target) {
    const detail::AnyProblem::Needs own = state_of(problem).needs(target);
    const std::size_t known = seen_.size();
    for (const Kernel& kernel : own.kernels) {
      if (seen_.insert(&state_of(kernel)).second) needs.kernels.push_back(kernel);
    }
    if (seen_.size() > known) problems.push_back(problem);
    needs.scratch_bytes = std::max(needs.scratch_bytes, own.scratch_bytes);
  }

  std::vector<Problem> problems;
  detail::AnyProblem::Needs needs;

 private:
  std::set<const detail::KernelState*> seen_;
};

class CompactProblem final : public detail::AnyProblem {
 public:
  CompactProblem(ProblemLine line, Parser parse) : line_(std::move(line)), parse_(parse) {
    // Most mistakes show at once, with the line's number. A bad value within a range shows when it is planned.
    for (const std::int64_t number : {std::int64_t{0}, std::int64_t{1}, line_.count() - 1})
      parse_(line_.values_at(number));
  }

  [[nodiscard]] std::string line() const override { return line_.text(); }
  [[nodiscard]] Needs needs(const Target& target) const override { return distinct(target).needs; }

  void for_each(const std::function<void(const AnyProblem&)>& visit) const override {
    each_in(0, line_.count(), [&](const Problem& problem) { visit(state_of(problem)); });
  }

  void load(StreamRef stream) const override {
    if (settings().tune == Tune::on) return for_each([&](const AnyProblem& problem) { problem.load(stream); });
    if (const fs::path& path = settings().record; !path.empty()) runtime::record_line(path, line());
    for (const Problem& problem : distinct(stream.target()).problems) state_of(problem).load(stream);
  }

  [[nodiscard]] Trial run(StreamRef /*stream*/) const override { refuse_each("run"); }
  [[nodiscard]] Tuning tune(StreamRef /*stream*/, const TuneOptions& /*options*/) const override {
    refuse_each("tuned");
  }

 private:
  static constexpr std::int64_t chunk = 8192;

  [[noreturn]] void refuse_each(std::string_view verb) const {
    refuse("'{:.200}' stands for {} problems, which are {} one by one; parse it with Ranges::expanded", line(),
           line_.count(), verb);
  }

  void each_in(std::int64_t begin, std::int64_t end, const std::function<void(const Problem&)>& visit) const {
    ProblemLine own = line_;
    const auto parsed = [&](std::int64_t number) {
      try {
        return parse_(own.values_at(number));
      } catch (const Error& error) {
        rethrow_if_interrupt(error);
        refuse("{}in '{:.200}': {}", line_.place(), line(), error.what());
      }
    };
    for (std::int64_t number = begin; number < end; ++number) {
      check_interrupt_in_loop();
      visit(parsed(number));
    }
  }

  [[nodiscard]] const DistinctPlans& distinct(const Target& target) const {
    return distinct_.get({target.name(), target.sm_count, target.cluster_blocks, &settings()}, [&] {
      std::vector<DistinctPlans> chunks(static_cast<std::size_t>(ceil_div(line_.count(), chunk)));
      in_parallel(chunks.size(), [&](std::size_t i) {
        const auto begin = static_cast<std::int64_t>(i) * chunk;
        each_in(begin, std::min(begin + chunk, line_.count()), [&](const Problem& one) { chunks[i].add(one, target); });
      });
      DistinctPlans all;
      for (const DistinctPlans& one : chunks) {
        for (const Problem& problem : one.problems) all.add(problem, target);
        all.needs.scratch_bytes = std::max(all.needs.scratch_bytes, one.needs.scratch_bytes);
      }
      return all;
    });
  }

  ProblemLine line_;
  Parser parse_;
  mutable OnceTable<std::tuple<std::string, int, int, const Settings*>, DistinctPlans> distinct_;
};

}  // namespace

Problem compact_problem(ProblemLine line, Parser parse) {
  return from_state<Problem>(std::make_shared<const CompactProblem>(std::move(line), parse));
}

}  // namespace tilemint::workloads
