// The first parameter of every kernel.
#pragma once

#include "tile/core/signature.cuh"

namespace tile {

/// A lowering may instantiate run() twice: for a loader, which only starts copies, and for the threads that compute.
enum class Role { loader, math };

/// One role's view of the block that runs a kernel, with the layout of the tiles that it makes. It holds no data; tiles
/// carry it in their type.
template <class Kernel, class LoweringPlan, Role TheRole,
          detail::ThreadLayout Layout = detail::Signature<Kernel>::layout_for(detail::Signature<Kernel>::shape)>
struct Block {
  static constexpr Role role = TheRole;
  static constexpr bool computes = role == Role::math;

  using Plan = LoweringPlan;
  using Signature = detail::Signature<Kernel>;
  static constexpr Shape shape = Signature::shape;
  static constexpr bool streaming = Signature::streaming;
  static constexpr bool multicasts = Signature::cluster.rows * Signature::cluster.cols > 1;
  /// This view is of one of two warpgroups that take alternate tiles. The loader serves both.
  static constexpr bool takes_turns = computes && requires { requires Plan::ping_pongs; };

  static constexpr detail::ThreadLayout layout = Layout;
  static constexpr bool is_side_by_side = TILE_ON_GPU && layout.across > 1;
  using RowAxis = detail::conditional_t<is_side_by_side, detail::FragmentRows<4, 1>, typename Plan::RowAxis>;
  using ColAxis =
      typename detail::conditional_t<is_side_by_side, detail::Axis<layout.across, layout.groups, 4, 2, 4, 1>,
                                     typename Plan::ColAxis>::template WithRun<layout.run>;
  using OfTiles = Block;
  template <detail::ThreadLayout other>
  using WithLayout = Block<Kernel, Plan, role, other>;
};

namespace detail {

/// A block whose tiles have another size by default.
template <class ABlock, int rows, int cols>
struct Resized : ABlock {
  static constexpr Shape shape{rows, cols};
};

}  // namespace detail

/// The block as if its kernel's tile were Rows x Cols. Warpgroups that would have no rows stand side by side.
template <int Rows, int Cols, class ABlock>
TILE_INLINE auto with_shape(ABlock /*block*/) {
  using OfTiles = typename ABlock::template WithLayout<ABlock::Signature::layout_for({Rows, Cols})>;
  return detail::Resized<OfTiles, Rows, Cols>{};
}

/// The block as if its kernel's tile were 64 x Cols, all of which the first warpgroup holds.
template <int Cols, class ABlock>
TILE_INLINE auto first_warpgroup(ABlock /*block*/) {
  return detail::Resized<typename ABlock::template WithLayout<detail::ThreadLayout{1, 1, 2}>, 64, Cols>{};
}

}  // namespace tile
