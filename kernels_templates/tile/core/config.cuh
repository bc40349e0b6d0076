// Chooses the lowering, and spells the few keywords that differ between a GPU and the host.
#pragma once

#if defined(__CUDACC_RTC__)
#define TILE_ON_GPU 1
#define TILE_INLINE __device__ __forceinline__
#define TILE_OUTLINE __device__ __noinline__
#define TILE_MAY_ALIAS
#define TILE_UNROLL _Pragma("unroll")
#define TILE_NO_UNROLL _Pragma("unroll 1")
#define TILE_WARNS(message) [[deprecated(message)]]  // the one warning that names the line of a call
#else
#define TILE_ON_GPU 0
#define TILE_INLINE inline
#define TILE_OUTLINE inline
#define TILE_MAY_ALIAS __attribute__((may_alias))
#define TILE_UNROLL
#define TILE_NO_UNROLL
#define TILE_WARNS(message)
#include <math.h>  // NOLINT(modernize-deprecated-headers): only this one makes a bare abs(float) the float overload

#include <cmath>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#endif

// The library defines TILE_SHARED_BYTES (the target's limit for one block), TILE_TMA, TILE_WGMMA and TILE_DEBUG.
#ifndef TILE_DEBUG
#define TILE_DEBUG 0
#endif

#if TILE_ON_GPU && !defined(TILE_PORTABLE)
#define TILE_HAS_TMA TILE_TMA
#define TILE_HAS_WGMMA TILE_WGMMA
#else
#define TILE_HAS_TMA 0
#define TILE_HAS_WGMMA 0
#endif

namespace tile::detail {

/// sm_120 has TMA, but multicasts only through a slow subroutine.
#if TILE_HAS_TMA && __CUDA_ARCH__ >= 1200
inline constexpr bool drops_multicast = true;
#else
inline constexpr bool drops_multicast = false;
#endif

/// A rule that only the host lowering can afford to check.
TILE_INLINE void expect([[maybe_unused]] bool holds, [[maybe_unused]] const char* message) {
#if !TILE_ON_GPU
  if (!holds) throw std::logic_error(message);
#endif
}

}  // namespace tile::detail
