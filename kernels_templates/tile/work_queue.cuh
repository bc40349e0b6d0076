// A tile scheduler that only the loader runs. It hands the math warps their work through shared memory, so that they
// spend neither time nor registers on finding it.
#pragma once

#include "tile/register_tile.cuh"

namespace tile {

/// A kernel makes at most one.
template <class Block>
class WorkQueue {
  static_assert(Block::streaming || Block::Signature::queues_work,
                "a WorkQueue needs 'static constexpr bool queues_work = true;' in this kernel");

 public:
  TILE_INLINE explicit WorkQueue(Block /*block*/) {}

  /// Calls find(push), and then work(value) for each push(value). Gives what find() gives. Both kinds of value are
  /// made of uniform scalars, and find() uses no tiles.
  template <class T, class Find, class Work>
  TILE_INLINE auto for_each(Find find, Work work) {
    const auto at_once = [&](const T& value) { work(value); };
    using Result = decltype(find(at_once));
    static_assert(sizeof(T) <= detail::max_queued_bytes && sizeof(Result) <= detail::max_queued_bytes,
                  "a value in a WorkQueue has at most 136 bytes");
#if TILE_HAS_TMA
    if constexpr (!Block::streaming && Block::computes) {
      while (slots_.wait_for_value()) {
        work(slots_.template value<T>());
        slots_.release();
      }
      const Result result = slots_.template value<Result>();
      slots_.release();
      return result;
    } else if constexpr (!Block::streaming) {
      using Plan = typename Block::Plan;
      const Result result = find([&](const T& value) {
        slots_.template push<Plan>(value, true);
        work(value);
      });
      slots_.template push<Plan>(result, false);
      return result;
    } else
#endif
      return find(at_once);
  }

 private:
#if TILE_HAS_TMA
  lowering::QueueSlots slots_;
#endif
};

}  // namespace tile
