// Splits an operand of the Ozaki scheme II into planes of i8: the residues of its scaled and rounded elements.
#pragma once

#include "emulation/state.cuh"
#include "threads/collectives.cuh"

namespace tilemint::kernels {

using meta::index_sequence;
using meta::make_index_sequence;
using meta::static_for;

/// An integer below 2^78, in two's complement.
struct Int78 {
  u32 low;
  u32 middle;
  int high;

  Int78() = default;
  TILE_INLINE explicit Int78(f64 whole) {
    const f64 upper = ::floor(whole * 0x1p-32);
    // Adding this leaves an integer in the low bits of a double.
    constexpr f64 shifter = 0x1.8p52;
    const i64 words = bit_cast<i64>(upper + shifter) - bit_cast<i64>(shifter);
    low = static_cast<u32>(bit_cast<u64>(::fma(upper, -0x1p32, whole) + shifter));
    middle = static_cast<u32>(words);
    high = static_cast<int>(words >> 32);
  }

  /// Its low byte is the symmetric residue. The sum of the bytes' residues is made in the low bits of a float.
  template <int modulus>
  TILE_INLINE u32 residue() const {
    if constexpr (modulus == 256) return low;
    constexpr f32 shifter = 0x1.8p23F;
    int sum = high * power<modulus>(8) + __builtin_bit_cast(int, shifter);
    sum = dp4a(low, powers<modulus>(0), dp4a(middle, powers<modulus>(4), sum));
    return sum - modulus * bit_cast<u32>(::fmaf(bit_cast<f32>(sum) - shifter, 1.0F / modulus, shifter));
  }

 private:
  /// The symmetric residue of 256^n.
  template <int modulus>
  TILE_INLINE static constexpr int power(int n) {
    int value = 1;
    while (n-- > 0) value = value * 256 % modulus;
    return 2 * value > modulus ? value - modulus : value;
  }
  template <int modulus>
  TILE_INLINE static constexpr u32 powers(int first) {
    u32 bytes = 0;
    for (int i = 0; i < 4; ++i) bytes |= static_cast<u32>(power<modulus>(first + i) & 0xFF) << 8 * i;
    return bytes;
  }
};

/// Writes the low bytes of byte(0), ..., byte(7).
template <class F>
TILE_INLINE void store_bytes(i8* to, F byte) {
  const auto word = [&](int i) {
    return __byte_perm(__byte_perm(byte(i), byte(i + 1), 0x40), __byte_perm(byte(i + 2), byte(i + 3), 0x40), 0x5410);
  };
  *reinterpret_cast<Vector<u32, 2>*>(to) = {word(0), word(4)};
}

/// Fills a plane for each modulus with the residues of x; or the first plane with magnitudes, rounded down, in the
/// rows' units. A block takes 512 elements of four rows. The planes' rows are padded to 8 bytes. With `crosswise`,
/// neighbouring rows of x are neighbours in memory.
template <class T, bool residues>
__global__ void __launch_bounds__(256)
    fill_planes(Tensor<const T> x, const void* scales, const void* emulation, Tensor<i8, 3> planes, bool crosswise) {
  follow_previous_kernel();
  const Emulation& state = *static_cast<const Emulation*>(emulation);
  const auto across = static_cast<u32>(crosswise ? ceil_div(x.rows(), 4) : ceil_div(x.cols(), 512));
  const u32 near = blockIdx.x % across;
  const u32 far = blockIdx.x / across;
  const Index row = crosswise ? Index{near} * 4 + threadIdx.x % 4 : Index{far} * 4 + threadIdx.x / 64;
  const Index k = 8 * (crosswise ? Index{far} * 64 + threadIdx.x / 4 : Index{near} * 64 + threadIdx.x % 64);
  if (row >= x.rows() || k >= x.cols() || (residues && state.moduli == 0)) return;
  const T* const from = x.data + row * x.strides[0] + k * x.strides[1];
  f64 values[8];
  static_for<0, 8>([&](int i) { values[i] = k + i < x.cols() ? from[i * x.strides[1]] : 0; });
  const RowScale own = static_cast<const RowScale*>(scales)[row];
  i8* const to = planes.data + row * planes.strides[1] + k;

  if constexpr (residues) {
    const int count = state.moduli;
    const f64 factor = bit_cast<f64>(i64{1023 + state.bits - own.exponent} << 52);
    Int78 scaled[8];
    static_for<0, 8>([&](int i) { scaled[i] = Int78(::rint(values[i] * factor)); });
    const auto fill = [&]<int plane>() {
      if (plane < count)
        store_bytes(to + plane * planes.strides[0], [&](int i) { return scaled[i].residue<modulus_at(plane)>(); });
    };
    [&]<int... I>(index_sequence<I...>) { (fill.template operator()<I>(), ...); }
    (make_index_sequence<most_moduli_for(sizeof(T))>{});
  } else {
    // A row of zeros has no error, so it must not be the one that limits.
    store_bytes(
        to, [&](int i) { return own.unit == 0 ? 127 : static_cast<int>(::fmin(::fabs(values[i]) * own.unit, 127.0)); });
  }
}

}  // namespace tilemint::kernels
