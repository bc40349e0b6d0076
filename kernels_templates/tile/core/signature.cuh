// Reads what a kernel needs from its members and the parameter list of its run(), without looking at the body.
#pragma once

#include "tile/core/layout.cuh"
#include "tile/core/parameters.cuh"

namespace tile::detail {

struct AnyBlock {};

inline constexpr int max_queued_bytes = 136;

template <class... P>
Types<P...> parameters_of(void (*)(AnyBlock, P...));

template <class Kernel>
constexpr auto find_parameters() {
  if constexpr (requires { parameters_of(&Kernel::template run<AnyBlock>); }) {
    return decltype(parameters_of(&Kernel::template run<AnyBlock>)){};
  } else {
    static_assert(always_false<Kernel>, "a tile kernel is a struct with one member 'static void run(auto block, ...)'");
    return Types<>{};
  }
}

template <class Kernel>
TILE_WARNS("num_stages has no effect: a Ring has as many stages as fit, and a FixedRing<stages, ...> has so many")
TILE_INLINE void sets_num_stages() {}
template <class Kernel>
TILE_WARNS("num_warps has no effect: the member that sets a kernel's warps is 'warps'")
TILE_INLINE void sets_num_warps() {}

/// Triton's names for these, unless the kernel passes them on itself.
template <class Kernel, class Its>
TILE_INLINE auto warn_of_foreign_members() {
  if constexpr (requires { requires !Its::has_ring_of(Kernel::num_stages); }) sets_num_stages<Kernel>();
  if constexpr (requires { requires Kernel::num_warps != Its::warps; }) sets_num_warps<Kernel>();
}

template <class Kernel>
struct Signature : decltype(flatten(Types<>{}, find_parameters<Kernel>())) {
  using Declared = decltype(find_parameters<Kernel>());
  using List = decltype(flatten(Types<>{}, Declared{}));

  static constexpr Shape find_shape() {
    if constexpr (requires { Kernel::shape; }) {
      return Kernel::shape;
    } else {
      return List::first_output();
    }
  }

  static constexpr bool find_whole_rows() {
    if constexpr (requires { Kernel::whole_rows; }) {
      return Kernel::whole_rows;
    } else {
      return !List::has_operand_ring || find_warps() > 0;
    }
  }

  static constexpr bool find_splits() {
    if constexpr (requires { Kernel::splits; }) {
      static_assert(is_same_v<remove_cvref_t<decltype(Kernel::splits)>, bool>,
                    "'splits' is a bool; the launch gives their number");
      return Kernel::splits;
    }
    return false;
  }

  static constexpr bool find_looks_ahead() {
    if constexpr (requires { Kernel::looks_ahead; }) return Kernel::looks_ahead;
    return !List::template has<ParameterKind::tensor>;
  }

  static constexpr bool find_scans_ranges() {
    if constexpr (requires { Kernel::scans_ranges; }) return Kernel::scans_ranges;
    return false;
  }

  static constexpr bool find_queues_work() {
    if constexpr (requires { Kernel::queues_work; }) return Kernel::queues_work;
    return false;
  }

  static constexpr int find_resident_blocks() {
    if constexpr (requires { Kernel::resident_blocks; }) return Kernel::resident_blocks;
    return 1;
  }

  static constexpr Overlap find_overlap() {
    if constexpr (requires { Overlap{Kernel::overlap}; }) return Kernel::overlap;
    return Overlap::none;
  }

  static constexpr Alignment find_alignment() {
    if constexpr (requires { Kernel::alignment; }) return Kernel::alignment;
    return Alignment::usual;
  }

  static constexpr int find_warps() {
    if constexpr (requires { Kernel::warps; }) return Kernel::warps;
    return 0;
  }

  static constexpr int find_longest_run() {
    if constexpr (requires { Kernel::longest_run; }) return Kernel::longest_run;
    return 16;
  }

