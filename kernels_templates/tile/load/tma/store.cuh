// Stores to an Output. Each warp lays its rows out in shared memory, and TMA, or else the warp, stores them.
#pragma once

#include "tile/gpu/store.cuh"
#include "tile/load/tma/pipeline.cuh"
#include "tile/ptx/shared.cuh"

namespace tile::lowering {

/// Writes this warp's rows 16 * `block`... of the tile's columns from `first` on to a panel.
template <class Format, class ATile>
TILE_INLINE void stage_panel(u32 address, const ATile& tile, int block, int first) {
  using T = typename Format::Element;
  const SharedTile<typename ATile::Block, T, 16, panel_cols<Format>, Format::order> panel{address};
  const int lane = threadIdx.x % 32;
  if constexpr (sizeof(T) == 2) {
    TILE_UNROLL
    for (int col = 0; col < panel.cols; col += 16) {
      u32 fragment[4];
      pack_fragment<T>(fragment, tile, block, (first + col) / 16);
      if constexpr (Format::order == row_major) {
        ptx::stmatrix(panel.address_of(lane % 16, col + lane / 16 * 8), fragment);
      } else {
        ptx::stmatrix_trans(panel.address_of(lane / 8 % 2 * 8, col + lane / 16 * 8 + lane % 8), fragment);
      }
    }
  } else {
    TILE_UNROLL
    for (int i = 0; i < panel.cols / 4; ++i) {
      const auto* const from = &tile.registers.at[2 * block + i % 2][first / 4 + i / 2 * 2];
      const T pair[] = {convert_to<T>(from[0]), convert_to<T>(from[1])};
      const int row = lane / 4 + i % 2 * 8;
      const int col = i / 2 * 8 + lane % 4 * 2;
      if constexpr (Format::order == row_major) {
        shared_as<Vector<T, 2>>(panel.address_of(row, col)) = {pair[0], pair[1]};
      } else {
        panel.element(row, col) = pair[0];
        panel.element(row, col + 1) = pair[1];
      }
    }
  }
}

/// Copies a panel to the lines and elements from (outer, inner) on, with neighbouring lanes on neighbouring elements.
template <class Panel, class T>
TILE_INLINE void store_without_tma(const Window<T>& lines, int outer, int inner, u32 panel) {
  constexpr int across = detail::min(Panel::inner, 32);
  constexpr int down = 32 / across;
  const u32 thread = opaque(threadIdx.x);  // or else this rare path keeps registers throughout the kernel
  const int line = thread % 32 / across;
  const int element = thread % across;
  const Index row_stride = opaque(lines.row_stride);
  const Index col_stride = opaque(lines.col_stride);
  T* to = lines.data + (lines.corner + (outer + line) * row_stride + (inner + element) * col_stride);
  _Pragma("unroll 8") for (int i = 0; i < Panel::outer; i += down, to += down * row_stride) {
    TILE_UNROLL
    for (int j = 0; j < Panel::inner; j += across) {
      const T value = shared_as<T>(panel + Panel::offset(line + i, element + j));
      if (lines.holds(outer + line + i, inner + element + j)) to[j * col_stride] = value;
    }
  }
}

/// The same by vectors of 16 bytes, for an aligned Output whose panel has each of its lines whole or not at all.
template <class Panel, class T>
TILE_INLINE void store_whole_lines(const Window<T>& lines, int outer, int inner, u32 panel) {
  using Piece = Vector<T, 16 / sizeof(T)>;
  constexpr int across = Panel::line_bytes / 16;
  const int line = threadIdx.x % 32 / across;
  const int element = threadIdx.x % across * (16 / sizeof(T));
  T* const to = lines.data + (lines.corner + (outer + line) * lines.row_stride + (inner + element));
  TILE_UNROLL
  for (int i = 0; i < Panel::outer; i += 32 / across) {
    if (line + i < Panel::outer && lines.rows.holds(outer + line + i))
      *reinterpret_cast<Piece*>(to + i * lines.row_stride) = shared_as<Piece>(panel + Panel::offset(line + i, element));
  }
}

template <bool adds, class TileRef, class ATile>
TILE_INLINE void store_through_panels(const TileRef& ref, const ATile& tile) {
  using Rows = typename ATile::RowSide::Axis;
  using Cols = typename ATile::ColSide::Axis;
  using Plan = typename ATile::Block::Plan;
  using Format = typename TileRef::Format;
  using Panel = PanelOf<Format>;
  constexpr int panels = Format::cols / Cols::warps / panel_cols<Format>;
  constexpr int buffers = Plan::staging_panels * staging_panel_bytes / Panel::bytes;

  const u32 warp = Cols::warps > 1 ? Plan::warp() % Rows::warps : Plan::warp();
  const int first_col = Cols::warps > 1 ? Plan::warp() / Rows::warps * Cols::warp_span : 0;
  const u32 staging =
      shared_base() + Plan::staging_offset + Plan::warp_in_block() * (Plan::staging_panels * staging_panel_bytes);
  // TMA clips at a tensor's edge, but not at a slice's.
  const int last_row = (ATile::RowSide::count / 2 - 1) * Rows::span + 16 * warp + 15;
  const bool may_cut_cols = Format::order == column_major || ref.cut_inside_lines;
  const bool is_cut = last_row >= ref.window.rows.end || (may_cut_cols && ref.window.cols.end < Format::cols);
  // Nor does it store at a negative coordinate.
  const bool starts_outside = ref.window.rows.begin > 0 || ref.window.cols.begin > 0;
  bool is_before_batches = false;
  static_for<0, Format::rank - 2>([&](int d) { is_before_batches |= static_cast<int>(ref.corner.of[d]) < 0; });
  if (is_before_batches) return;
  const bool without_tma = !Format::aligned || (TileRef::clipped && is_cut) || starts_outside;
  if constexpr (adds) {
    if (without_tma) return atomic_add(ref.window, tile);
  }
  TILE_UNROLL
  for (int n = 0; n < ATile::RowSide::count / 2 * panels; ++n) {
    const int row = n / panels * Rows::span + 16 * warp;
    const int own_col = n % panels * panel_cols<Format>;
    const int col = first_col + Cols::offset(own_col / 4);
    const int outer = Format::order == row_major ? row : col;
    const int inner = Format::order == row_major ? col : row;
    const u32 buffer = staging + n % buffers * Panel::bytes;
    if ((TileRef::clipped && row >= ref.window.rows.end) || (ATile::RowSide::padded && row >= ATile::rows)) break;
    if (n == 0) ptx::tma_wait_read<0>();
    if (n >= buffers && !without_tma) ptx::tma_wait_read<buffers - 1>();
    __syncwarp();
    stage_panel<Format>(buffer, tile, n / panels, own_col);
    if (without_tma) {
      __syncwarp();
      const auto lines = ref.lines();
      if (Format::aligned && TileRef::clipped && lines.cols.begin <= inner && inner + Panel::inner <= lines.cols.end) {
        store_whole_lines<Panel>(lines, outer, inner, buffer);
      } else {
        store_without_tma<Panel>(lines, outer, inner, buffer);
      }
    } else if constexpr (Format::aligned) {
      ptx::fence_proxy_async();
      __syncwarp();
      if (ptx::elect_one()) {
        const BoxCorner<TileRef> corner(ref, outer, inner);
        adds ? ptx::tma_add(ref.map, corner.of, buffer) : ptx::tma_store(ref.map, corner.of, buffer);
        ptx::tma_commit();
      }
    }
  }
}

template <bool adds, class TileRef, class ATile>
TILE_INLINE void store_output(const TileRef& ref, const ATile& tile) {
  using Plan = typename ATile::Block::Plan;
  using Format = typename TileRef::Format;
  using Cols = typename ATile::ColSide::Axis;
  constexpr bool fills_panels =
      Cols::inner == 2 && (Cols::warps == 1 || (!ATile::ColSide::padded && Cols::warp_span % panel_cols<Format> == 0));
  if (Plan::owner(Plan::warp()) != Plan::part()) return;
  if constexpr (!Plan::has_staging) {
    store_from_registers<adds>(ref, tile);
  } else if constexpr (fills_panels && !(adds && (is_same_v<typename Format::Element, f64> || !Format::aligned))) {
    store_through_panels<adds>(ref, tile);
  } else if constexpr (adds) {
    atomic_add(ref.window, tile);
  } else {
    store(ref.window, tile);
  }
}

}  // namespace tile::lowering
