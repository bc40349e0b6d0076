// The slots of a WorkQueue, which are guarded like the stages of a Ring. They lie where the barriers of later stages
// would.
#pragma once

#include "tile/load/tma/barriers.cuh"
#include "tile/shared_tile.cuh"

namespace tile::lowering {

inline constexpr int max_ring_stages_beside_queue = 28;

class QueueSlots {
 public:
  static constexpr int count = 3;

  TILE_INLINE static u32 barriers() { return shared_base() + first_ring_barrier + 16 * max_ring_stages_beside_queue; }

  /// `is_work` is false for the last value.
  template <class Plan, class T>
  TILE_INLINE void push(const T& value, bool is_work) {
    // All lanes store the same, since a wait in one would make ptxas treat all of the loader as divergent.
    if (Plan::loader_warp() == 0) {
      wait(empty_barrier(barriers(), slot()), phase() ^ 1);
      if constexpr (Plan::has_loader_warps) __syncwarp();
      // A struct with padding is stored a byte at a time. That is slow, but takes the fewest registers.
      if constexpr (Plan::uses_setmaxnreg && !Plan::gathers) {
        shared_as<T>(address()) = value;
      } else {
        store_by_words(value);
      }
      shared_as<u32>(address() + max_queued_bytes) = is_work;
      if constexpr (Plan::has_loader_warps) __syncwarp();
      ptx::mbarrier_arrive_if(!Plan::has_loader_warps || threadIdx.x % 32 == 0, full_barrier(barriers(), slot()));
    }
    advance();
  }

  /// Gives whether it is work.
  TILE_INLINE bool wait_for_value() const {
    return wait(full_barrier(barriers(), slot()), phase()) &&
           __all_sync(~0U, shared_as<u32>(address() + max_queued_bytes) != 0);
  }

  /// It is read where it is used, and lasts until release().
  template <class T>
  TILE_INLINE const T& value() const {
    return shared_as<T>(address());
  }

  TILE_INLINE void release() {
    __syncwarp();
    ptx::mbarrier_arrive_if(threadIdx.x % 32 == 0, empty_barrier(barriers(), slot()));
    advance();
  }

 private:
  /// Volatile, or else the words would be joined into vectors, which take more registers.
  template <class T>
  TILE_INLINE void store_by_words(const T& value) const {
    struct Words {
      u32 at[ceil_div(sizeof(T), 4)];
    };
    union Padded {
      T value;
      Words words;
    };
    const auto words = bit_cast<Words>(Padded{value});
    static_for<0, sizeof(Words) / 4>([&](int i) { shared_as<volatile u32>(address() + 4 * i) = words.at[i]; });
  }

  static constexpr int slot_bytes = round_up(max_queued_bytes + 4, 16);
  static_assert(count * (16 + slot_bytes) <= 16 * (max_ring_stages - max_ring_stages_beside_queue));

  TILE_INLINE int slot() const { return static_cast<int>(position_ / 2); }
  TILE_INLINE u32 phase() const { return position_ % 2; }
  TILE_INLINE u32 address() const { return barriers() + 16 * count + slot() * slot_bytes; }
  TILE_INLINE void advance() { position_ = slot() == count - 1 ? phase() ^ 1 : position_ + 2; }

  u32 position_ = 0;  ///< The slot and its phase, in one register.
};

}  // namespace tile::lowering
