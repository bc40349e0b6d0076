// Warp specialization on Hopper: one producer thread, the loader, issues TMA, and one to three math warpgroups consume.
#pragma once

#include "tile/gpu/common.cuh"
#include "tile/ptx/tma.cuh"

namespace tile::lowering {

using namespace detail;

/// An Output leaves through panels of 16 rows and at most 128 bytes a row, which each warp fills and sends by itself.
inline constexpr int staging_panel_bytes = 16 * 128;

template <class Format>
inline constexpr int panel_cols = detail::min<int>(Format::cols & -Format::cols,
                                                   128 / sizeof(typename Format::Element));
template <class Format>
using PanelOf = SharedLayoutOf<typename Format::Element, 16, panel_cols<Format>, Format::order>;

/// Named barriers: of all math warps, of the block's start, and for each warpgroup its own and that of its ping-pong.
inline constexpr int math_barrier = 1;
inline constexpr int set_up_barrier = 2;
inline constexpr int first_warpgroup_barrier = 3;
inline constexpr int first_ping_pong_barrier = 6;

/// Tells the loader that the cluster is set up and that the kernel before this one has ended.
TILE_INLINE u32 start_barrier() { return shared_base() + 8; }

/// The barriers of combine(): the Rings of all blocks are idle; the other blocks' accumulators have arrived; they
/// have been read.
TILE_INLINE u32 idle_barrier() { return shared_base() + 16; }
TILE_INLINE u32 received_barrier() { return shared_base() + 24; }
TILE_INLINE u32 read_barrier() { return shared_base() + 32; }

TILE_INLINE const void* edge_map(const TensorMap* map) {
  return reinterpret_cast<const u8*>(map) + abi::tensor_map_bytes;
}

TILE_INLINE u32 full_barrier(u32 barriers, int stage) { return barriers + 16 * stage; }
TILE_INLINE u32 empty_barrier(u32 barriers, int stage) { return barriers + 16 * stage + 8; }

/// Shared memory holds barriers, the exchange area, the kernel's Rings and Scratch, and then the staging panels.
template <class Kernel>
struct Plan : GpuPlan<1024, 2048> {
  using Signature = detail::Signature<Kernel>;
  static constexpr bool ping_pongs = Signature::overlap == Overlap::ping_pong;
  static constexpr int warpgroups = ping_pongs || Signature::shape.rows == 256 ? 2 : Signature::shape.rows / 64;
  static constexpr int math_warps = 4 * warpgroups;
  static constexpr int warps = ping_pongs ? 4 : math_warps;  ///< Those that share a tile.
  static constexpr int math_threads = 32 * math_warps;
  static constexpr int resident_blocks = Signature::resident_blocks;
  // Only a whole warpgroup can give its registers away. One math warpgroup has enough without; so must small blocks.
  static constexpr bool uses_setmaxnreg = warpgroups > 1 && resident_blocks == 1;
  // A loader needs more if it looks up pages, and with three warpgroups if it fetches a product's operands together.
  static constexpr int math_registers = warpgroups == 2               ? (Signature::has_pages ? 224 : 232)
                                        : Signature::has_operand_ring ? 152
                                                                      : 160;
  static constexpr int loader_registers = (warpgroups == 2 ? 504 : 512) - warpgroups * math_registers;
  static constexpr int threads = math_threads + (uses_setmaxnreg ? 128 : 32);
  using RowAxis = FragmentRows<warps, 1>;
  using ColAxis = FragmentCols<1, 1>;
  static constexpr Shape cluster = Signature::cluster;
  static constexpr int cluster_size = cluster.rows * cluster.cols;
  static constexpr bool splits = Signature::splits;

  static constexpr int staging_unit =
      Signature::template has<ParameterKind::output> ? math_warps * staging_panel_bytes : 0;
  static constexpr int budget = shared_budget(resident_blocks);
  static constexpr int stages_beside(int panels) {
    return Signature::stages_within(budget - resources_offset - panels * staging_unit, 12);
  }
  // With one panel, a warp waits for each copy before it fills the next. A long ring can spare a stage for a second.
  static constexpr int stages = stages_beside(stages_beside(2) >= 6 ? 2 : 1);
  static constexpr int staging_offset = resources_offset + Signature::shared_bytes(stages);
  static constexpr int staging_panels = clamp((budget - staging_offset) / detail::max(staging_unit, 1), 1, 4);
  static constexpr int shared_bytes = staging_offset + staging_panels * staging_unit;
  static_assert(Signature::ring_stages(stages) <= 60, "a kernel's Rings have at most 60 stages together");

  static_assert(!ping_pongs || (!splits && resident_blocks == 1 && Signature::shape.rows <= 128));

  TILE_INLINE static void sync() { ptx::named_barrier(math_barrier, math_threads); }
  TILE_INLINE static void publish_shared() {
    ptx::fence_proxy_async();
    sync();
  }

  TILE_INLINE static u32 warp_in_block() { return warp_uniform(threadIdx.x / 32); }
  /// Among those that share a tile.
  TILE_INLINE static u32 warp() { return ping_pongs ? warp_in_block() % warps : warp_in_block(); }
  /// Which of the two warpgroups of a ping-pong this is.
  TILE_INLINE static u32 turn() { return warp_in_block() / warps; }
  TILE_INLINE static u32 cluster_rank() { return blockIdx.x % cluster_size; }

