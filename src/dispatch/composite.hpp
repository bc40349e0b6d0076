// An operation that is made of calls of others, with tensors of its own between them. Each of those calls has its own
// problem, and so is planned, tuned, recorded and replayed as if the user had made it.
#pragma once

#include "dispatch/operation.hpp"

namespace tilemint::dispatch {

class Composite {
 public:
  /// It runs first without queueing anything, so that all is checked, and must make the same calls each time.
  using Compose = std::function<void(Composite&)>;

  template <class Arguments>
  static void run(StreamRef stream, const Arguments& arguments, const Compose& compose) {
    const ProfilerRange range(Arguments::name);
    queue(stream, Signature(stream, arguments), compose);
  }
  /// Its line() has a line for each call.
  static Problem problem(const Compose& compose);

  /// Not yet filled. Rows start at multiples of 16 bytes.
  Tensor scratch(DType dtype, Dims extents, bool is_dense = false);
  /// For a call's own scratch: the rest of what the user has lent, if anything.
  [[nodiscard]] Scratch spare() const { return spare_; }

  /// A public function, and the one that gives its problem.
  template <class... Parameters>
  void call(void (*function)(StreamRef, Parameters...), Problem (*problem_of)(Parameters...),
            std::type_identity_t<Parameters>... arguments) {
    stream_ ? function(*stream_, arguments...) : problems_.push_back(problem_of(arguments...));
  }
  template <class Op, class Arguments>
  void call(const Arguments& arguments) {
    stream_ ? void(dispatch::run<Op>(*stream_, arguments)) : problems_.push_back(dispatch::problem_of<Op>(arguments));
  }

 private:
  Composite() = default;
  static void queue(StreamRef stream, const Signature& call, const Compose& compose);

  std::optional<StreamRef> stream_;
  std::vector<Problem> problems_;
  std::byte* data_ = static_cast<std::byte*>(placeholder());
  std::size_t taken_ = 0;
  Scratch spare_{};
};

}  // namespace tilemint::dispatch
