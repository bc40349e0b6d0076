// Conditional nodes: parts of a graph that run or repeat by a flag on the device. See docs/graphs.md.
#pragma once

#include <memory>
#include <utility>

#include "tilemint/detail.hpp"
#include "tilemint/stream.hpp"
#include "tilemint/tensor.hpp"

namespace tilemint {

/// Adds a conditional node to a stream that is being captured, by this library or by the host program. Until finish(),
/// work on body() goes into that node. Without finish(), the body keeps the work so far, and never repeats.
/// A host program must not end its own capture before that.
class TILEMINT_API Conditional {
 public:
  enum class Kind {
    once = 0,  ///< The body runs if the flag is not zero.
    loop = 1,  ///< It runs while the flag is not zero, so it must clear the flag in the end.
  };

  /// `flag` is one bool or integer. It is read when the graph gets there, and in a loop after each round too.
  Conditional(StreamRef stream, Kind kind, const Tensor& flag);
  Conditional(const Conditional&) = delete;
  Conditional& operator=(const Conditional&) = delete;
  ~Conditional();

  /// It has the multiprocessors of the outer stream, and lasts as long as this object.
  [[nodiscard]] StreamRef body() const;

  void finish();
  /// What the destructor does, while the body's stream stays valid.
  void abandon() noexcept;

 private:
  std::unique_ptr<detail::ConditionalState> state_;
};

/// Captures `queue(body)` as work that runs if the flag is set.
template <class Queue>
void run_if(StreamRef stream, const Tensor& flag, Queue&& queue) {
  Conditional conditional(stream, Conditional::Kind::once, flag);
  std::forward<Queue>(queue)(conditional.body());
  conditional.finish();
}

/// Captures `queue(body)` as work that repeats while the flag is set.
template <class Queue>
void run_while(StreamRef stream, const Tensor& flag, Queue&& queue) {
  Conditional conditional(stream, Conditional::Kind::loop, flag);
  std::forward<Queue>(queue)(conditional.body());
  conditional.finish();
}

}  // namespace tilemint
