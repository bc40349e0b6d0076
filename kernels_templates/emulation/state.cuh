// What the kernels of an emulated product tell one another through scratch. The library includes this header too.
#pragma once

namespace tilemint::kernels {

inline constexpr int most_moduli = 20;
/// For elements of so many bytes.
constexpr int most_moduli_for(int bytes) { return bytes == 8 ? most_moduli : 12; }
/// A multiword integer is held exactly in so many doubles of 40 bits each.
inline constexpr int limbs = 4;

/// Pairwise coprime, and chosen greedily from 256 down.
constexpr int modulus_at(int i) {
  constexpr int moduli[most_moduli] = {256, 255, 253, 251, 247, 241, 239, 233, 229, 227,
                                       223, 217, 211, 199, 197, 193, 191, 181, 179, 173};
  return moduli[i];
}

/// It starts as zeros.
struct Emulation {
  int moduli;          ///< 0 if the product is left to the native kernel.
  int native;          ///< The most matrices that this kernel is to compute: none, or all.
  int bits;            ///< Each row of a and column of b becomes integers whose 2-norm is at most 2^bits.
  int exact_bits;      ///< The most that any of them needs to be exact; huge if one is out of range, or not finite.
  int max_norm_ratio;  ///< As the bits of a float: the greatest 2^exponent / 1-norm of any of them.
  int unused;
  int modulus[most_moduli];
  int inverse[most_moduli];  ///< 2^32 / modulus.
  /// For the Chinese remainder theorem: each modulus's weight, and last the product of all.
  double weights[most_moduli + 1][limbs];
  double inverse_of_product;
};

/// Of a row of a, or a column of b.
struct RowScale {
  double unit;   ///< Multiplies its mean magnitude to 16. It is 0 if all are zeros.
  int exponent;  ///< Its 2-norm is at most 2 to this power.
};

}  // namespace tilemint::kernels
