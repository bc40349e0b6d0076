// Warp specialization: the loader produces, and one to three math warpgroups consume. The loader is one thread that
// issues TMA, or whole warps if it looks up pages, gathers rows or scans ranges.
#pragma once

#include "tile/load/tma/queue.cuh"
#include "tile/load/tma/sums.cuh"
#include "tile/ptx/shared.cuh"
#include "tile/ptx/tma.cuh"

namespace tile::lowering {

/// An Output leaves through panels of 16 rows and at most 128 bytes a row, which each warp fills and sends by itself.
inline constexpr int staging_panel_bytes = 16 * 128;

template <class Format>
inline constexpr int panel_cols = detail::min<int>(Format::cols & -Format::cols,
                                                   128 / sizeof(typename Format::Element));
template <class Format>
using PanelOf = SharedLayoutOf<typename Format::Element, 16, panel_cols<Format>, Format::order>;

TILE_INLINE const void* edge_map(const TensorMap* map) {
  return reinterpret_cast<const u8*>(map) + abi::tensor_map_bytes;
}

/// Shared memory holds barriers, the exchange area, the kernel's Rings and Scratch, and then the staging panels.
template <class Kernel>
struct Plan : GpuPlan<1024, 2048> {
  using Signature = detail::Signature<Kernel>;
  static constexpr bool ping_pongs = Signature::overlap == Overlap::ping_pong;
  static constexpr int warpgroups = ping_pongs ? 2 : Signature::warpgroups;
  static constexpr bool gathers = Signature::gathers;
  static constexpr bool has_loader_warps = Signature::has_loader_warps;
  static constexpr bool has_sums = Signature::sum_buffers > 0;
  // One warp cannot issue the copies of small pages as fast as a multiprocessor uses them.
  static constexpr int loader_warps = gathers || (Signature::has_pages && Signature::resident_blocks == 1) ? 4 : 1;
  static constexpr int loader_threads = has_loader_warps ? 32 * loader_warps : 1;
  static constexpr int math_warps = 4 * warpgroups;
  static constexpr int warps = ping_pongs ? 4 : math_warps;  ///< Those that share a tile.
  static constexpr int math_threads = 32 * math_warps;
  static constexpr int resident_blocks = Signature::resident_blocks;
  // Only a whole warpgroup can give its registers away. One math warpgroup has enough without; so must small blocks.
  static constexpr bool uses_setmaxnreg = warpgroups > 1 && resident_blocks == 1;
  static constexpr int find_math_registers() {
    // A loader needs more if it finds the work, looks up pages or rows or fetches many tiles in a step or some early,
    // and beside three warpgroups if it fetches a product's operands together.
    constexpr bool is_busy =
        has_loader_warps || Signature::queues_work || Signature::has_long_stage || Signature::loads_early;
    if (warpgroups != 2)
      return Signature::has_operand_ring || gathers || Signature::has_pages || Signature::queues_work ? 152 : 160;
    // The math warps can spare more if their work is in shared memory.
    if (Signature::widens) return Signature::queues_work && Signature::shape.cols <= 128 ? 200 : 208;
    return gathers && Signature::queues_work ? 216 : is_busy ? 224 : 232;
  }
  // On Blackwell, NVRTC 12.8 needs a few more for the loader.
  static constexpr int math_registers = find_math_registers() - (__CUDA_ARCH__ >= 1000 && warpgroups == 2 ? 8 : 0);
  static constexpr int loader_registers = (warpgroups == 2 ? 504 : 512) - warpgroups * math_registers;
  static constexpr int threads = math_threads + (uses_setmaxnreg || has_sums ? 128 : 32 * loader_warps);
  using RowAxis = FragmentRows<warps, 1>;
  using ColAxis = FragmentCols<1, 1>;
  static constexpr Shape cluster = Signature::cluster;
  static constexpr int cluster_size = cluster.rows * cluster.cols;
  static constexpr bool splits = Signature::splits;

