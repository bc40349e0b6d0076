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

}  // namespace tilemint::kernels
