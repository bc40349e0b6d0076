// Atomic addition to global memory, without a result.
#pragma once

#include "tile/core/types.cuh"

namespace tile::ptx {

template <class T>
TILE_INLINE void reduce_add(T* to, T value) {
  if constexpr (detail::is_integer<T> && sizeof(T) == 8) {
    atomicAdd(reinterpret_cast<u64*>(to), static_cast<u64>(value));
  } else {
    atomicAdd(to, value);
  }
}

TILE_INLINE void reduce_add(f16* to, f16 value) {
  asm volatile("red.add.noftz.f16 [%0], %1;" ::"l"(to), "h"(value.bits) : "memory");
}

TILE_INLINE void reduce_add(bf16* to, bf16 value) {
#if __CUDA_ARCH__ >= 900
  asm volatile("red.add.noftz.bf16 [%0], %1;" ::"l"(to), "h"(value.bits) : "memory");
#else
  bf16 seen = *to;
  u16 expected;
  do {
    expected = seen.bits;
    seen.bits = atomicCAS(&to->bits, expected, bf16(seen + value).bits);
  } while (seen.bits != expected);
#endif
}

}  // namespace tile::ptx
