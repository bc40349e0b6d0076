// A kernel's shared memory. Rings (the stages of a pipeline) and scratch tiles are
// parameters of run() that the lowering supplies.
#pragma once

#include "tile/operand.cuh"

namespace tile {
namespace detail {

template <class T>
inline constexpr bool is_input = false;
template <class Format>
inline constexpr bool is_input<Operand<Format>> = !Format::writable;

}  // namespace detail

/// The tiles that fill one stage of a ring, in the ring's order.
template <class... TileRefs>
struct Loads : detail::Tuple<TileRefs...> {
  static_assert((detail::is_tile_ref<TileRefs> && ...), "Loads takes tiles of Inputs, such as a.at(row, col)");
  TILE_INLINE Loads(const TileRefs&... refs) : detail::Tuple<TileRefs...>{{refs}...} {}
};

/// `Stages` buffers that each hold one tile of every Input. Any Input of the same type may be loaded into them.
template <int Stages, class... Inputs>
struct FixedRing {
  static_assert(sizeof...(Inputs) > 0 && (detail::is_input<Inputs> && ...), "a Ring lists one or more Input types");
  static_assert(Stages >= 0 && Stages <= 16, "a FixedRing has 1 to 16 stages");
  static constexpr int tiles = sizeof...(Inputs);
  static constexpr int stage_bytes = (Inputs::Format::SharedLayout::padded_bytes + ...);
  static constexpr bool multicasts = ((Inputs::Format::multicast_size > 1) || ...);
  static constexpr bool gathers = (Inputs::Format::gathered || ...);
  static constexpr bool widens = (Inputs::Format::widens || ...);
  static constexpr int constant_bytes = ((Inputs::Format::is_constant ? Inputs::Format::SharedLayout::bytes : 0) + ...);
  static_assert(!widens || ((Inputs::Format::widens == Inputs::Format::gathered) && ...),
                "in one Ring, all Gathered inputs are converted, or none is");
  /// The most pieces that one of its Paged inputs' tiles has; 0 if there is none.
  static constexpr int pages = detail::max(0, (Inputs::Format::paged ? Inputs::Format::rows / 16 : 0)...);

  template <class Block>
  static constexpr int stages = Stages > 0 ? Stages : Block::Plan::stages;

  template <int I>
  static constexpr int tile_offset = detail::sum_of_first(I, Inputs::Format::SharedLayout::padded_bytes...);

  TILE_INLINE FixedRing(detail::SharedAddress data, detail::SharedAddress barriers, u32* combine_phase = nullptr)
      : data(data), barriers(barriers), combine_phase(combine_phase) {}
  FixedRing(const FixedRing&) = delete;  // a copy would lose its place in the ring: pass it by reference

  TILE_INLINE detail::SharedAddress address(int of_stage) const { return data + of_stage * stage_bytes; }

  /// Calls f(ref, address) for each tile of a stage.
  template <int... I, class... TileRefs, class F>
  TILE_INLINE void each_tile(int of_stage, const detail::Items<detail::index_sequence<I...>, TileRefs...>& loads,
                             F f) const {
    (f(detail::get<I>(loads), address(of_stage) + tile_offset<I>), ...);
  }

  /// Calls f(tiles...) with the tiles of a stage, each transposed if its TileRef is.
  template <class Block, int... I, class... TileRefs, class F>
  TILE_INLINE void with_tiles(int of_stage, const detail::Items<detail::index_sequence<I...>, TileRefs...>& /*loads*/,
                              F f) const {
    f(typename TileRefs::template Shared<Block>{address(of_stage) + tile_offset<I>}...);
  }

  template <class Block>
  TILE_INLINE void advance() {
    if (++stage == stages<Block>) {
      stage = 0;
      phase ^= 1;
    }
  }

  /// Passes over stages that another warpgroup uses.
  template <class Block>
  TILE_INLINE void skip(u32 count) {
    const u32 position = stage + count;
    stage = static_cast<int>(position % stages<Block>);
    phase ^= position / stages<Block> % 2;
  }

  detail::SharedAddress data;
  detail::SharedAddress barriers;
  u32* combine_phase;  ///< Of the barriers of combine(), which all rings share.
  int stage = 0;
  u32 phase = 0;         ///< The parity of the stages' mbarriers.
  bool started = false;  ///< A loader has waited for the kernel before this one, or a warpgroup has had a turn.
  int requested = 0;     ///< So many of the next stages were asked for early.
  u32 held = 0;          ///< A bit for each stage in use, for the lowerings that check it.
};

/// A ring with as many stages as the target's shared memory allows, and at least two.
template <class... Inputs>
using Ring = FixedRing<0, Inputs...>;

/// Room for one computed tile in shared memory: see share().
template <class T, int Rows, int Cols>
struct Scratch {
  static_assert(detail::check_shared_shape<T, Rows, Cols, row_major>());
  detail::SharedAddress address;
};

/// Room for two computed tiles, which alternate: see pass().
template <class T, int Rows, int Cols>
struct Relay {
  static_assert(detail::check_shared_shape<T, Rows, Cols, row_major>());
  static constexpr int tile_bytes = detail::SharedLayout<T, Rows, Cols>::padded_bytes;

  TILE_INLINE Relay(detail::SharedAddress address, detail::SharedAddress barrier)
      : address(address), barrier(barrier) {}
  Relay(const Relay&) = delete;  // a copy would lose its place: pass it by reference

  detail::SharedAddress address;
  detail::SharedAddress barrier;
  u32 phase = 0;
};

namespace detail {

/// A SumBuffer takes the room of so many stages' barriers.
inline constexpr int sum_buffer_slots = 6;

/// Where a tile of OrderedSums waits for TMA. The other lowerings add it straight from registers.
template <int elements>
struct SumBuffer {
  static constexpr int bytes = TILE_HAS_TMA ? 4 * elements : 0;

  TILE_INLINE SumBuffer(SharedAddress address, SharedAddress posts, u32 warpgroup = 0)
      : address(address), posts(posts), number(warpgroup) {}
  SumBuffer(const SumBuffer&) = delete;  // a copy would lose count: pass OrderedSums by reference

  SharedAddress address;
  SharedAddress posts;
  u32 number;  ///< Of this warpgroup's next part; see SumParts.
};

}  // namespace detail
}  // namespace tile
