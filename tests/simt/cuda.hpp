// The keywords and intrinsics of CUDA that the thread-level kernels use, over the scheduler.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "simt/scheduler.hpp"

// GCC puts red zones around a template's static variables only if the template has internal linkage.
#define __global__ [[maybe_unused]] static
#define __shared__ static
#define __launch_bounds__(...)
#define __grid_constant__

inline void __syncthreads(simt::Site site = simt::Site()) { simt::block_barrier(false, site); }
inline int __syncthreads_or(bool holds, simt::Site site = simt::Site()) { return simt::block_barrier(holds, site); }
inline void __syncwarp(simt::Site site = simt::Site()) { simt::exchange_in_warp(~0U, 0, site); }

inline unsigned __shfl_sync(unsigned mask, unsigned word, int lane, simt::Site site = simt::Site()) {
  return simt::exchange_in_warp(mask, word, site)[lane & 31];
}
inline unsigned __shfl_up_sync(unsigned mask, unsigned word, unsigned distance, simt::Site site = simt::Site()) {
  const unsigned lane = threadIdx.x % 32;
  return simt::exchange_in_warp(mask, word, site)[lane >= distance ? lane - distance : lane];
}
inline unsigned __shfl_down_sync(unsigned mask, unsigned word, unsigned distance, unsigned width,
                                 simt::Site site = simt::Site()) {
  const unsigned lane = threadIdx.x % 32;
  return simt::exchange_in_warp(mask, word, site)[lane % width + distance < width ? lane + distance : lane];
}

inline unsigned __ballot_sync(unsigned mask, bool holds, simt::Site site = simt::Site()) {
  const unsigned* const votes = simt::exchange_in_warp(mask, holds ? 1 : 0, site);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= votes[lane] << lane;
  return bits;
}
inline bool __any_sync(unsigned mask, bool holds, simt::Site site = simt::Site()) {
  return __ballot_sync(mask, holds, site) != 0;
}

// No fiber is ever interrupted, so plain code is atomic.
template <class T>
T atomicAdd(T* to, std::type_identity_t<T> value) {
  return std::exchange(*to, *to + value);
}
template <class T>
T atomicOr(T* to, std::type_identity_t<T> value) {
  return std::exchange(*to, *to | value);
}
template <class T>
T atomicMin(T* to, std::type_identity_t<T> value) {
  return std::exchange(*to, T{value < *to ? value : *to});
}
template <class T>
T atomicMax(T* to, std::type_identity_t<T> value) {
  return std::exchange(*to, T{value > *to ? value : *to});
}

inline int __clz(unsigned word) { return std::countl_zero(word); }
inline int __clzll(unsigned long long word) { return std::countl_zero(word); }
inline int __ffs(unsigned word) { return word == 0 ? 0 : std::countr_zero(word) + 1; }
inline int __ffsll(unsigned long long word) { return word == 0 ? 0 : std::countr_zero(word) + 1; }
template <class Pick>
unsigned reduced_across_warp(unsigned mask, unsigned value, Pick pick, simt::Site site) {
  for (int distance = 1; distance < 32; distance *= 2)
    value = pick(value, __shfl_sync(mask, value, static_cast<int>(threadIdx.x % 32) ^ distance, site));
  return value;
}
inline unsigned __reduce_max_sync(unsigned mask, unsigned value, simt::Site site = simt::Site()) {
  return reduced_across_warp(mask, value, std::ranges::max, site);
}
inline unsigned __reduce_min_sync(unsigned mask, unsigned value, simt::Site site = simt::Site()) {
  return reduced_across_warp(mask, value, std::ranges::min, site);
}

inline double rsqrt(double x) { return 1 / std::sqrt(x); }

inline int __popc(unsigned word) { return std::popcount(word); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  unsigned word = 0;
  for (int i = 0; i < 4; ++i) word |= static_cast<unsigned>(bytes >> 8 * (selectors >> 4 * i & 7) & 0xFF) << 8 * i;
  return word;
}

/// An address in shared memory has 32 bits, which here are its distance from this other static variable.
inline char shared_window;
inline std::uintptr_t __cvta_generic_to_shared(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(&shared_window);
}
inline void* __cvta_shared_to_generic(unsigned address) {
  return reinterpret_cast<void*>(reinterpret_cast<std::intptr_t>(&shared_window) + static_cast<int>(address));
}
