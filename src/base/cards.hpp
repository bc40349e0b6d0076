// What NVIDIA publishes about the best-known card of each compute capability.
#pragma once

#include <span>

#include "tilemint/dtype.hpp"
#include "tilemint/target.hpp"

namespace tilemint {

/// Dense peak rates in TFLOP/s, with sums of 32 bits or more.
struct PeakRates {
  double half;  ///< bf16 and f16.
  double tf32;
  double fp8;  ///< Where no instruction takes it, that of f16.
  double i8;
  double f32;
  double f64;

  [[nodiscard]] double of(DType dtype, bool uses_tf32) const;
};

struct Card {
  int capability;
  int sm_count;
  int shared_kib;  ///< Of a multiprocessor. The driver keeps one for each block.
  int threads;
  int blocks;
  double gigabytes_per_second;
  PeakRates peak;

  [[nodiscard]] Target target() const { return {capability, sm_count, (shared_kib - 1) * 1024}; }
};

std::span<const Card> known_cards();

/// For a capability that is not known, the last one before it.
const Card& card_of(int capability);

}  // namespace tilemint
