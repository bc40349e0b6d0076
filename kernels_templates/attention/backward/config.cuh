// The configuration of attention's backward kernel. The library includes this header too.
#pragma once

#include "attention/config.cuh"

namespace tilemint::kernels {

struct BackwardTiling {
  int keys = 128;    ///< That a block holds.
  int queries = 64;  ///< Of a step.
  int dim = 128;
  int value_dim = 128;
  int warps = 8;
  int stages = 2;
  bool staged = true;   ///< dK and dV go through shared memory.
  bool ragged = false;  ///< The queries are, so their tiles must be cut.
  bool chunked = false;

  /// Two warpgroups share 64 keys, and each has half of the columns.
  [[nodiscard]] constexpr bool is_side_by_side() const { return keys == 64 && warps == 8; }

  /// dQ needs the dS of both warpgroups. Where registers allow, it is a step late, so that neither waits for the other.
  [[nodiscard]] constexpr bool is_staggered() const { return keys == 128 && queries == 64; }

  bool operator==(const BackwardTiling&) const = default;
};

}  // namespace tilemint::kernels
