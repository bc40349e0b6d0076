// What bench/calibrate has fitted for each kind of main loop: the cost model's rates, and the usual tile
// configurations.
#pragma once

#include "ops/gemm/cost.hpp"

namespace tilemint::ops {

enum class MainLoop : std::uint8_t {
  dense,             ///< 16-bit operands, and whatever has no entry of its own.
  bytes,             ///< 8-bit operands that the tensor cores sum to the end.
  promoted,          ///< fp8 that is promoted to f32.
  block_scaled,      ///< The same with scales of 1x128 and 128x128.
  grouped,           ///< Grouped products that have no entry of their own.
  grouped_promoted,  ///< fp8 that is promoted, with scales of 1x128 and 128x128 or without.
  tf32,
  f32,
  weight_only,
};

inline constexpr std::size_t main_loops = 9;

MainLoop main_loop_of(const GemmProblem& problem, const Target& target);

struct Calibration {
  Rates rates;
  std::span<const TileConfig> configs;
};

const Calibration& calibration_of(MainLoop loop);

}  // namespace tilemint::ops
