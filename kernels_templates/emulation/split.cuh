// The first half of an emulated f64 product: measures the operands, chooses the moduli, and takes residues.
// docs/f64.md derives the bounds. Each operand comes as lines, which are the rows of a matrix whose columns are k.
#pragma once

#include "emulation/state.cuh"
#include "threads/warp.cuh"

namespace tilemint::kernels {

using detail::index_sequence;
using detail::make_index_sequence;
using detail::static_for;

/// The greatest numbers up to 256 that have no factor in common.
TILE_INLINE constexpr int modulus_at(int i) {
  constexpr int all[most_moduli] = {256, 255, 253, 251, 247, 241, 239, 233, 229, 227,
                                    223, 217, 211, 199, 197, 193, 191, 181, 179, 173};
  return all[i];
}

/// A block takes four lines.
__global__ void __launch_bounds__(256) measure_lines(Tensor<const f64> x, void* lines, void* state) {
  __shared__ f64 sums[2][256];
  __shared__ int lowest[256];
  follow_previous_kernel();
  // A warp reads whole sectors, whichever dimension is contiguous.
  const Index line = Index{blockIdx.x} * 4 + threadIdx.x % 4;
  const f64* const from = x.data + detail::min(line, x.rows() - 1) * x.strides[0];
  f64 sizes = 0;
  f64 squares = 0;
  int low = 4096;  // the exponent of the lowest bit that is set
  _Pragma("unroll 8") for (Index k = threadIdx.x / 4; k < x.cols(); k += 64) {
    const f64 value = from[k * x.strides[1]];
    const auto bits = bit_cast<i64>(value);
    sizes += ::fabs(value);
    squares = ::fma(value, value, squares);
    if (value != 0) low = detail::min(low, static_cast<int>(bits >> 52 & 0x7FF) - 1076 + __ffsll(bits | 1LL << 52));
  }
  for (u32 half = 128; half >= 4; half /= 2) {
    if (threadIdx.x < 2 * half) {
      sums[0][threadIdx.x] = sizes;
      sums[1][threadIdx.x] = squares;
      lowest[threadIdx.x] = low;
    }
    __syncthreads();
    if (threadIdx.x < half) {
      sizes += sums[0][threadIdx.x + half];
      squares += sums[1][threadIdx.x + half];
      low = detail::min(low, lowest[threadIdx.x + half]);
    }
  }
  if (threadIdx.x >= 4 || line >= x.rows()) return;

  Emulation& all = *static_cast<Emulation*>(state);
  Line own{};
  if (squares >= 0x1p-800 && squares <= 0x1p800) {
    own = {16.0 * static_cast<f64>(x.cols()) / sizes, ::ilogb(::sqrt(squares) * (1 + 0x1p-20)) + 1};
    atomicMax(&all.span, own.exponent - low);
    atomicMax(&all.spread, bit_cast<int>(static_cast<f32>(::scalbn(1 / sizes, own.exponent))));
  } else if (sizes != 0) {
    atomicMax(&all.span, 1 << 30);
  }
  static_cast<Line*>(lines)[line] = own;
}

/// Multiplies a wide integer, whose limbs are from -2^39 to 2^39 and stay so.
TILE_INLINE void multiply_wide(i64 (&wide)[limbs], int factor) {
  i64 carry = 0;
  TILE_UNROLL
  for (i64& limb : wide) {
    limb = limb * factor + carry;
    carry = (limb + (1LL << 39)) >> 40;
    limb -= carry * (1LL << 40);
  }
}

/// One warp. 2^31 - 1 less each of `shortfalls` is the least product of magnitudes over one part of k.
__global__ void __launch_bounds__(32)
    choose_moduli(void* state, Tensor<const i32, 1> shortfalls, Index k, Tensor<i32, 1> used) {
  follow_previous_kernel();
  Emulation& all = *static_cast<Emulation*>(state);
  const int lane = threadIdx.x;
  f64 least_product = 0;
  for (Index i = 0; i < shortfalls.cols(); ++i) least_product += 0x7FFFFFFF - shortfalls.data[i];
  const auto length = static_cast<f64>(k);
  const f64 allowed = 0x1p-53 * ::fmax(1.0, ::sqrt(length) / 8);
  const f64 wanted = 1.01 * bit_cast<f32>(all.spread) * 256 * length * length / (least_product * allowed);

  int count = 0;
  int bits = 0;
  f64 product = 1;
  bool is_enough = false;
  while (!is_enough && count < most_moduli && all.span < 1 << 30 && k > 0) {
    product *= modulus_at(count++);
    bits = ::ilogb(product * 0.495) / 2;  // two norms of 2^bits keep a sum clear of half the product
    is_enough = bits >= all.span || (bits >= 32 && ::scalbn(1.0, bits) >= wanted);
  }
  if (!is_enough) count = 0;

  if (lane < count || lane == most_moduli) {
    const int own = lane < count ? modulus_at(lane) : 1;
    i64 weight[limbs] = {1};
    int others = 1;
    for (int i = 0; i < count; ++i) {
      if (i == lane) continue;
      multiply_wide(weight, modulus_at(i));
      others = others * modulus_at(i) % own;
    }
    int inverse = 1;
    for (int rest = others; lane < count && rest != 1; ++inverse) rest += others - (rest + others >= own ? own : 0);
    multiply_wide(weight, inverse);
    for (int i = 0; i < limbs; ++i) all.weights[lane][i] = static_cast<f64>(weight[i]);
    if (lane < count) all.modulus[lane] = own;
    if (lane < count) all.inverse[lane] = static_cast<int>(::rint(0x1p32 / own));
  }
  if (lane != 0) return;
  all.moduli = count;
  all.native = count == 0 ? 0x7FFFFFFF : 0;
  all.bits = bits;
  all.inverse_of_product = 1 / product;
  if (used.cols() > 0) *used.data = count;
}

/// Adds the products of four unsigned bytes and four signed ones.
TILE_INLINE int dot_bytes(u32 unsigned_bytes, u32 signed_bytes, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(unsigned_bytes), "r"(signed_bytes));
  return sum;
}

