// The multistage pipeline: cp.async fills a ring several stages ahead of the one in use.
#pragma once

#include "tile/load/cp_async/plan.cuh"
#include "tile/load/gather.cuh"
#include "tile/runs.cuh"

namespace tile::lowering {

/// For the 16 bytes within which a slice begins: cp.async can leave out only their end.
template <int count, class T>
TILE_OUTLINE void copy_elements(u32 to, const T* from, Bounds inside) {
  Vector<T, count> elements;
  static_for<0, count>([&](int i) { elements.at[i] = inside.holds(i) ? from[i] : T{}; });
  shared_as<Vector<T, count>>(to) = elements;
}

/// Starts share number `part` of `parts` of this thread's copies of one piece of a tile. If not `wanted`, it copies
/// zeros. A tile known to be `whole`, inside its tensor, needs a third of the instructions.
template <class Plan, bool whole, class TileRef>
TILE_INLINE void fetch(const TileRef& ref, u32 to, int part, int parts, bool wanted) {
  using SharedLayout = typename TileRef::Format::SharedLayout;
  constexpr int piece = 16 / SharedLayout::element_bytes;
  // With these, a thread keeps its column and its swizzle from pass to pass, and its addresses differ by constants.
  constexpr auto divides = [](int length) { return Plan::threads % (8 * (length / piece)) == 0; };
  constexpr bool is_uneven = SharedLayout::inner != bit_ceil(SharedLayout::inner);
  constexpr bool by_panels = is_uneven && SharedLayout::outer % 8 == 0 && divides(SharedLayout::panel_elements);
  constexpr int length = by_panels ? SharedLayout::panel_elements : SharedLayout::inner;
  constexpr bool regular = divides(length);
  constexpr int pieces_in_line = length / piece;
  constexpr int height = TileRef::Format::piece_lines;
  constexpr int pieces = height * pieces_in_line;
  constexpr int panels = SharedLayout::inner / length;
  constexpr int passes = ceil_div(pieces, Plan::threads) * panels;

  const auto lines = ref.lines();
  const int line_count = wanted ? lines.rows.end : 0;
  TILE_UNROLL
  for (int pass = passes * part / parts; pass < passes * (part + 1) / parts; ++pass) {
    const u32 number = threadIdx.x + (regular ? 0 : pass * Plan::threads);
    const int skip = regular ? pass / panels * (Plan::threads / pieces_in_line) : 0;
    const int line = number / pieces_in_line;
    const int own = number % pieces_in_line * piece;
    const int col = own + pass % panels * length;
    const int bytes = clamp(lines.cols.end - col, 0, piece) * SharedLayout::element_bytes;
    const auto* const from =
        lines.data + (lines.corner + line * lines.row_stride + own) + skip * lines.row_stride + (col - own);
    const u32 address =
        to + SharedLayout::offset(line, own) + skip * SharedLayout::width + pass % panels * SharedLayout::panel_bytes;
    if (pieces % Plan::threads != 0 && line + skip >= height) continue;
    if constexpr (whole) {
      ptx::copy_async(address, from);
    } else {
      const bool has_line = line + skip >= lines.rows.begin && line + skip < line_count;
      const int early = lines.cols.begin - col;
      if (TileRef::clipped && ref.cut_inside_lines && has_line && early > 0 && early < piece) {
        copy_elements<piece>(address, from, {early, lines.cols.end - col});
      } else {
        ptx::copy_async(address, from, has_line && early <= 0 ? bytes : 0);
      }
    }
  }
}

template <int... I, class... TileRefs>
TILE_INLINE bool are_whole(const Items<index_sequence<I...>, TileRefs...>& loads) {
  return ((get<I>(loads).window.rows.covers(TileRefs::Format::rows) &
           get<I>(loads).window.cols.covers(TileRefs::Format::cols)) &
          ...);
}

/// The first step from `first` on with a tile that crosses an edge. Each lane tests a step, so that the main loop need
/// not.
template <class LoadsOf>
TILE_INLINE int end_of_whole_steps(int first, int count, LoadsOf loads_of) {
  for (;; first += 32) {
    const int number = first + static_cast<int>(threadIdx.x % 32);
    const u32 ragged = __ballot_sync(~0U, number >= count || !are_whole(loads_of(detail::min(number, count - 1))));
    if (ragged != 0) return first + __ffs(ragged) - 1;
  }
}

template <class Block, bool whole = false, class ARing, class TheLoads>
TILE_INLINE void load_stage(const ARing& ring, int stage, const TheLoads& loads, int part = 0, int parts = 1,
                            bool wanted = true) {
  if constexpr (TILE_DEBUG) {  // Hopper would wait for this stage for ever; here its tile would be overwritten
    if (ring.held >> stage & 1) *fault_word() = 1;
  }
  ring.each_tile(stage, loads, [&]<class TileRef>(const TileRef& ref, u32 address) {
    if constexpr (TileRef::Format::widens) {
      if (part == 0 && wanted) widen_gathered<typename Block::Plan, Block::Plan::threads / 128>(ref, address, [] {});
    } else if constexpr (TileRef::Format::gathered) {
      copy_gathered<typename Block::Plan, Block::Plan::threads / 128>(ref, address, part, parts, wanted);
    } else {
      ref.each_piece([&]<class Piece>(const Piece& piece, int first) {
        // A page may be missing anywhere.
        constexpr bool is_whole = whole && !Piece::Format::paged;
        fetch<typename Block::Plan, is_whole>(piece, address + first * Piece::Format::SharedLayout::width, part, parts,
                                              wanted);
      });
    }
  });
}

template <class Block, class ARing, class TheLoads>
TILE_INLINE int acquire(ARing& ring, const TheLoads& loads) {
  const int stage = ring.stage;
  __syncthreads();
  load_stage<Block>(ring, stage, loads);
  ptx::copy_commit();
  ptx::copy_wait<0>();
  __syncthreads();
  ring.held |= 1 << stage;
  ring.template advance<Block>();
  return stage;
}

template <class Block, class ARing>
TILE_INLINE void release(ARing& ring, int stage) {
  ring.held &= ~(1 << stage);
}

/// Starts the loads of a loop's first steps, leaving one stage free, and gives that stage.
template <class Block, class ARing, class LoadsOf>
TILE_INLINE int prologue(const ARing& ring, int count, LoadsOf loads_of) {
  constexpr int stages = ARing::template stages<Block>;
  __syncthreads();
  TILE_NO_UNROLL
  for (int number = 0; number < stages - 1; ++number) {
    if (number < count) load_stage<Block>(ring, (ring.stage + number) % stages, loads_of(number));
    ptx::copy_commit();
  }
  return (ring.stage + stages - 1) % stages;
}

/// With `tests_edges`, there is more code, but a step whose tiles are whole takes fewer instructions.
template <class Block, bool tests_edges = false, class ARing, class LoadsOf, class Work>
TILE_INLINE void for_each(ARing& ring, int count, LoadsOf loads_of, Work work) {
  constexpr int ahead = ARing::template stages<Block> - 1;
  [[maybe_unused]] int free = ahead > 0 ? prologue<Block>(ring, count, loads_of) : 0;
  [[maybe_unused]] const int whole_end = tests_edges && count > 0 ? end_of_whole_steps(ahead, count, loads_of) : 0;
  TILE_NO_UNROLL
  for (int number = 0; number < count; ++number) {
    const int stage = ring.stage;
    if constexpr (ahead == 0) {
      release<Block>(ring, acquire<Block>(ring, loads_of(number)));
    } else {
      ptx::copy_wait<ahead - 1>();
      __syncthreads();
      if (tests_edges && number + ahead < whole_end) {
        load_stage<Block, tests_edges>(ring, free, loads_of(number + ahead));
      } else if (number + ahead < count) {
        load_stage<Block>(ring, free, loads_of(number + ahead));
      }
      ptx::copy_commit();
      ring.template advance<Block>();
      free = stage;
    }
    ring.template with_tiles<Block>(stage, loads_of(number), [&](const auto&... tiles) { work(number, tiles...); });
  }
}

}  // namespace tile::lowering
