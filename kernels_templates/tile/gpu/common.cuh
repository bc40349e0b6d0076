// What every plan on a GPU has in common.
#pragma once

#include "tile/core/block.cuh"
#include "tile/ptx/sync.cuh"
#include "tile/register_tile.cuh"

namespace tile::detail {

extern __shared__ __align__(1024) u8 shared_memory[];

TILE_INLINE u32 shared_base() { return static_cast<u32>(__cvta_generic_to_shared(shared_memory)); }

/// Programmatic dependent launch: from sm_90 on, a kernel starts while the one before it drains, and waits just before
/// it touches global memory.
inline constexpr bool has_dependent_launch = __CUDA_ARCH__ >= 900;

TILE_INLINE void follow_previous_kernel() {
  if constexpr (has_dependent_launch) {
    ptx::wait_for_previous_kernel();
    ptx::allow_next_kernel();
  }
}

/// Each line of 64 bytes of the parameters misses the constant cache once, which takes about 0.3 us. A kernel that has
/// many therefore reads them all together, while the one before it ends. `first` is a __grid_constant__.
template <int lines>
TILE_INLINE void prefetch_parameters(const void* first) {
  // With an address that is not uniform the reads do not wait for one another, and with a use they are kept.
  const u32* const words = static_cast<const u32*>(first) + threadIdx.x / 32 % 16;
  u32 all = 0;
  static_for<0, lines>([&](int line) { all ^= words[16 * line]; });
  if (all == 0x9E3779B9) __nanosleep(0);
}

/// Where a debug kernel keeps the address of the word through which it reports a deadlock.
TILE_INLINE volatile u32*& fault_word() { return *reinterpret_cast<volatile u32**>(shared_memory); }

/// Where the Rings' barriers begin, after the fault word's address and Hopper's own barriers.
inline constexpr int first_ring_barrier = 48;

/// The shared memory of each of several blocks on one multiprocessor. The system keeps 1 KiB for every block.
constexpr int shared_budget(int resident_blocks) { return (TILE_SHARED_BYTES + 1024) / resident_blocks - 1024; }

/// Shared memory starts with the fault word's address; the exchange area for reductions follows at `ExchangeOffset`.
template <int ExchangeOffset, int ExchangeBytes>
struct GpuPlan {
  static constexpr int exchange_bytes = ExchangeBytes;
  static constexpr int resources_offset = round_up(ExchangeOffset + ExchangeBytes, 1024);
  static constexpr Shape cluster{1, 1};
  static constexpr int stages = 0;
  static constexpr bool splits = false;

  TILE_INLINE static u32 block_index() { return blockIdx.x; }
  TILE_INLINE static u32 block_count() { return gridDim.x; }
  TILE_INLINE static u32 part() { return 0; }
  TILE_INLINE static u32 parts() { return 1; }
  TILE_INLINE static void* exchange() { return shared_memory + ExchangeOffset; }
  TILE_INLINE static void sync() { __syncthreads(); }
  TILE_INLINE static void publish_shared() { __syncthreads(); }

  /// The value of a lane, whose number is `relative` to this lane's by exclusive or.
  template <bool relative = false, class T>
  TILE_INLINE static T shuffle(T value, int lane) {
    u32 words[ceil_div(sizeof(T), 4)] = {};
    memcpy(words, &value, sizeof(T));
    TILE_UNROLL
    for (u32& word : words) word = relative ? __shfl_xor_sync(~0U, word, lane) : __shfl_sync(~0U, word, lane);
    memcpy(&value, words, sizeof(T));
    return value;
  }

  /// A value that is the same throughout the warp. The shuffle tells ptxas so, so it can live in a uniform register.
  template <class T>
  TILE_INLINE static T warp_uniform(T value) {
    return __shfl_sync(~0U, value, 0);
  }

  /// Whether this holds in any lane of the warp.
  TILE_INLINE static bool warp_any(bool holds) { return __any_sync(~0U, holds); }

  static constexpr int lanes = 32;
  TILE_INLINE static u32 warp_sum(u32 value) { return __reduce_add_sync(~0U, value); }

  /// The greatest f(i) for i in [begin, end), and at least `floor`. The warp's lanes share the work.
  template <class F>
  TILE_INLINE static int warp_max(int begin, int end, int floor, F f) {
    int most = floor;
    TILE_NO_UNROLL
    for (int first = begin + static_cast<int>(opaque(threadIdx.x) % 32); first < end; first += 4 * 32)
      static_for<0, 4>([&](int i) { most = max(most, f(min(first + 32 * i, end - 1))); });
    return __reduce_max_sync(~0U, most);
  }

  /// See dynamic_items().
  template <class Block>
  TILE_INLINE static u32 draw(u32* counter, u32 count, u32 /*round*/) {
    u32& drawn = *static_cast<u32*>(exchange());
    if (threadIdx.x == 0) drawn = atomicInc(counter, count - 1);
    __syncthreads();
    const u32 number = drawn;
    __syncthreads();
    return number;
  }
  template <class Block>
  TILE_INLINE static void end_draws(u32 /*rounds*/) {}

  /// Fills in a parameter's tensor map box, if the lowering copies with TMA.
  template <class Format>
  static constexpr void describe_box(abi::Parameter& /*parameter*/) {}

  /// Runs the kernel as one role.
  template <class Entry>
  TILE_INLINE static void start(const Entry& entry) {
    if constexpr (TILE_DEBUG) __syncthreads();
    if (TILE_HAS_TMA && threadIdx.x < 32) entry.prefetch_parameters();
    follow_previous_kernel();
    entry.template run_role<Role::math>();
  }
};

}  // namespace tile::detail