  static constexpr Shape shape = find_shape();
  /// The most neighbouring elements of a row that one thread of a streaming kernel holds.
  static constexpr int longest_run = min(find_longest_run(), 16 / List::narrowest_element());
  static constexpr int warps = find_warps();  ///< 0 leaves it to the lowering.
  static constexpr Alignment alignment = List::streaming ? find_alignment() : Alignment::usual;
  static constexpr bool splits = find_splits();
  static constexpr bool queues_work = find_queues_work();
  /// Whole warps run the loader's role, and not one thread.
  static constexpr bool has_loader_warps = List::gathers || List::has_pages || find_scans_ranges();
  /// No element of a Tensor is read before the first load, so the loader may find its way before its inputs are ready.
  static constexpr bool looks_ahead = find_looks_ahead() && !has_loader_warps;
  static constexpr bool loads_early = looks_ahead && List::has_constants;
  static constexpr int resident_blocks = find_resident_blocks();
  static constexpr Overlap overlap = find_overlap();
  /// Each warp keeps whole rows, which a left operand in registers needs and which slows mma.sync for a plain GEMM.
  static constexpr bool whole_rows = find_whole_rows();

  /// In a kernel with products, those that share a tile.
  static constexpr int warpgroups = overlap == Overlap::ping_pong ? 1
                                    : warps > 0                   ? warps / 4
                                    : shape.rows == 256           ? 2
                                                                  : shape.rows / 64;

  static constexpr ThreadLayout layout_for(Shape tile) {
    if (List::streaming) return {1, 1, min(longest_run, shape.cols & -shape.cols)};
    const int across = whole_rows && tile.rows <= 64 ? max(warpgroups, 1) : 1;
    if (across == 1 || tile.cols % (16 * across) != 0) return {1, 1, 2};
    // A warpgroup's columns of a row_major operand must be whole panels, or lie within one.
    const int width = tile.cols / across;
    return {across, (width % 64 == 0 ? width : width & -width) / 8, 2};
  }

  template <class Block, class Source>
  TILE_INLINE static auto run(Block block, const Source& source) {
    if constexpr (Block::computes) warn_of_foreign_members<Kernel, Signature>();
    call_run<Kernel>(block, source, Declared{}, make_index_sequence<Declared::count>{});
  }

  static_assert(shape.rows > 0 && shape.cols > 0,
                "a kernel without an Output declares its tile: 'static constexpr Shape shape{rows, cols};'");
  static_assert(List::streaming || (shape.rows % 64 == 0 && shape.rows <= 256 && shape.cols % 16 == 0),
                "the tile of a kernel with products has 64, 128, 192 or 256 rows, and a multiple of 16 columns");
  static_assert(List::cluster.rows * List::cluster.cols <= 8, "Multicast spans at most 8 blocks");
  static_assert(!splits || List::cluster.rows * List::cluster.cols == 1, "a kernel that splits cannot also Multicast");
  static_assert(!queues_work || overlap != Overlap::ping_pong, "a ping-pong cannot have a WorkQueue");
  static_assert(List::sum_buffers == 0 || (List::sum_buffers == 1 && !List::gathers && !List::has_pages && !splits &&
                                           overlap != Overlap::ping_pong),
                "a kernel has at most one OrderedSums, and then no Paged or Gathered input, splits or ping-pong");
  static_assert(resident_blocks >= 1 && resident_blocks <= 16, "resident_blocks is from 1 to 16");
  static_assert(longest_run == bit_ceil(longest_run), "longest_run is a power of two");
  static_assert(warps == 0 || (List::streaming ? warps <= 32 && warps == bit_ceil(warps)
                                               : whole_rows && (warps == 4 || warps == 8 || warps == 12)),
                "warps is a power of two up to 32 in a streaming kernel, and else 4, 8 or 12, with whole_rows");
  static_assert(overlap != Overlap::ping_pong || (List::rings == 1 && !List::template has<ParameterKind::scratch> &&
                                                  !List::template has<ParameterKind::relay> && shape.rows <= 128 &&
                                                  !splits && resident_blocks == 1 && warps == 0),
                "a ping-pong has one Ring and at most 128 rows, and no Scratch, splits, resident_blocks or warps");
};

}  // namespace tile::detail
