// The order in which candidates are tried, and the rule by which one wins. It knows nothing of a GPU.
#pragma once

#include "runtime/tuner/results.hpp"
#include "tilemint/tune.hpp"

namespace tilemint::runtime {

/// Positions in a SearchSpace.
struct Candidate {
  std::size_t configuration = 0;
  std::size_t flags = 0;

  auto operator<=>(const Candidate&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm on <=>
};

/// The first of each list is the default. Earlier configurations are tried sooner.
struct SearchSpace {
  std::vector<std::string> configurations;
  std::vector<Flags> flags;

  [[nodiscard]] std::string name(Candidate of) const {
    return name_of(configurations[of.configuration], flags[of.flags]);
  }
};

class Evaluator {
 public:
  Evaluator() = default;
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  virtual ~Evaluator() = default;

  /// Compiles and loads. It is called from several threads at once.
  virtual void prepare(Candidate candidate) = 0;
  /// Empty if its results are right; otherwise what is wrong. The default comes first.
  virtual std::string check(Candidate candidate) = 0;
  /// One measurement, in microseconds.
  virtual double time(Candidate candidate) = 0;
  /// A more expensive check, which only a winner gets.
  virtual std::string verify(Candidate /*candidate*/) { return ""; }
};

/// Tries candidates that `run` has no timing for, adds those, and sets its choice. If there are none and its choice
/// stands, the evaluator is not called. Returns the counts.
Tuning search(const SearchSpace& space, Evaluator& evaluator, cache::Run& run, double seconds);

}  // namespace tilemint::runtime
