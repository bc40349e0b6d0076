// Atomic accesses to global memory.
#pragma once

#include "tile/core/types.cuh"

namespace tile::ptx {

/// These see and make a whole word at a time, across all blocks, and order nothing else.
TILE_INLINE u64 load_relaxed(const u64* from) {
  u64 word;
  asm volatile("ld.relaxed.gpu.b64 %0, [%1];" : "=l"(word) : "l"(from) : "memory");
  return word;
}
TILE_INLINE void store_relaxed(u64* to, u64 word) {
  asm volatile("st.relaxed.gpu.b64 [%0], %1;" ::"l"(to), "l"(word) : "memory");
}

TILE_INLINE u32 load_relaxed(const u32* from) {
  u32 word;
  asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(word) : "l"(from) : "memory");
  return word;
}
TILE_INLINE void store_relaxed(u32* to, u32 word) {
  asm volatile("st.relaxed.gpu.b32 [%0], %1;" ::"l"(to), "r"(word) : "memory");
}
/// Two aligned words in one access. Each is whole, but they may be of different times.
TILE_INLINE void load_relaxed(const u64* from, u64& first, u64& second) {
  asm volatile("ld.relaxed.gpu.v2.b64 {%0, %1}, [%2];" : "=l"(first), "=l"(second) : "l"(from) : "memory");
}
TILE_INLINE void store_relaxed(u64* to, u64 first, u64 second) {
  asm volatile("st.relaxed.gpu.v2.b64 [%0], {%1, %2};" ::"l"(to), "l"(first), "l"(second) : "memory");
}

/// What was written before raise_count() is seen after the wait for that count.
TILE_INLINE void raise_count(u32* count) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(count) : "memory");
}
TILE_INLINE void wait_for_count(const u32* count, u32 least) {
  for (u32 seen = 0; seen < least;)
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
}

/// Whether reduce_add() takes so many neighbouring elements.
template <class T, int count>
inline constexpr bool has_reduce_add = __CUDA_ARCH__ >= 900
                                           ? (detail::is_half<T> && (count == 1 || count == 2 || count == 8)) ||
                                                 (detail::is_same_v<T, f32> && (count == 2 || count == 4))
                                           : detail::is_same_v<T, f16>&& count <= 2;

#define TILE_REDUCE_ADD(type, list, ...) \
  asm volatile("red.global.add." type " [%0], " list ";" ::"l"(__cvta_generic_to_global(to)), __VA_ARGS__ : "memory")

template <int count, class T>
TILE_INLINE void reduce_add(T* to, const T* values) {
  constexpr bool is_f16 = detail::is_same_v<T, f16>;
  if constexpr (sizeof(T) == 4 && count == 2) {
    TILE_REDUCE_ADD("v2.f32", "{%1, %2}", "f"(values[0]), "f"(values[1]));
  } else if constexpr (sizeof(T) == 4) {
    TILE_REDUCE_ADD("v4.f32", "{%1, %2, %3, %4}", "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]));
  } else if constexpr (count == 1) {
    if constexpr (is_f16) TILE_REDUCE_ADD("noftz.f16", "%1", "h"(values->bits));
    if constexpr (!is_f16) TILE_REDUCE_ADD("noftz.bf16", "%1", "h"(values->bits));
  } else {
    const auto pair = [&](int i) { return detail::pack<T>(values[2 * i], values[2 * i + 1]); };
    if constexpr (count == 2 && is_f16) TILE_REDUCE_ADD("noftz.f16x2", "%1", "r"(pair(0)));
    if constexpr (count == 2 && !is_f16) TILE_REDUCE_ADD("noftz.bf16x2", "%1", "r"(pair(0)));
    if constexpr (count == 8 && is_f16)
      TILE_REDUCE_ADD("noftz.v4.f16x2", "{%1, %2, %3, %4}", "r"(pair(0)), "r"(pair(1)), "r"(pair(2)), "r"(pair(3)));
    if constexpr (count == 8 && !is_f16)
      TILE_REDUCE_ADD("noftz.v4.bf16x2", "{%1, %2, %3, %4}", "r"(pair(0)), "r"(pair(1)), "r"(pair(2)), "r"(pair(3)));
  }
}

#undef TILE_REDUCE_ADD

}  // namespace tile::ptx
