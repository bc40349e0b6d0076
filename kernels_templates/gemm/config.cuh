// The configuration of a GEMM kernel. The library includes this header too.
#pragma once

#include "tile/core/enums.cuh"

namespace tilemint::kernels {

using tile::Overlap;

/// The tile configuration, which a plan chooses. A cluster multicasts its loads; without one, the launch may use a
/// cluster for split-K instead.
struct Tiling {
  int m = 128;
  int n = 256;
  int k = 64;
  int cluster_m = 1;
  int cluster_n = 1;
  int resident = 1;  ///< Blocks on a multiprocessor.
  Overlap overlap = Overlap::none;

  [[nodiscard]] constexpr int cluster() const { return cluster_m * cluster_n; }
  bool operator==(const Tiling&) const = default;
};

/// Block scaling: scales that change along k. Those that do not are terms of the epilogue.
enum class Scaling : unsigned char {
  none,
  blocks,  ///< 1x128 for the caller's a, and 128x128 for its b.
  lines,   ///< 1x128 for a, and 128x1 for b.
  mx,      ///< An e8m0 for each 32 of k, read as words of four.
};

/// Which tiles to compute. The kernel's last parameters depend on it.
enum class Schedule : unsigned char {
  all,
  groups,       ///< Grouped GEMM. It takes the group offsets as i32, and whether to zero the rows outside them.
  long_groups,  ///< The same with offsets of i64.
  counted,  ///< It may take a count on the device, and computes only so many matrices; and only the tiles of a Band.
  listed,   ///< Groups for only some of the matrices. It takes i32 offsets, and the matrix of each group.
  routed,   ///< The same with rows that are gathered in the load. It also takes each row's token, and the next weights.
};

/// The diagonals of an output that are wanted: so many below the main one, and so many above. Others may be written
/// too.
struct Band {
  static constexpr long long all = 1LL << 40;

  long long below = all;
  long long above = all;

  /// Whether it meets the square of 256 around this element. No tile or cluster is larger.
  [[nodiscard]] constexpr bool is_near(long long row, long long col) const {
    return (row & ~255LL) - (col | 255) <= below && (col & ~255LL) - (row | 255) <= above;
  }
};

/// The RMSNorm of the rows of a, if the kernel applies it.
enum class Norm : unsigned char { none, plain, zero_centered };

/// Which of the kernel's operands are weights that the caller has declared constant.
enum class Constants : unsigned char { none, left, right };

/// What the call dictates: the operand layouts, and the variant of the main loop.
struct Layout {
  tile::Order a = tile::row_major;
  tile::Order b = tile::column_major;
  tile::Order c = tile::row_major;
  bool c_aligned = true;
  int rank = 3;
  tile::Summing summing = tile::Summing::accurate;
  Scaling scaling = Scaling::none;
  Schedule schedule = Schedule::all;
  bool swapped = false;  ///< Swap-AB: the kernel's columns are the caller's rows. Only scales and groups depend on it.
  bool long_sums = false;    ///< Products of i8 may overflow an accumulator of 32 bits.
  bool interleaved = false;  ///< One operand holds the gate in its even columns, and b in its odd ones.
  Norm norm = Norm::none;
  Constants constants = Constants::none;
  bool backwards = false;  ///< The last step of k comes first.

  bool operator==(const Layout&) const = default;
};

/// Beside small tiles of weights, a ring has no room to combine large accumulators.
constexpr bool can_split_weight_only(Tiling tiling, int products) {
  return tiling.cluster() == 1 && tiling.overlap == Overlap::none &&
         products * (tiling.m == 256 ? 2 : 1) * tiling.n <= 128;
}

}  // namespace tilemint::kernels
