// Times the plans of each problem line on standard input, for any operation that has plans, and checks their results.
//
//     calibrate_measure [--plans 64] [--seconds 600] [--compile-for sm_90a] < problems.txt > timings.txt
//
// It prints a line for each plan, the default first: microseconds, the plan's name and the problem, with tabs between.
// --plans limits those of a problem to the most promising, and --seconds the whole run. With --compile-for it needs no
// GPU, and only fills the kernel cache.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <set>

#include "base/access.hpp"
#include "base/stopwatch.hpp"
#include "dispatch/tuning_inputs.hpp"
#include "support/host_graph.hpp"
#include "support/parallel.hpp"
#include "tilemint/tilemint.hpp"
#include "timings.hpp"

using namespace tilemint;
using namespace tilemint::dispatch;
using runtime::Testbed;

namespace {

struct Work {
  Problem given;
  std::vector<std::any> plans;

  [[nodiscard]] const SingleProblem& problem() const { return dynamic_cast<const SingleProblem&>(state_of(given)); }
};

/// A problem's tensors, and the copies of them through which its calls rotate so that none finds its inputs in L2.
class Contest {
 public:
  Contest(StreamRef stream, const Work& work)
      : stream_(stream),
        work_(work),
        inputs_(stream, work.problem(), work.plans),
        is_default_right_(inputs_.is_right(work.plans[0], nullptr)),
        testbed_(stream, inputs_.slots(), work.problem().tolerance()) {}

  /// False if a plan's result is wrong.
  bool run() {
    if (!is_default_right_) return report(0, "differs from the reference");
    testbed_.record_reference(launch_of(0));
    const int calls = std::clamp(static_cast<int>(250 / testbed_.time(launch_of(0))), 2, 16);
    bool are_right = true;
    for (std::size_t i = 0; i < work_.plans.size(); ++i) {
      const std::string fault = testbed_.check(launch_of(i));
      fault.empty() ? enter(i, calls) : static_cast<void>(are_right = report(i, fault));
    }
    // A plan that is far behind needs no more rounds.
    for (const double margin : {HUGE_VAL, 1.3, 1.15, 1.1}) time_round(margin, calls);
    for (const Entry& entry : entries_)
      fmt::print("{:.2f}\t{}\t{}\n", entry.microseconds(), name_of(entry.plan), work_.problem().line());
    std::fflush(stdout);
    entries_.clear();  // on the thread that captured them
    return are_right;
  }

 private:
  struct Entry {
    std::size_t plan;
    std::unique_ptr<test::HostGraph> graph;
    std::multiset<double> times{};

    /// The median, or the lower of the middle two: a graph's first launch is slow.
    [[nodiscard]] double microseconds() const {
      return times.empty() ? 1 : *std::next(times.begin(), (std::ssize(times) - 1) / 2);
    }
  };

  [[nodiscard]] std::string name_of(std::size_t plan) const { return work_.problem().name_of(work_.plans[plan]); }

  [[nodiscard]] bool report(std::size_t plan, std::string_view fault) const {
    fmt::print(stderr, "{}: {} {}\n", work_.problem().line(), name_of(plan), fault);
    return false;
  }

  Testbed::Launch launch_of(std::size_t plan) {
    return [this, plan](std::span<const Tensor> tensors) { inputs_.launch(work_.plans[plan], nullptr, tensors); };
  }

  void enter(std::size_t plan, int calls) {
    const auto queue = [&] {
      for (int i = 0; i < calls; ++i) launch_of(plan)(testbed_.sets()[next_set_++ % testbed_.sets().size()]);
    };
    entries_.push_back({plan, std::make_unique<test::HostGraph>(stream_, queue)});
  }