/// An integer below 2^78, in two's complement.
struct Wide {
  u32 low;
  u32 middle;
  int high;

  Wide() = default;
  TILE_INLINE explicit Wide(f64 whole) {
    const f64 upper = ::floor(whole * 0x1p-32);
    // Adding this leaves an integer in the low bits of a double.
    constexpr f64 shifter = 0x1.8p52;
    const i64 words = bit_cast<i64>(upper + shifter) - bit_cast<i64>(shifter);
    low = static_cast<u32>(bit_cast<u64>(::fma(upper, -0x1p32, whole) + shifter));
    middle = static_cast<u32>(words);
    high = static_cast<int>(words >> 32);
  }

  /// Its low byte is the residue nearest to 0. The sum of the bytes' residues is made in the low bits of a float.
  template <int modulus>
  TILE_INLINE u32 residue() const {
    if constexpr (modulus == 256) return low;
    constexpr f32 shifter = 0x1.8p23F;
    int sum = high * power<modulus>(8) + __builtin_bit_cast(int, shifter);
    sum = dot_bytes(low, powers<modulus>(0), dot_bytes(middle, powers<modulus>(4), sum));
    return sum - modulus * bit_cast<u32>(::fmaf(bit_cast<f32>(sum) - shifter, 1.0F / modulus, shifter));
  }

 private:
  /// The residue of 256^n that is nearest to 0.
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
/// lines' units. A block takes 512 elements of four lines. The planes' rows are padded to 8 bytes.
template <bool residues>
__global__ void __launch_bounds__(256)
    fill_planes(Tensor<const f64> x, const void* lines, const void* state, Tensor<i8, 3> planes, bool crosswise) {
  follow_previous_kernel();
  const Emulation& all = *static_cast<const Emulation*>(state);
  const auto across = static_cast<u32>(crosswise ? ceil_div(x.rows(), 4) : ceil_div(x.cols(), 512));
  const u32 near = blockIdx.x % across;
  const u32 far = blockIdx.x / across;
  const Index line = crosswise ? Index{near} * 4 + threadIdx.x % 4 : Index{far} * 4 + threadIdx.x / 64;
  const Index k = 8 * (crosswise ? Index{far} * 64 + threadIdx.x / 4 : Index{near} * 64 + threadIdx.x % 64);
  if (line >= x.rows() || k >= x.cols() || (residues && all.moduli == 0)) return;
  const f64* const from = x.data + line * x.strides[0] + k * x.strides[1];
  f64 values[8];
  static_for<0, 8>([&](int i) { values[i] = k + i < x.cols() ? from[i * x.strides[1]] : 0; });
  const Line own = static_cast<const Line*>(lines)[line];
  i8* const to = planes.data + line * planes.strides[1] + k;

  if constexpr (residues) {
    const int count = all.moduli;
    const f64 factor = bit_cast<f64>(i64{1023 + all.bits - own.exponent} << 52);
    Wide wide[8];
    static_for<0, 8>([&](int i) { wide[i] = Wide(::rint(values[i] * factor)); });
    const auto fill = [&]<int plane>() {
      if (plane < count)
        store_bytes(to + plane * planes.strides[0], [&](int i) { return wide[i].residue<modulus_at(plane)>(); });
    };
    [&]<int... I>(index_sequence<I...>) { (fill.template operator()<I>(), ...); }
    (make_index_sequence<most_moduli>{});
  } else {
    // A line of zeros has no error, so it must not be the one that limits.
    store_bytes(
        to, [&](int i) { return own.unit == 0 ? 127 : static_cast<int>(::fmin(::fabs(values[i]) * own.unit, 127.0)); });
  }
}

}  // namespace tilemint::kernels
