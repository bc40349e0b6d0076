// The plan of a kernel without products, on any GPU: neighbouring threads move neighbouring 16 bytes.
#pragma once

#include "tile/gpu/common.cuh"
#include "tile/ptx/shared.cuh"

namespace tile::detail {

template <class Kernel>
struct StreamingLayout {
  static constexpr Shape shape = Signature<Kernel>::shape;
  static constexpr int run = Signature<Kernel>::layout_for(shape).run;
  static constexpr int runs_in_row = shape.cols / run;
  static constexpr int col_lanes = min(bit_ceil(runs_in_row), 32);
  static constexpr int row_lanes = 32 / col_lanes;

  // Up to eight warps share the tile, and more only when a thread would hold over 32 elements.
  static constexpr int wanted_warps =
      side_or(Signature<Kernel>::warps, clamp(bit_ceil(ceil_div(shape.rows* shape.cols, 32 * 32)), 8, 32));
  // Rows get the warps first, since a reduction within one warp needs no barrier.
  static constexpr int row_warps = min(wanted_warps, bit_ceil(ceil_div(shape.rows, row_lanes)));
  static constexpr int col_warps = min(wanted_warps / row_warps, bit_ceil(ceil_div(runs_in_row, col_lanes)));
  static constexpr int threads = 32 * row_warps * col_warps;
};

template <class Kernel, class Layout = StreamingLayout<Kernel>>
struct StreamingPlan : GpuPlan<16, Layout::threads * 16> {
  using RowAxis = Axis<Layout::row_warps, 1, Layout::row_lanes, 1, Layout::col_warps, Layout::col_lanes>;
  using ColAxis = Axis<Layout::col_warps, 1, Layout::col_lanes, Layout::run, 1, 1>;
  static constexpr int threads = Layout::threads;
  // Asked for one block, ptxas would spend registers freely. With 0 it aims for many, which hide the latency of memory.
  static constexpr int resident_blocks =
      Signature<Kernel>::resident_blocks > 1 ? Signature<Kernel>::resident_blocks : 0;

#if TILE_HAS_TMA
  static constexpr bool splits = Signature<Kernel>::splits;
#endif
  // The blocks that share a tile send a value for each row to one another's inbox, in distributed shared memory.
  // In a tile of several rows, a row's last slot is for their total.
  static constexpr int inbox_barrier = 8;
  static constexpr int inbox_offset = 16 + threads * 16;
  static constexpr int slots = Layout::shape.rows == 1 ? abi::max_row_split : abi::max_split + 1;
  static constexpr int shared_bytes = inbox_offset + (StreamingPlan::splits ? 32 * slots * Layout::shape.rows : 0);

  TILE_INLINE static u32 block_index() { return StreamingPlan::splits ? ptx::cluster_index() : blockIdx.x; }
  TILE_INLINE static u32 block_count() { return StreamingPlan::splits ? ptx::cluster_count() : gridDim.x; }
  TILE_INLINE static u32 part() { return StreamingPlan::splits ? ptx::cluster_rank() : 0; }
  TILE_INLINE static u32 parts() { return StreamingPlan::splits ? ptx::cluster_size() : 1; }

  template <class Entry>
  TILE_INLINE static void start(const Entry& entry) {
    if constexpr (StreamingPlan::splits) open_inbox();
    StreamingPlan::GpuPlan::start(entry);
    if constexpr (StreamingPlan::splits) ptx::cluster_wait();
  }

  /// The values are counted on a barrier in shared memory, since one that released ordinary stores to the cluster would
  /// wait for all of this block's earlier writes.
  template <class Column, class F>
  TILE_INLINE static void reduce_across_cluster(Column& column, F f) {
    using T = typename Column::Element;
    using Rows = typename Column::RowSide;
    constexpr int messages = ceil_div(sizeof(T), 16);
    const u32 barrier = shared_base() + inbox_barrier;
    const auto slot = [](int i, u32 from) { return inbox_offset + 32 * (Rows::coordinate(i) * slots + from); };
    const auto at = [&](int i, u32 from) -> T& { return *reinterpret_cast<T*>(shared_memory + slot(i, from)); };
    const auto send = [&](int i, u32 rank) {
      float words[messages][4] = {};
      memcpy(words, &column.registers.at[i][0], sizeof(T));
      const u32 to = ptx::map_to_rank(shared_base() + slot(i, part()), rank);
      static_for<0, messages>([&](int n) { ptx::st_async(to + 16 * n, words[n], ptx::map_to_rank(barrier, rank)); });
    };
    if (parts() == 1) return;
    ptx::cluster_wait();
    if (threadIdx.x == 0) ptx::mbarrier_arrive_expect_tx(barrier, parts() * Column::rows * messages * 16);
    if constexpr (Column::rows == 1) {
      // Every thread has the value, so a lane can serve each block, and each warp can reduce them by itself.
      if (threadIdx.x < parts()) send(0, threadIdx.x);
      ptx::mbarrier_wait(barrier, 0);
      const u32 own = threadIdx.x % slots;
      T total = at(0, min(own, parts() - 1));
      TILE_UNROLL
      for (u32 distance = 1; distance < slots; distance *= 2) {
        if (distance == abi::max_split && parts() <= distance) break;
        const T both = f(total, StreamingPlan::template shuffle<true>(total, distance));
        if (own + distance < parts()) total = both;
      }
      column.registers.at[0][0] = StreamingPlan::shuffle(total, 0);
      __syncthreads();
    } else {
      const auto each_own_row = [](auto g) {
        each_register<Column>([&](int i, int /*j*/) {
          if (Rows::owns(i) && Column::ColSide::owns(0)) g(i);
        });
      };
      each_own_row([&](int i) {
        TILE_NO_UNROLL
        for (u32 rank = 0; rank < parts(); ++rank) send(i, rank);
      });
      each_own_row([&](int i) {
        ptx::mbarrier_wait(barrier, 0);
        T total = at(i, 0);
        TILE_NO_UNROLL
        for (u32 rank = 1; rank < parts(); ++rank) total = f(total, at(i, rank));
        at(i, slots - 1) = total;
      });
      __syncthreads();
      each_register<Column>([&](int i, int /*j*/) {
        if (Rows::exists(i)) column.registers.at[i][0] = at(i, slots - 1);
      });
      // The cluster's barrier is relaxed, and would not keep the next total from overtaking these reads.
      __syncthreads();
    }
    if (threadIdx.x == 0) ptx::mbarrier_invalidate(barrier);
    open_inbox();
  }

 private:
  /// Arriving at the cluster's barrier tells the others that they may send.
  TILE_INLINE static void open_inbox() {
    if (threadIdx.x == 0) {
      ptx::mbarrier_init(shared_base() + inbox_barrier, 1);
      ptx::fence_mbarrier_init();
    }
    ptx::cluster_arrive();
  }
};

}  // namespace tile::detail
