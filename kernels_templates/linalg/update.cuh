// The epilogue of the products within a factorization, for `gemm` and for an emulation's `rebuild`.
#pragma once

#include "emulation/products.cuh"

namespace tilemint::kernels {

/// c + alpha * value. A c without elements reads as zeros.
struct Update {
  static constexpr bool swapped = false;
  static constexpr int columns_at_once = 32;
  static constexpr Spread spreads[] = {Spread::scalar, Spread::matrix};

  template <class T>
  TILE_INLINE static T apply(T value, T /*gate*/, Index /*batch*/, Index /*row*/, Index /*col*/, T alpha, T c) {
    return ::fma(alpha, value, c);
  }
};

}  // namespace tilemint::kernels
