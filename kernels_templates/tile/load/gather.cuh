// Copies the rows of a Gathered input's tile by cp.async, with neighbouring lanes on neighbouring 16 bytes.
#pragma once

#include "tile/gpu/common.cuh"
#include "tile/ptx/pairs.cuh"
#include "tile/ptx/shared.cuh"
#include "tile/runs.cuh"

namespace tile::lowering {

using namespace detail;

/// A warp copies one panel of some lines at a time, in a pass, so that a lane's addresses differ by constants.
template <class Plan, class TileRef>
struct GatherPasses {
  using SharedLayout = typename TileRef::Format::SharedLayout;
  static constexpr int piece = 16 / SharedLayout::element_bytes;
  static constexpr u32 across = SharedLayout::width / 16;
  static constexpr u32 down = 32 / across;
  static constexpr int count = ceil_div(TileRef::rows_of_warp, down);

  u32 own_line = threadIdx.x % 32 / across;
  u32 first_line = threadIdx.x / 32 % 4 * TileRef::rows_of_warp + own_line;
  int own_col = threadIdx.x % across * piece;

  TILE_INLINE bool has_line(int pass) const {
    return TileRef::rows_of_warp % down == 0 || pass * down + own_line < TileRef::rows_of_warp;
  }
  TILE_INLINE const auto* row_start(const TileRef& ref, int pass) const {
    return Plan::shuffle(ref.starts.at[pass * down / 32], own_line + pass * down % 32);
  }
  TILE_INLINE u32 offset(int pass) const {
    constexpr int period = ceil_div(8, down);  // of the swizzle, in passes
    return SharedLayout::offset(first_line + pass % period * down, own_col) +
           pass / period * period * down * SharedLayout::width;
  }
};

/// Starts share number `part` of `parts` of this thread's copies, in one of so many warpgroups that copy. If not
/// `wanted`, it copies zeros. A loader has few warps, so each instruction here delays the next step.
template <class Plan, int warpgroups, class TileRef>
TILE_INLINE void copy_gathered(const TileRef& ref, u32 to, int part = 0, int parts = 1, bool wanted = true) {
  using SharedLayout = typename TileRef::Format::SharedLayout;
  const GatherPasses<Plan, TileRef> passes;
  constexpr int piece = passes.piece;
  const int own_col = passes.own_col;
  const auto each_piece = [&](auto copy) {
    TILE_UNROLL
    for (int pass = passes.count * part / parts; pass < passes.count * (part + 1) / parts; ++pass) {
      if (warpgroups > 1 && pass % warpgroups != threadIdx.x / 128) continue;
      const auto* const start = passes.row_start(ref, pass);
      const u32 address = to + passes.offset(pass);
      if (passes.has_line(pass)) copy(address, start + own_col, wanted && start != nullptr);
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

/// The first `count` of eight bytes, where a row ends.
TILE_INLINE u64 load_first_bytes(const void* from, int count) {
  u64 bytes = 0;
  TILE_NO_UNROLL
  for (int i = 0; i < count; ++i) bytes |= u64{static_cast<const u8*>(from)[i]} << 8 * i;
  return bytes;
}

/// The same for an input that is converted, which goes through registers. It calls wait_for_room() while its first
/// loads are in flight.
template <class Plan, int warpgroups, class TileRef, class WaitForRoom>
TILE_INLINE void widen_gathered(const TileRef& ref, u32 to, WaitForRoom wait_for_room) {
  using Format = typename TileRef::Format;
  using SharedLayout = typename Format::SharedLayout;
  const GatherPasses<Plan, TileRef> passes;
  constexpr int panels = SharedLayout::panels;
  constexpr int at_once = clamp(16 / warpgroups / panels, 1, passes.count);
  const auto is_own = [&](int pass) {
    return pass < passes.count && pass % warpgroups == threadIdx.x / 128 % warpgroups;
  };
  const auto put = [&](u32 offset, u64 bytes) {
    Vector<u32, 4> words;
    static_for<0, 4>([&](int i) {
      words.at[i] =
          ptx::from_fp8_pair<typename Format::SharedElement, typename Format::Element>(bytes >> i / 2 * 32, i % 2);
    });
    shared_as<Vector<u32, 4>>(to + offset) = words;
  };
  const Bounds cols = ref.window.cols;
  static_for<0, ceil_div(passes.count, at_once)>([&](int batch) {
    u64 loaded[at_once][panels] = {};
    static_for<0, at_once>([&](int i) {
      const int pass = batch * at_once + i;
      if (!is_own(pass)) return;
      const auto* const start = passes.row_start(ref, pass);
      static_for<0, panels>([&](int panel) {
        const int col = passes.own_col + panel * SharedLayout::panel_elements;
        if (start != nullptr && col >= cols.begin && col + 8 <= cols.end)
          loaded[i][panel] = *global_at<u64>(reinterpret_cast<u64>(start + col));
      });
    });
    if (batch == 0) wait_for_room();
    static_for<0, at_once * panels>([&](int n) {
      const int pass = batch * at_once + n / panels;
      if (is_own(pass) && passes.has_line(pass))
        put(passes.offset(pass) + n % panels * SharedLayout::panel_bytes, loaded[n / panels][n % panels]);
    });
  });
  if (cols.end % 8 == 0 || cols.end > SharedLayout::inner) return;
  const int col = cols.end / 8 * 8;
  static_for<0, passes.count>([&](int pass) {
    if (!is_own(pass)) return;
    const auto* const start = passes.row_start(ref, pass);
    if (start != nullptr && passes.has_line(pass) && col % SharedLayout::panel_elements == passes.own_col)
      put(passes.offset(pass) + col / SharedLayout::panel_elements * SharedLayout::panel_bytes,
          load_first_bytes(start + col, cols.end - col));
  });
}

}  // namespace tile::lowering
