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

  /// The greatest f(i) for i in [begin, end), and at least `floor`. The warp's lanes share the work.
  template <class F>
  TILE_INLINE static int warp_max(int begin, int end, int floor, F f) {
    int most = floor;
    TILE_NO_UNROLL
    for (int first = begin + static_cast<int>(threadIdx.x % 32); first < end; first += 4 * 32)
      static_for<0, 4>([&](int i) { most = max(most, f(min(first + 32 * i, end - 1))); });
    return __reduce_max_sync(~0U, most);
  }

  /// Fills in a parameter's tensor map box, if the lowering copies with TMA.
  template <class Format>
  static constexpr void describe_box(abi::Parameter& /*parameter*/) {}

  /// Runs the kernel as one role.
  template <class Entry>
  TILE_INLINE static void start(const Entry& entry) {
    if constexpr (TILE_DEBUG) __syncthreads();
    follow_previous_kernel();
    entry.template run_role<true>();
  }
};

/// Tensor cores take 32 bytes of k at a time.
template <class Right>
inline constexpr int k_slices = Right::rows * sizeof(typename Right::Element) / 32;

/// The four registers that hold rows 16 * `block`... and columns 16 * `step`... of a tile, as an MMA's A fragment.
template <class T, class ATile>
TILE_INLINE void pack_fragment(u32 (&fragment)[4], const ATile& tile, int block, int step) {
  TILE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const auto* const pair = &tile.registers.at[2 * block + i % 2][4 * step + i / 2 * 2];
    fragment[i] = pack<T>(pair[0], pair[1]);
  }
}

/// Tensor cores transpose only 16-bit elements, so a left operand of tf32 that is not K-major goes through registers.
template <class Left>
inline constexpr bool is_transposed_tf32 = false;
template <class Left>
requires(is_shared_tile<Left>) inline constexpr bool is_transposed_tf32<Left> =
    is_same_v<typename Left::Element, tf32> && Left::order == column_major;

/// The A fragment of such a tile, for 16 rows from `row` on and columns 8 * `slice`... Odd lanes read their two columns
/// in the other order, so that the lanes meet in no bank.
template <class Shared>
TILE_INLINE void load_transposed_fragment(u32 (&fragment)[4], const Shared& tile, int row, int slice) {
  const u32 lane = threadIdx.x % 32;
  const bool is_odd = lane % 2 == 1;
  const auto word = [&](int half, u32 col) {
    return (&shared_as<u32>(tile.address_of(row + 8 * half + lane / 4, col)))[slice * 2 * Shared::SharedLayout::width];
  };
  static_for<0, 2>([&](int half) {
    const u32 first = word(half, lane % 4 + (is_odd ? 4 : 0));
    const u32 second = word(half, lane % 4 + (is_odd ? 0 : 4));
    fragment[half] = is_odd ? second : first;
    fragment[half + 2] = is_odd ? first : second;
  });
}

}  // namespace tile::detail
