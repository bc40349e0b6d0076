// Onesweep (Adinets and Merrill, 2022): a least-significant-digit radix sort that reads and writes the keys once for
// each byte. One kernel first makes the histograms of all bytes. In each pass a tile then finds where its keys go from
// the tiles before it, by decoupled look-back.
#pragma once

#include "sort/segments.cuh"
#include "threads/keys.cuh"

namespace tilemint::kernels {

/// A word whose byte number `pass % 4` is the element's digit. A float's key is in the order of key_of(), but takes
/// half as many instructions.
template <class T>
TILE_INLINE u32 digit_word(T element, int pass) {
  if constexpr (detail::is_same_v<T, f32>) {
    const int bits = bit_cast<int>(canonical(element));
    return bits ^ (bits >> 31 | 0x80000000);
  } else if constexpr (sizeof(T) == 8) {
    return static_cast<u32>(pass < 4 ? key_of(element) : key_of(element) >> 32);
  } else {
    return key_of(element);
  }
}

template <class T>
TILE_INLINE u32 digit_of(T element, int pass) {
  return __byte_perm(digit_word(element, pass), 0, 0x4440 + pass % 4);
}

/// `histograms` is [segments, passes, radix], and starts as zeros.
template <class T, class Count>
__global__ void __launch_bounds__(512) digit_histograms(Tensor<const T> keys, Count* histograms, u32 chunks_in_row,
                                                        Index chunk_size, const void* windows, const u32* is_bad) {
  constexpr int passes = sizeof(T);
  constexpr int batch = 16;
  __shared__ u32 bins[passes * radix];
  for (u32 i = threadIdx.x; i < passes * radix; i += 512) bins[i] = 0;
  follow_previous_kernel();
  const Chunk chunk(keys.cols(), chunks_in_row, chunk_size, windows, is_bad);
  if (chunk.count <= 0) return;
  __syncthreads();

  const Index stride = keys.strides[1];
  const T* const from = chunk.start_in(keys) + chunk.first * stride;
  const auto count = [&](T key) {
    TILE_UNROLL
    for (int pass = 0; pass < passes; ++pass) atomicAdd(&bins[pass * radix + digit_of(key, pass)], 1U);
  };
  Index next = threadIdx.x;
  for (; next + 512 * (batch - 1) < chunk.count; next += 512 * batch) {
    T loaded[batch];
    TILE_UNROLL
    for (int i = 0; i < batch; ++i) loaded[i] = from[(next + 512 * i) * stride];
    TILE_UNROLL
    for (const T key : loaded) count(key);
  }
#pragma unroll 4
  for (; next < chunk.count; next += 512) count(from[next * stride]);

  __syncthreads();
  for (u32 i = threadIdx.x; i < passes * radix; i += 512) {
    if (bins[i] > 0) atomicAdd(histograms + Index{chunk.segment} * passes * radix + i, Count{bins[i]});
  }
}

/// One bin's word for each tile: a count, under two bits that say whether it is the tile's own or the inclusive prefix.
/// Those bits advance from pass to pass, so the words need to be cleared only before the first.
template <class Count, int window>
struct BinLookBack {
  static constexpr int shift = 8 * sizeof(Count) - 2;
  enum State { stale, aggregate, prefix };

  Count* own;
  int pass;

  TILE_INLINE void publish(State state, Count count) const {
    ptx::store_relaxed(own, static_cast<Count>(2 * pass + state) << shift | count);
  }

