// The first parameter of every kernel.
#pragma once

#include "tile/core/signature.cuh"

namespace tile {

/// One role's view of the block that runs a kernel. A lowering may instantiate run() twice: for a loader, which only
/// starts copies, and for the threads that compute. It holds no data; tiles carry it in their type.
template <class Kernel, class LoweringPlan, bool Computes>
struct Block {
  using Plan = LoweringPlan;
  using Signature = detail::Signature<Kernel>;
  static constexpr bool computes = Computes;
  static constexpr Shape shape = Signature::shape;
  static constexpr bool streaming = Signature::streaming;
  static constexpr bool multicasts = Signature::cluster.rows * Signature::cluster.cols > 1;
  /// This view is of one of two warpgroups that take alternate tiles. The loader serves both.
  static constexpr bool takes_turns = Computes && requires { requires Plan::ping_pongs; };
};

}  // namespace tile
