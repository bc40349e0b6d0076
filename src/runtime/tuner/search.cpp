#include "runtime/tuner/search.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/interrupt.hpp"
#include "base/os/parallel.hpp"
#include "base/stopwatch.hpp"

namespace tilemint::runtime {
namespace {

using Candidates = std::vector<Candidate>;

constexpr Candidate baseline{};
constexpr double min_gain = 0.01;

cache::Timing summary(std::vector<double> times) {
  std::ranges::sort(times);
  const std::size_t count = times.size();
  return {times[count / 2], (times[3 * count / 4] - times[count / 4]) / 2};
}

/// What f() says is wrong, or else its failure. A lack of memory says nothing about a candidate.
template <class F>
std::string error_of(F f) {
  try {
    return f();
  } catch (const Error& error) {
    rethrow_if_interrupt(error);
    if (error.status() == Status::out_of_memory || error.status() == Status::not_cached) throw;
    return std::string(error.what()).substr(0, 400);
  }
}

class Search {
 public:
  Search(const SearchSpace& space, Evaluator& evaluator, cache::Run& run, double seconds)
      : space_(space), evaluator_(evaluator), run_(run), seconds_(seconds) {}

  Tuning go() {
    Candidates plain;
    for (std::size_t i = 0; i < space_.configurations.size(); ++i) plain.push_back({i});
    const bool stands = run_.baseline == space_.name(baseline) && stored_best().has_value();
    if (stands && untried(plain).empty() && untried(variants()).empty()) return counts_;

    try_all(plain, 0.6);
    try_all(variants(), 0.9);
    decide();
    return counts_;
  }

 private:
  [[nodiscard]] bool is_within(double share) const { return stopwatch_.milliseconds() < 1000 * share * seconds_; }

  [[nodiscard]] Candidates untried(Candidates all) const {
    std::erase_if(all, [&](Candidate one) { return run_.timings.contains(space_.name(one)); });
    return all;
  }

  /// Those with a timing, the fastest first.
  [[nodiscard]] Candidates ranking(std::size_t flag_count) const {
    std::vector<std::pair<double, Candidate>> timed;
    for (Candidate one; one.configuration < space_.configurations.size(); ++one.configuration) {
      for (one.flags = 0; one.flags < flag_count; ++one.flags) {
        const auto found = run_.timings.find(space_.name(one));
        if (found != run_.timings.end() && found->second.rejected.empty())
          timed.emplace_back(found->second.microseconds, one);
      }
    }
    std::ranges::sort(timed);
    Candidates ranked;
    for (const auto& [time, one] : timed) ranked.push_back(one);
    return ranked;
  }

  [[nodiscard]] std::optional<Candidate> stored_best() const {
    for (const Candidate one : ranking(space_.flags.size())) {
      if (space_.name(one) == run_.best) return one;
    }
    return std::nullopt;
  }

  /// The leading configurations under each set of options.
  [[nodiscard]] Candidates variants() const {
    Candidates leaders = ranking(1);
    leaders.resize(std::min<std::size_t>(leaders.size(), 3));
    Candidates all;
    for (const Candidate leader : leaders) {
      for (std::size_t flags = 1; flags < space_.flags.size(); ++flags) all.push_back({leader.configuration, flags});
    }
    return all;
  }

  void reject(Candidate one, std::string why) {
    run_.timings[space_.name(one)] = {.rejected = std::move(why)};
    ++counts_.rejected;
  }

  /// The default, and then those of the others that compile and are right.
  Candidates validate(Candidates batch) {
    std::erase(batch, baseline);
    batch.insert(batch.begin(), baseline);
    std::vector<std::string> faults(batch.size());
    in_parallel(batch.size(), [&](std::size_t i) {
      if (i == 0) return evaluator_.prepare(baseline);
      faults[i] = error_of([&] { return evaluator_.prepare(batch[i]), std::string(); });
    });
    Candidates admitted;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      check_interrupt();
      if (std::ranges::count(checked_, batch[i]) == 0) {
        ++counts_.tried;
        if (faults[i].empty())
          faults[i] = i == 0 ? evaluator_.check(baseline) : error_of([&] { return evaluator_.check(batch[i]); });
      }
      if (i == 0 && !faults[i].empty())
        refuse("cannot tune, since the default, {}, {}", space_.name(baseline), faults[i]);
      if (!faults[i].empty()) {
        reject(batch[i], faults[i]);
        continue;
      }
      checked_.push_back(batch[i]);
      admitted.push_back(batch[i]);
    }
    return admitted;
  }

  /// Interleaved, so that a change of the clock or another program's load meets them all alike.
  void measure(const Candidates& all, int fewest_rounds, int most_rounds) {
    std::vector<std::vector<double>> times(all.size());
    for (int round = 0; round < most_rounds && (round < fewest_rounds || is_within(1)); ++round) {
      for (std::size_t i = 0; i < all.size(); ++i) {
        check_interrupt_in_loop();
        times[i].push_back(evaluator_.time(all[i]));
      }
    }
    for (std::size_t i = 0; i < all.size(); ++i) run_.timings[space_.name(all[i])] = summary(times[i]);
  }

  void try_all(const Candidates& all, double share) {
    const Candidates waiting = untried(all);
    const auto width = static_cast<std::size_t>(std::max(compile_threads(), 2));
    for (std::size_t first = 0; first < waiting.size() && is_within(share); first += width) {
      const auto batch = std::span(waiting).subspan(first, std::min(width, waiting.size() - first));
      measure(validate({batch.begin(), batch.end()}), 1, 3);
    }
  }

  /// By new measurements, since the leaders of many noisy ones were partly lucky.
  void decide() {
    Candidates finalists = ranking(space_.flags.size());
    finalists.resize(std::min<std::size_t>(finalists.size(), 4));
    if (const auto best = stored_best(); best && std::ranges::count(finalists, *best) == 0) finalists.push_back(*best);
    finalists = validate(finalists);
    measure(finalists, 5, 15);

    const auto timing = [&](Candidate one) { return run_.timings.at(space_.name(one)); };
    const cache::Timing reference = timing(baseline);
    std::ranges::sort(finalists, {}, [&](Candidate one) { return timing(one).microseconds; });
    run_.best = run_.baseline = space_.name(baseline);
    for (const Candidate one : finalists) {
      const double gain = reference.microseconds - timing(one).microseconds;
      if (gain <= reference.noise + timing(one).noise + min_gain * reference.microseconds) continue;
      const std::string fault = evaluator_.verify(one);
      if (fault.empty()) {
        run_.best = space_.name(one);
        return;
      }
      reject(one, fault);
    }
  }

  const SearchSpace& space_;
  Evaluator& evaluator_;
  cache::Run& run_;
  double seconds_;
  Stopwatch stopwatch_;
  Candidates checked_;
  Tuning counts_;
};

}  // namespace

Tuning search(const SearchSpace& space, Evaluator& evaluator, cache::Run& run, double seconds) {
  return Search(space, evaluator, run, seconds).go();
}

}  // namespace tilemint::runtime