  /// The exclusive prefix. The first of the `earlier` tiles of the segment always publishes a prefix.
  TILE_INLINE Count wait(u32 earlier) const {
    const Count base = static_cast<Count>(2 * pass) << shift;
    Count sum = 0;
    for (u32 back = 1;; back += window) {
      const auto word_at = [&](int i) {
        return ptx::load_relaxed(own - Index{detail::min(back + i, earlier)} * radix) - base;
      };
      Count words[window];
      TILE_UNROLL
      for (int i = 0; i < window; ++i) words[i] = word_at(i);
      TILE_UNROLL
      for (int i = 0; i < window; ++i) {
        while (words[i] >> shift == stale) words[i] = word_at(i);
        sum += words[i];
        if (words[i] >> shift == prefix) return sum << 2 >> 2;
      }
    }
  }
};

/// Warp-striped. Items from `count` on are left as they are.
template <int threads, class T, int items>
TILE_INLINE void load_tile(T (&to)[items], const T* from, Index stride, u32 count) {
  const u32 own = warp_index() * 32 * items + lane_index();
  if (count == threads * items && stride == 1) {
    TILE_UNROLL
    for (int i = 0; i < items; ++i) to[i] = (from + own)[32 * i];
  } else {
    from += own * stride;
    TILE_UNROLL
    for (int i = 0; i < items; ++i, from += 32 * stride) {
      if (own + 32 * i < count) to[i] = *from;
    }
  }
}

template <class T>
TILE_INLINE void prefetch_tile(const Tensor<const T>& from, u32 tile, u32 tiles_in_row, u32 size) {
  const Index row = tile / tiles_in_row;
  const Index first = Index{tile % tiles_in_row} * size;
  if (row < from.rows() && from.strides[1] == 1) {
    ptx::prefetch_bytes(from.data + row * from.strides[0] + first,
                        static_cast<u32>(detail::min<Index>(from.cols() - first, size) * sizeof(T)));
  }
}

/// One pass. With Carry::positions, each key gets its position in the segment, and `values` is not read.
/// Each tile prefetches the one that is `ahead` of it.
template <class T, Carry carry, class In, class Out, class Count, SweepTiling tiling>
__global__ void __launch_bounds__(tiling.threads, tiling.resident)
    onesweep(Tensor<const T> keys, Tensor<T> keys_out, Tensor<const In> values, Tensor<Out> values_out,
             const Count* histograms, Count* states, u32 tiles_in_row, const void* windows, const u32* is_bad, int pass,
             bool descending, u32 ahead) {
  constexpr int threads = tiling.threads;
  constexpr int items = tiling.items;
  constexpr int warps = threads / 32;
  constexpr u32 size = threads * items;
  u32* const counters = dynamic_shared<u32>();  // [warps, radix]
  auto* const places = reinterpret_cast<Count*>(counters + warps * radix);
  T* const sorted_keys = reinterpret_cast<T*>(counters + warps * radix + 2 * radix);
  In* const sorted_values = reinterpret_cast<In*>(sorted_keys + size);
  u32* const of_warp = counters + warp_index() * radix;
  TILE_UNROLL
  for (int i = 0; i < radix; i += 32) of_warp[i + lane_index()] = 0;
  __syncwarp();
  follow_previous_kernel();

  const Chunk tile(keys.cols(), tiles_in_row, size, windows, is_bad);
  if (tile.count <= 0) return;
  const auto count = static_cast<u32>(tile.count);
  const u32 own = warp_index() * 32 * items + lane_index();
  T own_keys[items] = {};
  In own_values[items] = {};
  load_tile<threads>(own_keys, tile.start_in(keys) + tile.first * keys.strides[1], keys.strides[1], count);

  // Few tiles fit on a multiprocessor, so little else hides their loads.
  if (threadIdx.x == 0 && windows == nullptr) {
    prefetch_tile(keys, blockIdx.x + ahead, tiles_in_row, size);
    if constexpr (carry == Carry::values) prefetch_tile(values, blockIdx.x + ahead, tiles_in_row, size);
  }

  // Count each warp's digits. Items beyond the end get the last digit, and so come last.
  const u32 flip = descending ? radix - 1 : 0;
  u32 digits[ceil_div(items, 4)] = {};  // four in a word
  const auto insert = [&](int i, u32 word, u32 byte) {
    const int shift = 4 * (i % 4);
    digits[i / 4] = __byte_perm(digits[i / 4], word, (0x3210 & ~(0xF << shift)) + ((4 + byte) << shift));
  };
  const auto digit = [&](int i) { return __byte_perm(digits[i / 4], 0, 0x4440 + i % 4); };
  TILE_UNROLL
  for (int i = 0; i < items; ++i) insert(i, digit_word(own_keys[i], pass), pass % 4);
  if (count < size) {
    TILE_UNROLL
    for (int i = 0; i < items; ++i) {
      if (own + 32 * i >= count) insert(i, ~flip, 0);
    }
  }
  TILE_UNROLL
  for (int i = 0; i < items; ++i) atomicAdd(of_warp + digit(i), 1U);
  if constexpr (carry == Carry::values)
    load_tile<threads>(own_values, tile.start_in(values) + tile.first * values.strides[1], values.strides[1], count);
  __syncthreads();

  // A thread for each bin publishes its count, and turns the warps' counts into their places in the tile.
  const bool has_bin = threadIdx.x < radix;
  const u32 bin = (threadIdx.x % radix) ^ flip;
  const BinLookBack<Count, tiling.look_back> look_back{states + Index{blockIdx.x} * radix + threadIdx.x % radix, pass};
  u32 in_bin = 0;
  if (has_bin) {
    TILE_UNROLL
    for (int warp = 0; warp < warps; ++warp) in_bin += counters[warp * radix + bin];
    if (threadIdx.x == radix - 1) in_bin -= size - count;
    if (tile.first > 0) look_back.publish(look_back.aggregate, in_bin);
  }
  Count before = 0;  // in the segment's output, this tile's keys of this bin
  if (tile.first == 0) {
    const Count* const histogram = histograms + (Index{tile.segment} * sizeof(T) + pass) * radix;
    before = block_prefix_sum<threads>(has_bin ? histogram[bin] : Count{0});
    if (has_bin) look_back.publish(look_back.prefix, before + in_bin);
    __syncthreads();
  }
  const u32 bin_start = block_prefix_sum<threads>(in_bin);
  if (has_bin) {
    u32 place = bin_start;
    TILE_UNROLL
    for (int warp = 0; warp < warps; ++warp) {
      const u32 in_warp = counters[warp * radix + bin];
      counters[warp * radix + bin] = place;
      place += in_warp;
    }
  }
  __syncthreads();

  // Rank by warp-level multisplit, which is stable, and sort the tile in shared memory.
  const u32 lower_lanes = (1U << lane_index()) - 1;
  TILE_UNROLL
  for (int i = 0; i < items; ++i) {
    const u32 peers = lanes_with_same_byte(digit(i));
    const u32 place = of_warp[digit(i)] + __popc(peers & lower_lanes);
    __syncwarp();
    if ((peers & ~lower_lanes << 1) == 0) of_warp[digit(i)] = place + 1;
    __syncwarp();
    sorted_keys[place] = own_keys[i];
    if constexpr (carry == Carry::positions) sorted_values[place] = static_cast<In>(tile.first + own + 32 * i);
    if constexpr (carry == Carry::values) sorted_values[place] = own_values[i];
  }

  if (has_bin) {
    if (tile.first > 0) {
      before = look_back.wait(static_cast<u32>(static_cast<u64>(tile.first) / size));
      look_back.publish(look_back.prefix, before + in_bin);
    }
    places[bin] = before - bin_start;
  }
  __syncthreads();

  // Neighbouring threads mostly have the same digit, so their stores coalesce.
  T* const to_keys = as_base(tile.start_in(keys_out));
  Out* const to_values = as_base(tile.start_in(values_out));
  const auto store = [&](u32 i, Index key_stride, Index value_stride) {
    const T key = sorted_keys[i];
    const Count place = places[digit_of(key, pass)] + i;
    to_keys[place * key_stride] = key;
    if constexpr (carry != Carry::nothing) to_values[place * value_stride] = static_cast<Out>(sorted_values[i]);
  };
  if (count == size && keys_out.strides[1] == 1 && (carry == Carry::nothing || values_out.strides[1] == 1)) {
    TILE_UNROLL
    for (int i = 0; i < items; ++i) store(threadIdx.x + i * threads, 1, 1);
  } else {
#pragma unroll 4
    for (u32 i = threadIdx.x; i < count; i += threads) store(i, keys_out.strides[1], values_out.strides[1]);
  }
}

}  // namespace tilemint::kernels
