// The template arguments of the reductions. The library includes this header too.
#pragma once

namespace tilemint::kernels {

/// `custom` is a user's own operator. Scans take these too, but for argmin and argmax.
enum class Reduction { sum, min, max, argmin, argmax, custom };

/// How a block of 256 threads covers rows.
struct ReduceTiling {
  int lanes;   ///< Of a warp, for one row.
  int warps;   ///< For one row: 1, or all 8.
  int vector;  ///< Elements in a load. Unless it is 1, rows are dense and aligned to that.
  int loads;   ///< Of one row, that a thread has in flight together.
  int rows;    ///< That a thread has in flight together.
};

}  // namespace tilemint::kernels