  static constexpr int budget = shared_budget(resident_blocks);
  // A kernel that the portable lowering has room for must fit here too. If need be, it stores from its registers.
  static constexpr bool has_staging =
      Signature::template has<ParameterKind::output> &&
      (TILE_HAS_WGMMA || resources_offset + Signature::shared_bytes(2) + math_warps * staging_panel_bytes <= budget);
  static constexpr int staging_unit = has_staging ? math_warps * staging_panel_bytes : 0;
  static constexpr int stages_beside(int panels) {
    return Signature::stages_within(budget - resources_offset - panels * staging_unit, 12);
  }
  // With one panel, a warp waits for each copy before it fills the next. A long ring can spare a stage for a second.
  static constexpr int stages = stages_beside(stages_beside(2) >= 6 ? 2 : 1);
  static constexpr int staging_offset = resources_offset + Signature::shared_bytes(stages);
  static constexpr int staging_panels = clamp((budget - staging_offset) / detail::max(staging_unit, 1), 1, 4);
  static constexpr int shared_bytes = staging_offset + staging_panels * staging_unit;
  static_assert(Signature::ring_stages(stages) <= max_ring_stages, "a kernel's Rings have at most 60 stages together");
  static_assert(!Signature::queues_work || Signature::ring_stages(stages) <= max_ring_stages_beside_queue,
                "beside a WorkQueue, a kernel's Rings have at most 28 stages together");

  // These are of the warps that share a tile.
  static constexpr int exchange_bytes = GpuPlan::exchange_bytes / (ping_pongs ? 2 : 1);
  TILE_INLINE static void* exchange() {
    return static_cast<u8*>(GpuPlan::exchange()) + (ping_pongs ? turn() * exchange_bytes : 0);
  }
  TILE_INLINE static void sync() {
    ptx::named_barrier(ping_pongs ? first_warpgroup_barrier + turn() : math_barrier, 32 * warps);
  }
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

  /// Calls f() in one thread of the loader.
  template <class F>
  TILE_INLINE static void in_issuer(F f) {
    if (!has_loader_warps || (loader_warp() == 0 && ptx::elect_one())) f();
    if constexpr (has_loader_warps) __syncwarp();
  }
  TILE_INLINE static u32 loader_warp() { return loader_warps == 1 ? 0 : warp_in_block() - math_warps; }

  /// The loader draws a number for dynamic_items(), and every role gives it.
  template <class Block>
  TILE_INLINE static u32 draw(u32* counter, u32 count, u32 round) {
    return broadcast<Block>(round, [&] {
      wait_for_start();
      return atomicInc(counter, count - 1);
    });
  }
  /// So that the next loop finds the barriers in their first phase.
  template <class Block>
  TILE_INLINE static void end_draws(u32 rounds) {
    if (rounds % 2 == 1) broadcast<Block>(rounds, [] { return 0U; });
  }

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
    static_assert(Format::multicast_size == 1 || Format::SharedLayout::outer % (8 * Format::multicast_size) == 0,
                  "a Multicast tile must divide among its blocks into multiples of 8 lines");
    using Box = conditional_t<Format::writable, PanelOf<Format>, typename Format::SharedLayout>;
    parameter.box_inner = Format::has_whole_panels ? Box::inner : Box::panel_elements;
    parameter.box_outer = Format::writable ? Box::outer : Format::piece_lines / Format::multicast_size;
    parameter.edge_map_offset = Format::stops_at_edge ? 1 : 0;  // until the maps are laid out
  }