  /// The plans take turns with no pause, so that all meet the same clock.
  void time_round(double margin, int calls) {
    const double best = std::ranges::min_element(entries_, {}, &Entry::microseconds)->microseconds();
    std::vector<Entry*> running;
    for (Entry& entry : entries_) {
      if (entry.plan == 0 || entry.microseconds() <= margin * best) running.push_back(&entry);
    }
    std::vector<Event> events;
    for (std::size_t i = 0; i <= running.size(); ++i) events.emplace_back(stream_.device());
    running.back()->graph->launch();  // so that the GPU does not wait for the host
    for (std::size_t i = 0; i <= running.size(); ++i) {
      events[i].record(stream_);
      if (i < running.size()) running[i]->graph->launch();
    }
    stream_.synchronize();
    for (std::size_t i = 0; i < running.size(); ++i)
      running[i]->times.insert(events[i + 1].since(events[i]).count() * 1e3 / calls);
  }

  StreamRef stream_;
  const Work& work_;
  TuningInputs inputs_;
  bool is_default_right_;
  Testbed testbed_;
  std::vector<Entry> entries_;
  std::size_t next_set_ = 0;
};

std::vector<Work> read_work(const Target& target, std::size_t most_plans) {
  std::vector<Work> all;
  for (const Problem& problem : Problem::parse(std::string(std::istreambuf_iterator<char>(std::cin), {}))) {
    Work work{problem, {}};
    work.plans = plans_to_try(work.problem(), target, most_plans);
    if (!work.plans.empty()) all.push_back(std::move(work));
  }
  return all;
}

void compile(const std::vector<Work>& all, const Target& target) {
  std::set<const detail::KernelState*> seen;
  std::vector<Kernel> kernels;
  for (const Work& work : all) {
    for (const std::any& plan : work.plans) {
      for (const Kernel& kernel : work.problem().footprint(plan, target).kernels()) {
        if (seen.insert(&state_of(kernel)).second) kernels.push_back(kernel);
      }
    }
  }
  fmt::print(stderr, "problems: {}; kernels: {}\n", all.size(), kernels.size());
  test::in_parallel(kernels.size(), [&](std::size_t i) {
    const Binary binary = kernels[i].compile(target);
    if (binary.spill_bytes > 0) fmt::print(stderr, "{} spills {} bytes\n", binary.kernel, binary.spill_bytes);
  });
}

/// Drawing the inputs takes the host longer than timing them takes the GPU, so several are drawn at once.
bool measure(const std::vector<Work>& all, const Stopwatch& stopwatch, double seconds) {
  constexpr std::size_t at_once = 16;
  std::vector<Stream> streams;
  for (std::size_t i = 0; i < at_once; ++i) streams.emplace_back(Device(0));
  bool are_right = true;
  for (std::size_t first = 0; first < all.size(); first += at_once) {
    std::vector<std::optional<Contest>> contests(std::min(at_once, all.size() - first));
    test::in_parallel(contests.size(), [&](std::size_t i) {
      contests[i].emplace(streams[i], all[first + i]);
      streams[i].synchronize();
    });
    for (std::size_t i = 0; i < contests.size(); ++i) {
      if (stopwatch.milliseconds() > 1000 * seconds) {
        fmt::print(stderr, "the time is up after {} problems\n", first + i);
        return are_right;
      }
      are_right &= contests[i].value().run();
    }
    test::in_parallel(contests.size(), [&](std::size_t i) { contests[i].reset(); });
  }
  return are_right;
}

}  // namespace

int main(int count, char** words) try {
  const Stopwatch stopwatch;
  std::map<std::string, std::string> options{{"--plans", "64"}, {"--seconds", "86400"}, {"--compile-for", ""}};
  for (int i = 1; i < count; i += 2) {
    if (i + 1 == count || !options.contains(words[i]))
      throw std::invalid_argument("the options are --plans, --seconds and --compile-for, each with a value");
    options[words[i]] = words[i + 1];
  }
  const std::string& named = options["--compile-for"];
  const Target target = named.empty() ? Device(0).target() : Target::named(named);
  const auto seconds = static_cast<double>(calibrate::positive(options["--seconds"]));
  const std::vector<Work> all = read_work(target, static_cast<std::size_t>(calibrate::positive(options["--plans"])));
  compile(all, target);
  return !named.empty() || measure(all, stopwatch, seconds) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
