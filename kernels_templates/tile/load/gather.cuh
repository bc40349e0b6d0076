// Copies the rows of a Gathered input's tile by cp.async, with neighbouring lanes on neighbouring 16 bytes.
#pragma once

#include "tile/gpu/common.cuh"
#include "tile/ptx/shared.cuh"

namespace tile::lowering {

using namespace detail;

/// Starts share number `part` of `parts` of this thread's copies, in one of so many warpgroups that copy. If not
/// `wanted`, it copies zeros. A loader has few warps, so each instruction here delays the next step.
template <class Plan, int warpgroups, class TileRef>
TILE_INLINE void copy_gathered(const TileRef& ref, u32 to, int part = 0, int parts = 1, bool wanted = true) {
  using SharedLayout = typename TileRef::Format::SharedLayout;
  constexpr int piece = 16 / SharedLayout::element_bytes;
  // A warp copies one panel of some lines at a time, so that a lane's addresses differ by constants.
  constexpr u32 across = SharedLayout::width / 16;
  constexpr u32 down = 32 / across;
  constexpr int passes = ceil_div(TileRef::rows_of_warp, down);
  constexpr int period = ceil_div(8, down);  // of the swizzle, in passes
  const u32 own_line = threadIdx.x % 32 / across;
  const u32 first_line = threadIdx.x / 32 % 4 * TileRef::rows_of_warp + own_line;
  const int own_col = threadIdx.x % across * piece;

  const auto each_piece = [&](auto copy) {
    TILE_UNROLL
    for (int pass = passes * part / parts; pass < passes * (part + 1) / parts; ++pass) {
      if (warpgroups > 1 && pass % warpgroups != threadIdx.x / 128) continue;
      const auto* const start = Plan::shuffle(ref.starts.at[pass * down / 32], own_line + pass * down % 32);
      const u32 address = to + SharedLayout::offset(first_line + pass % period * down, own_col) +
                          pass / period * period * down * SharedLayout::width;
      if (TileRef::rows_of_warp % down != 0 && pass * down + own_line >= TileRef::rows_of_warp) continue;
      copy(address, start + own_col, wanted && start != nullptr);
    }
  };
  if (ref.window.cols.covers(SharedLayout::inner)) {
    each_piece([](u32 address, const auto* from, bool exists) {
      static_for<0, SharedLayout::panels>([&](int panel) {
        ptx::copy_async_or_zero(address + panel * SharedLayout::panel_bytes,
                                from + panel * SharedLayout::panel_elements, exists);
      });
    });
  } else {
    each_piece([&](u32 address, const auto* from, bool exists) {
      TILE_NO_UNROLL
      for (int panel = 0; panel < SharedLayout::panels; ++panel) {
        const int col = own_col + panel * SharedLayout::panel_elements;
        const int count = exists && ref.window.cols.holds(col) ? detail::min(ref.window.cols.end - col, piece) : 0;
        ptx::copy_async(address + panel * SharedLayout::panel_bytes, from + panel * SharedLayout::panel_elements,
                        count * SharedLayout::element_bytes);
      }
    });
  }
}

}  // namespace tile::lowering