  template <class Entry>
  TILE_INLINE static void start(const Entry& entry) {
    const u32 warp_index = warp_in_block();
    set_up(entry, warp_index);
    if (clustered()) ptx::cluster_arrive();
    // Only the loader's first warp knows that the start barrier is made, and no longer holds the last kernel's phase.
    // And a loader that looks ahead would push work before the queue is made.
    if constexpr (TILE_DEBUG || loader_warps > 1 || has_sums || (Signature::queues_work && Signature::looks_ahead))
      __syncthreads();

    if (warp_index >= math_warps) {
      if constexpr (Signature::loads_early) {
        wait_for_set_up();
      } else if (!clustered()) {
        ptx::named_barrier_arrive(set_up_barrier, threads);
      }
      if constexpr (uses_setmaxnreg) ptx::setmaxnreg_dec<loader_registers>();
      if (warp_index < math_warps + loader_warps && (has_loader_warps || ptx::elect_one())) {
        if constexpr (!Signature::looks_ahead) wait_for_start();
        entry.template run_role<Role::loader>();
        // Any sooner, the next kernel's blocks would crowd onto the first free multiprocessors and fetch too early.
        ptx::allow_next_kernel();
        if constexpr (gathers) ptx::copy_wait_all();
      } else if (has_sums && warp_index > math_warps) {
        entry.template each<ParameterKind::sum_buffer>(
            [&](const auto& buffer) { SumParts<warpgroups>::add(buffer, warp_index - math_warps - 1); });
      }
      __syncwarp();
      if (!Signature::loads_early && clustered()) ptx::cluster_wait();
    } else {
      wait_for_set_up();
      ptx::wait_for_previous_kernel();
      if (threadIdx.x == 0) ptx::mbarrier_arrive(start_barrier());
      if constexpr (uses_setmaxnreg) ptx::setmaxnreg_inc<math_registers>();
      entry.template run_role<Role::math>();
      entry.template each<ParameterKind::sum_buffer>([&](const auto& buffer) {
        sync();
        SumParts<warpgroups>::end(buffer.posts, warp_index / 4);
      });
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

  TILE_INLINE static void wait_for_set_up() {
    if (clustered()) ptx::cluster_wait();
    if (!clustered()) ptx::named_barrier(set_up_barrier, threads);
  }

  template <class Block, class Make>
  TILE_INLINE static u32 broadcast(u32 round, Make make) {
    const u32 full = full_barrier(draw_barriers(), 0);
    const u32 empty = empty_barrier(draw_barriers(), 0);
    u32 value = 0;
    if constexpr (!Block::computes) {
      in_issuer([&] {
        value = make();
        wait(empty, round % 2 ^ 1);
        drawn_number() = value;
        ptx::mbarrier_arrive(full);
      });
    }
    if constexpr (Block::computes || has_loader_warps) {
      if (!wait(full, round % 2)) return ~0U >> 1;
      value = warp_uniform(drawn_number());
      ptx::mbarrier_arrive_if(threadIdx.x % 32 == 0, empty);
    }
    return value;
  }

  /// A short kernel spends a tenth of its time here, so the warps share the work, and the loader waits for none of it
  /// before it finds its first tile. One thread makes a run of barriers: ptxas turns a barrier for each lane into a
  /// slow loop.
  template <class Entry>
  TILE_INLINE static void set_up(const Entry& entry, u32 warp_index) {
    if (warp_index == math_warps && ptx::elect_one()) ptx::mbarrier_init(start_barrier(), 1);
    if (warp_index == 1 && ptx::elect_one()) prefetch_maps(entry);
    if (warp_index == 2 && ptx::elect_one()) {
      entry.template each<ParameterKind::ring>([]<class ARing>(const ARing& ring) {
        static_for<0, ARing::template stages<Block<Kernel, Plan, Role::math>>>([&](int stage) {
          ptx::mbarrier_init(full_barrier(ring.barriers, stage), ARing::gathers ? 1 + loader_threads : 1);
          ptx::mbarrier_init(empty_barrier(ring.barriers, stage), warps * (ARing::multicasts ? cluster_size : 1));
        });
      });
    }
    if (warp_index == 3 && parts() > 1 && ptx::elect_one()) {
      ptx::mbarrier_init(idle_barrier(), warps * parts());
      ptx::mbarrier_init(received_barrier(), warps);
      ptx::mbarrier_init(read_barrier(), warps + loader_threads);
    }
    if (Signature::has_counter && warp_index == 0 && ptx::elect_one()) {
      ptx::mbarrier_init(full_barrier(draw_barriers(), 0), 1);
      ptx::mbarrier_init(empty_barrier(draw_barriers(), 0), math_warps + (has_loader_warps ? loader_warps : 0));
    }
    if (Signature::queues_work && warp_index == 0 && ptx::elect_one()) {
      static_for<0, QueueSlots::count>([&](int slot) {
        ptx::mbarrier_init(full_barrier(QueueSlots::barriers(), slot), 1);
        ptx::mbarrier_init(empty_barrier(QueueSlots::barriers(), slot), math_warps);
      });
    }
    if ((has_sums || Signature::template has<ParameterKind::relay>)&&warp_index == 3 && ptx::elect_one()) {
      entry.template each<ParameterKind::relay>(
          [](const auto& relay) { ptx::mbarrier_init(relay.barrier, math_warps); });
      entry.template each<ParameterKind::sum_buffer>(
          [](const auto& buffer) { SumParts<warpgroups>::set_up(buffer.posts); });
    }
    if (warp_index == 3) entry.prefetch_parameters();
    ptx::fence_mbarrier_init();
    __syncwarp();
  }

  template <class Entry>
  TILE_INLINE static void prefetch_maps(const Entry& entry) {
    const auto prefetch = []<class AnOperand>(const AnOperand& operand) {
      using Format = typename AnOperand::Format;
      if constexpr (Format::aligned && !Format::gathered) ptx::prefetch_tensor_map(operand.map);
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
