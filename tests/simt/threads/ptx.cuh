// Takes the place of the kernels' header of this name, by coming first in the include path.
#pragma once

#include "simt/cuda.hpp"
#include "tile/tile.cuh"

namespace tile::ptx {

// The scheduler has no sanitizers, so these touch the memory for them.
inline u64 load_relaxed(const u64* from, simt::Site site = simt::Site()) {
  [[maybe_unused]] const volatile u64 touched = *from;
  return simt::load_relaxed(from, site);
}
inline void store_relaxed(u64* to, u64 word) {
  [[maybe_unused]] const volatile u64 touched = *to;
  simt::store_relaxed(to, word);
}
// These two are not delayed.
inline u32 load_relaxed(const u32* from) { return *from; }
inline void store_relaxed(u32* to, u32 word) { *to = word; }
inline void load_relaxed(const u64* from, u64& first, u64& second) {
  first = load_relaxed(from);
  second = load_relaxed(from + 1);
}
inline void store_relaxed(u64* to, u64 first, u64 second) {
  store_relaxed(to, first);
  store_relaxed(to + 1, second);
}
inline void copy_async(u32 to, const void* from) {
  auto* const words = static_cast<detail::Vector<u32, 4>*>(__cvta_shared_to_generic(to));
  *words = *static_cast<const detail::Vector<u32, 4>*>(from);
  *words = {{~0U, ~0U, ~0U, ~0U}};
  simt::copy_async(words, from);
}

inline void copy_commit() {}
template <int pending>
void copy_wait() {
  static_assert(pending == 0, "groups of copies are not told apart");
  simt::wait_for_copies();
}
inline void prefetch_bytes(const void* /*first*/, u32 /*bytes*/) {}

}  // namespace tile::ptx

namespace tilemint::kernels {

using namespace tile;
using detail::Vector;

inline void follow_previous_kernel() {}
inline void lead_next_kernel() {}

template <int lines>
void prefetch_parameters(const void* /*first*/) {}

inline u64 clock_entropy() {
  static u64 ticks = 0;
  return ++ticks;
}

inline int dp4a(u32 unsigned_bytes, u32 signed_bytes, int sum) {
  for (int i = 0; i < 32; i += 8) sum += static_cast<u8>(unsigned_bytes >> i) * static_cast<i8>(signed_bytes >> i);
  return sum;
}

template <class T>
T* dynamic_shared() {
  return reinterpret_cast<T*>(simt::dynamic_shared.data());
}

template <class T>
void copy_element_async(T* to_shared, const T* from) {
  *to_shared = *from;
}

inline void multiply_add_16x8x8(f64 (&d)[4], const f64 (&a)[4], const f64 (&b)[2], const f64 (&c)[4]) {
  static f64 rows[1024][6];
  std::ranges::copy(b, std::ranges::copy(a, rows[threadIdx.x]).out);
  __syncwarp();
  const unsigned quad = threadIdx.x / 4 * 4;
  for (unsigned e = 0; e < 4; ++e) {
    const unsigned of_b = threadIdx.x / 32 * 32 + 4 * (threadIdx.x % 4 * 2 + e % 2);
    d[e] = c[e];
    for (unsigned k = 0; k < 8; ++k) d[e] += rows[quad + k / 2][e / 2 * 2 + k % 2] * rows[of_b + k / 2][4 + k % 2];
  }
  __syncwarp();
}

inline f32 canonical(f32 value) { return std::isnan(value) ? bit_cast<f32>(0x7FFFFFFF) : value == 0 ? 0 : value; }

template <class T>
void keep_in_register(T& /*value*/) {}

inline u32 lanes_with_same_byte(u32 byte, simt::Site site = simt::Site()) {
  const unsigned* const bytes = simt::exchange_in_warp(~0U, byte, site);
  u32 peers = 0;
  for (int lane = 0; lane < 32; ++lane) peers |= bytes[lane] == byte ? 1U << lane : 0;
  return peers;
}

template <class T>
T* as_base(T* address) {
  return address;
}

}  // namespace tilemint::kernels
