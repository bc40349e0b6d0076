// An operation's problems and plans, as the code that serves all operations sees them.
#pragma once

#include <any>
#include <functional>

#include "dispatch/launches.hpp"
#include "tilemint/tune.hpp"

namespace tilemint {

/// What a Problem stands for: one problem, or all those of a line with ranges.
class detail::AnyProblem {
 public:
  AnyProblem() = default;
  AnyProblem(const AnyProblem&) = delete;
  AnyProblem& operator=(const AnyProblem&) = delete;
  virtual ~AnyProblem() = default;

  /// What calls may need on any GPU of a target, tuned or not.
  struct Needs {
    std::vector<Kernel> kernels;
    std::size_t scratch_bytes = 0;
  };

  [[nodiscard]] virtual std::string line() const = 0;
  virtual void for_each(const std::function<void(const AnyProblem&)>& visit) const { visit(*this); }
  [[nodiscard]] virtual Needs needs(const Target& target) const = 0;
  /// Loads what a call on this stream will run.
  virtual void load(StreamRef stream) const = 0;
  [[nodiscard]] virtual Trial run(StreamRef stream) const = 0;
  [[nodiscard]] virtual Tuning tune(StreamRef stream, const TuneOptions& options) const = 0;
};

namespace dispatch {

/// Which plans are wanted.
struct Search {
  enum Kind {
    usual,    ///< Those that the default is chosen from. There is at least one.
    wide,     ///< Those that the tuner may choose. With none, the problem is not tuned.
    general,  ///< Fallbacks, if any: for each size of such a problem, one serves it within the default's scratch.
  };

  Kind kind = usual;
  std::string_view name{};  ///< If this is given, plans of other names may be left out.
};

template <class Plan>
struct Estimated {
  Plan plan;
  double microseconds = 0;
};

/// The default is the first of those with the lowest estimate.
template <class Plan>
using Plans = std::vector<Estimated<Plan>>;

class SingleProblem;
/// An operation's enqueue(), bound to the tensors of a call.
using Enqueue = std::function<void(const std::any& plan, Launches&)>;

/// Random tensors that make a problem, and a check of the results in double precision.
class AnyReference {
 public:
  AnyReference() = default;
  AnyReference(const AnyReference&) = delete;
  AnyReference& operator=(const AnyReference&) = delete;
  virtual ~AnyReference() = default;

  /// Calls f(signature, the problem that it has, enqueue) for a call with the tensors.
  virtual void with_call(const std::function<void(const Signature&, const SingleProblem&, const Enqueue&)>& f) = 0;
  /// Queues that call as a user would.
  virtual void run() = 0;
  /// The reference has these as SampleCall describes them.
  virtual void poison() = 0;
  virtual double error(bool thorough) = 0;
  virtual void count_work(Trial& trial) = 0;
};

class SingleProblem : public detail::AnyProblem {
 public:
  [[nodiscard]] Needs needs(const Target& target) const final;
  void load(StreamRef stream) const final;
  [[nodiscard]] Trial run(StreamRef stream) const override;
  [[nodiscard]] Tuning tune(StreamRef stream, const TuneOptions& options) const final;

  [[nodiscard]] Footprint footprint(const std::any& plan, const Target& target) const;
  /// In the order of their estimates.
  [[nodiscard]] std::vector<std::any> ranked_plans(const Target& target, Search search) const;

  [[nodiscard]] virtual bool is_empty() const = 0;
  [[nodiscard]] virtual Key key(StreamRef stream) const = 0;
  [[nodiscard]] virtual std::any default_plan(const Target& target) const = 0;
  [[nodiscard]] virtual Plans<std::any> plans(const Target& target, Search search) const = 0;
  /// As a tuning record has it.
  [[nodiscard]] virtual std::string name_of(const std::any& plan) const = 0;
  virtual void dry_run(const std::any& plan, Launches& to) const = 0;

  /// Whether it has code of the user's, whose results no reference knows.
  [[nodiscard]] virtual bool has_user_code() const = 0;
  [[nodiscard]] virtual std::unique_ptr<AnyReference> reference(StreamRef stream) const = 0;
  /// The problem whose tensors the tuner uses for this one, and how far a candidate may be from the default.
  [[nodiscard]] virtual std::unique_ptr<SingleProblem> for_tuning() const = 0;
  [[nodiscard]] virtual std::optional<double> tolerance() const = 0;
  [[nodiscard]] virtual std::optional<DType> output_type() const = 0;
};

}  // namespace dispatch
}  // namespace tilemint
