// mma.sync: the warp-wide MMA of sm_80 and later.
#pragma once

#include "tile/core/types.cuh"

namespace tile::ptx {

/// Before sm_89 there is no mma.sync of fp8, and Hopper's only widens its operands.
inline constexpr bool has_fp8_mma = __CUDA_ARCH__ == 890 || __CUDA_ARCH__ >= 1000;

/// The low or the high two values of a word of fp8, as f16.
template <class T>
TILE_INLINE u32 widen_pair(u32 four, bool high) {
  constexpr bool is_e4m3 = detail::is_same_v<T, e4m3>;
  u32 pair = convert::fp8_as_f16<(is_e4m3 ? 3 : 2)>(__byte_perm(four, 0, high ? 0x3424 : 0x1404));
  if constexpr (is_e4m3) asm("mul.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0x5C005C00));  // by 256
  return pair;
}

/// Adds a product of 16 x 8, 32 bytes deep, to the two pairs of columns at `top` (row lane/4) and `bottom` (8 rows on).
template <class T, class Right = T>
TILE_INLINE void mma(float* top, float* bottom, const u32 (&a)[4], u32 b0, u32 b1) {
#define TILE_MMA(types)                                                                                     \
  asm volatile("mma.sync.aligned." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(top[0]), "+f"(top[1]), "+f"(bottom[0]), "+f"(bottom[1])                               \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (detail::is_same_v<T, bf16>) {
    TILE_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  } else if constexpr (detail::is_same_v<T, tf32>) {
    TILE_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  } else if constexpr (detail::is_same_v<T, f16>) {
    TILE_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  } else if constexpr (!has_fp8_mma) {
    // The order of k does not matter, so long as both operands have the same.
    detail::static_for<0, 2>([&](int high) {
      const u32 wide[] = {widen_pair<T>(a[0], high), widen_pair<T>(a[1], high), widen_pair<T>(a[2], high),
                          widen_pair<T>(a[3], high)};
      mma<f16>(top, bottom, wide, widen_pair<Right>(b0, high), widen_pair<Right>(b1, high));
    });
  } else if constexpr (detail::is_same_v<T, e4m3> && detail::is_same_v<Right, e4m3>) {
    TILE_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32");
  } else if constexpr (detail::is_same_v<T, e4m3>) {
    TILE_MMA("m16n8k32.row.col.f32.e4m3.e5m2.f32");
  } else if constexpr (detail::is_same_v<Right, e4m3>) {
    TILE_MMA("m16n8k32.row.col.f32.e5m2.e4m3.f32");
  } else {
    TILE_MMA("m16n8k32.row.col.f32.e5m2.e5m2.f32");
  }
#undef TILE_MMA
}

template <class, class>
TILE_INLINE void mma(int* top, int* bottom, const u32 (&a)[4], u32 b0, u32 b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(top[0]), "+r"(top[1]), "+r"(bottom[0]), "+r"(bottom[1])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// Each pair of words is one f64.
template <class, class>
TILE_INLINE void mma(f64* top, f64* bottom, const u32 (&a)[4], u32 b0, u32 b1) {
  const auto join = [](u32 low, u32 high) { return __hiloint2double(static_cast<int>(high), static_cast<int>(low)); };
#if __CUDA_ARCH__ >= 900
  asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+d"(top[0]), "+d"(top[1]), "+d"(bottom[0]), "+d"(bottom[1])
               : "d"(join(a[0], a[1])), "d"(join(a[2], a[3])), "d"(join(b0, b1)));
#else
  detail::static_for<0, 2>([&](int half) {
    f64* const acc = half == 0 ? top : bottom;
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(acc[0]), "+d"(acc[1])
                 : "d"(join(a[2 * half], a[2 * half + 1])), "d"(join(b0, b1)));
  });
#endif
}

}  // namespace tile::ptx
