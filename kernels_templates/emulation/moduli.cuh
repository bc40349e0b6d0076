// Chooses the moduli of the Ozaki scheme II, and makes the weights for the Chinese remainder theorem.
#pragma once

#include "emulation/state.cuh"
#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// Multiplies a multiword integer, whose limbs are from -2^39 to 2^39 and stay so.
TILE_INLINE void multiply_limbs(i64 (&number)[limbs], int factor) {
  i64 carry = 0;
  TILE_UNROLL
  for (i64& limb : number) {
    limb = limb * factor + carry;
    carry = (limb + (1LL << 39)) >> 40;
    limb -= carry * (1LL << 40);
  }
}

/// One warp. 2^31 - 1 less each of `shortfalls` is the least product of magnitudes over one part of k.
template <class T>
__global__ void __launch_bounds__(32)
    choose_moduli(void* emulation, Tensor<const i32, 1> shortfalls, Index k, Tensor<i32, 1> used) {
  follow_previous_kernel();
  Emulation& state = *static_cast<Emulation*>(emulation);
  const int lane = threadIdx.x;

  // The scale 2^bits at which rounding the operands to integers meets the error bound.
  f64 min_product = 0;
  for (Index i = 0; i < shortfalls.cols(); ++i) min_product += 0x7FFFFFFF - shortfalls.data[i];
  const auto length = static_cast<f64>(k);
  const f64 allowed = (sizeof(T) == 8 ? 0x1p-53 : 0x1p-24) * ::fmax(1.0, ::sqrt(length) / 8);
  const f64 wanted = 1.01 * bit_cast<f32>(state.max_norm_ratio) * 256 * length * length / (min_product * allowed);

  // The fewest moduli whose product has room for that, or for no rounding at all. None means the native product. With
  // the least bits that are allowed, rounding cannot lengthen a vector beyond the margin of its norm.
  int count = 0;
  int bits = 0;
  f64 product = 1;
  bool is_enough = false;
  while (!is_enough && count < most_moduli_for(sizeof(T)) && state.exact_bits < 1 << 30 && k > 0) {
    product *= modulus_at(count++);
    bits = ::ilogb(product * 0.495) / 2;  // two norms of 2^bits keep a sum clear of half the product
    is_enough = bits >= state.exact_bits || (bits >= (sizeof(T) == 8 ? 32 : 24) && ::scalbn(1.0, bits) >= wanted);
  }
  if (!is_enough) count = 0;

  // With M their product, a lane makes the weight of its modulus m: M / m, times the inverse of that modulo m.
  if (lane < count || lane == most_moduli) {
    const int own = lane < count ? modulus_at(lane) : 1;
    i64 weight[limbs] = {1};
    int others = 1;
    for (int i = 0; i < count; ++i) {
      if (i == lane) continue;
      multiply_limbs(weight, modulus_at(i));
      others = others * modulus_at(i) % own;
    }
    int inverse = 1;
    for (int rest = others; lane < count && rest != 1; ++inverse) rest += others - (rest + others >= own ? own : 0);
    multiply_limbs(weight, inverse);
    for (int i = 0; i < limbs; ++i) state.weights[lane][i] = static_cast<f64>(weight[i]);
    if (lane < count) state.modulus[lane] = own;
    if (lane < count) state.inverse[lane] = static_cast<int>(::rint(0x1p32 / own));
  }
  if (lane != 0) return;
  state.moduli = count;
  state.native = count == 0 ? 0x7FFFFFFF : 0;
  state.bits = bits;
  state.inverse_of_product = 1 / product;
  if (used.cols() > 0) *used.data = count;
}

}  // namespace tilemint::kernels