  // The blocks that split a tile count as one.
  TILE_INLINE static u32 block_index() { return splits ? ptx::cluster_index() : blockIdx.x; }
  TILE_INLINE static u32 block_count() { return splits ? ptx::cluster_count() : gridDim.x; }
  TILE_INLINE static u32 part() { return splits ? ptx::cluster_rank() : 0; }
  TILE_INLINE static u32 parts() { return splits ? ptx::cluster_size() : 1; }
  /// Of those blocks, the one that reduces and stores this warp's rows.
  TILE_INLINE static u32 owner(u32 of_warp) { return of_warp % parts(); }

  template <class Format>
  static constexpr void describe_box(abi::Parameter& parameter) {
    static_assert((Format::multicast_down == 1 || Format::multicast_down == cluster.rows) &&
                      (Format::multicast_across == 1 || Format::multicast_across == cluster.cols),
                  "all Inputs that are Multicast in one direction must span the same number of blocks");
    static_assert(Format::SharedLayout::outer % (8 * Format::multicast_size) == 0,
                  "a Multicast tile must divide among its blocks into multiples of 8 lines");
    using Box = conditional_t<Format::writable, PanelOf<Format>, typename Format::SharedLayout>;
    parameter.box_inner = Box::panel_elements;
    parameter.box_outer = Format::writable ? Box::outer : Format::piece_lines / Format::multicast_size;
    parameter.edge_map_offset = Format::stops_at_edge ? 1 : 0;  // until the maps are laid out
  }

  template <class Entry>
  TILE_INLINE static void start(const Entry& entry) {
    const u32 warp_index = warp_in_block();
    set_up(entry, warp_index);
    if (clustered()) ptx::cluster_arrive();
    if constexpr (TILE_DEBUG) __syncthreads();

    if (warp_index >= math_warps) {
      if (!clustered()) ptx::named_barrier_arrive(set_up_barrier, threads);
      if constexpr (uses_setmaxnreg) ptx::setmaxnreg_dec<loader_registers>();
      if (warp_index == math_warps && ptx::elect_one()) {
        if constexpr (!Signature::looks_ahead) wait_for_start();
        entry.template run_role<false>();
        // Any sooner, the next kernel's blocks would crowd onto the first free multiprocessors and fetch too early.
        ptx::allow_next_kernel();
      }
      __syncwarp();
      if (clustered()) ptx::cluster_wait();
    } else {
      if (clustered()) ptx::cluster_wait();
      if (!clustered()) ptx::named_barrier(set_up_barrier, threads);
      ptx::wait_for_previous_kernel();
      if (threadIdx.x == 0) ptx::mbarrier_arrive(start_barrier());
      if constexpr (uses_setmaxnreg) ptx::setmaxnreg_inc<math_registers>();
      entry.template run_role<true>();
    }

    // A peer may still arrive on this block's barriers, and TMA still read its panels.
    if (clustered()) ptx::cluster_arrive();
    if constexpr (staging_unit > 0) ptx::tma_wait_read<0>();
    if (clustered()) ptx::cluster_wait();
  }

  TILE_INLINE static void wait_for_start() {
    ptx::mbarrier_wait(start_barrier(), 0);
    ptx::wait_for_previous_kernel();
  }

 private:
  TILE_INLINE static bool clustered() { return cluster_size > 1 || parts() > 1; }

  /// A short kernel spends a tenth of its time here, so the warps share the work, and the loader waits for none of it
  /// before it finds its first tile. One thread makes a run of barriers: ptxas turns a barrier for each lane into a
  /// slow loop.
  template <class Entry>
  TILE_INLINE static void set_up(const Entry& entry, u32 warp_index) {
    if (warp_index == math_warps && ptx::elect_one()) ptx::mbarrier_init(start_barrier(), 1);
    if (warp_index == 1 && ptx::elect_one()) prefetch_maps(entry);
    if (warp_index == 2 && ptx::elect_one()) {
      entry.template each<ParameterKind::ring>([]<class ARing>(const ARing& ring) {
        static_for<0, ARing::template stages<Block<Kernel, Plan, true>>>([&](int stage) {
          ptx::mbarrier_init(full_barrier(ring.barriers, stage), 1);
          ptx::mbarrier_init(empty_barrier(ring.barriers, stage), warps * (ARing::multicasts ? cluster_size : 1));
        });
      });
    }
    if (warp_index == 3 && parts() > 1 && ptx::elect_one()) {
      ptx::mbarrier_init(idle_barrier(), warps * parts());
      ptx::mbarrier_init(received_barrier(), warps);
      ptx::mbarrier_init(read_barrier(), warps + 1);
    }
    ptx::fence_mbarrier_init();
    __syncwarp();
  }

  template <class Entry>
  TILE_INLINE static void prefetch_maps(const Entry& entry) {
    const auto prefetch = []<class AnOperand>(const AnOperand& operand) {
      using Format = typename AnOperand::Format;
      if constexpr (Format::aligned) ptx::prefetch_tensor_map(operand.map);
      if constexpr (Format::stops_at_edge) {
        const auto lines = static_cast<u32>(Format::order == row_major ? operand.rows() : operand.cols());
        if (lines % (Format::SharedLayout::outer / Format::multicast_size) != 0)
          ptx::prefetch_tensor_map(edge_map(operand.map));
      }
    };
    entry.template each<ParameterKind::input>(prefetch);
    entry.template each<ParameterKind::output>(prefetch);
  }
};

}  // namespace tile::lowering
