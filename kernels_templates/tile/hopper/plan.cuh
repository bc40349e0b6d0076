// How a kernel is laid out on Hopper: one thread loads, and one to three groups of four warps compute.
#pragma once

#include "tile/gpu/common.cuh"
#include "tile/ptx/tma.cuh"

namespace tile::lowering {

using namespace detail;

/// An Output leaves through panels of 16 rows and at most 128 bytes a row, which each warp fills and sends by itself.
inline constexpr int staging_panel_bytes = 16 * 128;

template <class Format>
inline constexpr int panel_cols = least<int>(Format::cols & -Format::cols, 128 / sizeof(typename Format::Element));
template <class Format>
using PanelOf = StorageOf<typename Format::Element, 16, panel_cols<Format>, Format::order>;

/// The barriers of combine(): the Rings of all blocks are idle; the other blocks' sums have landed; they have been
/// read.
TILE_INLINE u32 idle_barrier() { return shared_base() + 16; }
TILE_INLINE u32 landed_barrier() { return shared_base() + 24; }
TILE_INLINE u32 read_barrier() { return shared_base() + 32; }

TILE_INLINE u32 full_barrier(u32 barriers, int stage) { return barriers + 16 * stage; }
TILE_INLINE u32 empty_barrier(u32 barriers, int stage) { return barriers + 16 * stage + 8; }

/// Shared memory holds barriers, the exchange area, the kernel's Rings and Scratch, and then the staging panels.
template <class Kernel>
struct Plan : GpuPlan<1024, 2048> {
  using Signature = detail::Signature<Kernel>;
  static constexpr int groups = Signature::shape.rows == 256 ? 2 : Signature::shape.rows / 64;
  static constexpr int warps = 4 * groups;
  static constexpr int math_threads = 32 * warps;
  static constexpr int resident_blocks = Signature::resident_blocks;
  // Only a whole group can give its registers away. One computing group has enough without, and so must small blocks.
  static constexpr bool moves_registers = groups > 1 && resident_blocks == 1;
  static constexpr int threads = math_threads + (moves_registers ? 128 : 32);
  using RowAxis = FragmentRows<warps, 1>;
  using ColAxis = FragmentCols<1, 1>;
  static constexpr Shape cluster = Signature::cluster;
  static constexpr int members = cluster.rows * cluster.cols;
  static constexpr bool splits = Signature::splits;

  static constexpr int staging_unit = Signature::template has<Use::output> ? warps * staging_panel_bytes : 0;
  static constexpr int budget = shared_budget(resident_blocks);
  static constexpr int stages = Signature::stages_within(budget - resources_offset - staging_unit, 12);
  static constexpr int staging_offset = resources_offset + Signature::shared_bytes(stages);
  static constexpr int staging_panels = clamp((budget - staging_offset) / greatest(staging_unit, 1), 1, 4);
  static constexpr int shared_bytes = staging_offset + staging_panels * staging_unit;
  static_assert(Signature::ring_stages(stages) <= 60, "a kernel's Rings have at most 60 stages together");

  TILE_INLINE static void sync() { ptx::named_barrier(1, math_threads); }
  TILE_INLINE static void publish_shared() {
    ptx::fence_async_shared();
    sync();
  }

  /// The shuffle tells ptxas that the value is the same throughout the warp, so it can live in a uniform register.
  TILE_INLINE static u32 warp() { return __shfl_sync(~0U, threadIdx.x / 32, 0); }
  TILE_INLINE static u32 member() { return blockIdx.x % members; }

  // The blocks that split a tile count as one.
  TILE_INLINE static u32 block_index() { return splits ? ptx::cluster_index() : blockIdx.x; }
  TILE_INLINE static u32 block_count() { return splits ? ptx::cluster_count() : gridDim.x; }
  TILE_INLINE static u32 part() { return splits ? ptx::cluster_member() : 0; }
  TILE_INLINE static u32 parts() { return splits ? ptx::cluster_size() : 1; }
  /// Of those blocks, the one that adds up and stores this warp's rows.
  TILE_INLINE static u32 keeper(u32 of_warp) { return of_warp % parts(); }

  template <class Format>
  static constexpr void describe_box(abi::Parameter& parameter) {
    static_assert((Format::shared_down == 1 || Format::shared_down == cluster.rows) &&
                      (Format::shared_across == 1 || Format::shared_across == cluster.cols),
                  "all Inputs that are Multicast in one direction must span the same number of blocks");
    static_assert(Format::Storage::outer % (8 * Format::sharers) == 0,
                  "a Multicast tile must divide among its blocks into multiples of 8 lines");
    using Box = Either<Format::writable, PanelOf<Format>, typename Format::Storage>;
    parameter.box_inner = Box::panel_elements;
    parameter.box_outer = Box::outer / Format::sharers;
  }

  template <class Entry>
  TILE_INLINE static void start(const Entry& entry) {
    const u32 warp_index = warp();
    set_up(entry, warp_index);
    if (warp_index >= warps) {
      if constexpr (moves_registers) ptx::lower_registers<groups == 2 ? 40 : 32>();
      follow_previous_kernel();
      if (warp_index == warps && ptx::elect_one()) entry.template run_role<false>();
      __syncwarp();
    } else {
      if constexpr (moves_registers) ptx::raise_registers<groups == 2 ? 232 : 160>();
      follow_previous_kernel();
      entry.template run_role<true>();
      if constexpr (staging_unit > 0) ptx::tma_wait_read<0>();
    }
    meet_cluster();  // a peer may still arrive on this block's barriers
  }

 private:
  TILE_INLINE static void meet_cluster() {
    if (members == 1 && parts() == 1) return;
    ptx::cluster_arrive();
    ptx::cluster_wait();
  }

  template <class Entry>
  TILE_INLINE static void set_up(const Entry& entry, u32 warp_index) {
    if (warp_index == 0) {
      entry.template each<Use::ring>([]<class ARing>(const ARing& ring) {
        if (threadIdx.x < ARing::template stages<Block<Kernel, Plan, true>>) {
          ptx::mbarrier_init(full_barrier(ring.barriers, threadIdx.x), 1);
          ptx::mbarrier_init(empty_barrier(ring.barriers, threadIdx.x), warps * (ARing::multicasts ? members : 1));
        }
      });
      ptx::fence_mbarrier_init();
    } else if (warp_index == 1 && parts() > 1 && ptx::elect_one()) {
      ptx::mbarrier_init(idle_barrier(), warps * parts());
      ptx::mbarrier_init(landed_barrier(), warps);
      ptx::mbarrier_init(read_barrier(), warps + 1);
      ptx::fence_mbarrier_init();
    } else if (warp_index == warps && ptx::elect_one()) {
      const auto prefetch = []<class AnOperand>(const AnOperand& operand) {
        if constexpr (AnOperand::Format::aligned) ptx::prefetch_tensor_map(operand.map);
      };
      entry.template each<Use::input>(prefetch);
      entry.template each<Use::output>(prefetch);
    }
    __syncthreads();
    meet_cluster();
  }
};

}  // namespace tile::lowering
