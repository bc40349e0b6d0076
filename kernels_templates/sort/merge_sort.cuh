// Sorts rows or segments that fit in a block. Each thread sorts a run in its registers, and the runs are merged through
// shared memory by merge path. What is compared ends with the element's position, so no two are equal, and the sort is
// stable whichever elements a thread starts with.
#pragma once

#include "sort/segments.cuh"
#include "threads/keys.cuh"

namespace tilemint::kernels {

/// Batcher's odd-even merge sort.
template <class C, int items>
TILE_INLINE void sort_in_registers(C (&run)[items]) {
  static_assert(items <= 32);
  constexpr int levels = items <= 8 ? 3 : items <= 16 ? 4 : 5;
  meta::static_for<0, levels * levels>([&](int stage) {
    const int level = stage / levels;
    if (stage % levels > level) return;
    const int gap = 1 << (level - stage % levels);
    TILE_UNROLL
    for (int i = 0; i < items; ++i) {
      const bool is_lower = ((i & gap) == 0) == (gap == 1 << level);
      if (!is_lower || i + gap >= items || i >> (level + 1) != (i + gap) >> (level + 1)) continue;
      const C a = run[i];
      const C b = run[i + gap];
      run[i] = b < a ? b : a;
      run[i + gap] = b < a ? a : b;
    }
  });
}

/// Merges the runs of a team of threads through `slots`, so that `member` number 0 gets the first elements. Every
/// thread of the block calls it. An odd number of items keeps the threads' stores in different banks.
template <class C, int items>
TILE_INLINE void merge_runs(C (&run)[items], C* slots, u32 member, u32 team, bool is_active) {
  for (u32 width = 1; width < team; width *= 2) {
    // The right run of a pair is stored backwards. A merge that runs out of one then meets the other's greatest
    // element, and needs no test of bounds.
    const u32 leader = member & ~(2 * width - 1);
    const u32 begin = leader * items;
    const u32 middle = begin + width * items;
    const u32 end = detail::min(leader + 2 * width, team) * items;
    const u32 own = member * items;
    if (is_active) {
      const int step = own < middle ? 1 : -1;
      C* const first = slots + (own < middle ? own : end - 1 - (own - middle));
      TILE_UNROLL
      for (int i = 0; i < items; ++i) first[i * step] = run[i];
    }
    __syncthreads();
    if (is_active && middle < end) {
      // Where the merge path crosses this thread's diagonal. The elements from there on lie side by side.
      const u32 left_over = end - own;
      u32 low = detail::max<int>(begin, middle - left_over);
      for (u32 high = detail::min(middle, own); low < high;) {
        const u32 probe = (low + high) / 2;
        const bool takes_left = slots[probe] < slots[probe + left_over];
        low = takes_left ? probe + 1 : low;
        high = takes_left ? high : probe;
      }
      const C* at_left = slots + low;
      const C* at_right = at_left + left_over - 1;
      C left = *at_left;
      C right = *at_right;
      TILE_UNROLL
      for (int i = 0; i < items; ++i) {
        const bool takes_right = right < left;
        run[i] = takes_right ? right : left;
        if (i + 1 == items) break;
        at_left += takes_right ? 0 : 1;
        at_right -= takes_right ? 1 : 0;
        const C next = *(takes_right ? at_right : at_left);
        left = takes_right ? left : next;
        right = takes_right ? next : right;
      }
    }
    __syncthreads();
  }
}

/// The elements that the block of a window sorts: those of the short segments that start in it.
struct ShortSegments {
  Index begin;
  Index end;
  Index low;  ///< The offset that ends any of them is from this one to `high`.
  Index high;

  TILE_INLINE ShortSegments(const SegmentAtWindow* windows, Index elements, Index offsets) {
    const Index start = Index{blockIdx.x} * window_size;
    const SegmentAtWindow first = windows[blockIdx.x];
    const bool is_last = start + window_size >= elements;
    const SegmentAtWindow last = is_last ? SegmentAtWindow{elements, elements, offsets} : windows[blockIdx.x + 1];
    const auto is_own = [&](const SegmentAtWindow& one) {
      return one.begin >= start && one.begin < start + window_size && one.end - one.begin <= window_size;
    };
    begin = is_own(first) ? first.begin : first.end;
    end = is_own(last) ? last.end : last.begin;
    low = first.next_offset;
    high = last.next_offset;
  }
};

/// A block takes `rows_in_block` rows, or with offsets a window. The outputs may be the inputs.
template <class T, Carry carry, class Value, int items, int most_threads, bool by_offsets, class Offset>
__global__ void __launch_bounds__(most_threads, carry == Carry::values ? 1 : 2)
    merge_sort(Tensor<const T> keys, Tensor<T> keys_out, Tensor<const Value> values, Tensor<Value> values_out,
               u32 rows_in_block, Tensor<const Offset, 1> list, const void* windows, const u32* is_bad,
               bool descending) {
  constexpr int bytes = composite_bytes(sizeof(T), by_offsets);
  using C = conditional_t<bytes == 4, u32, conditional_t<bytes == 8, u64, unsigned __int128>>;
  constexpr int key_shift = by_offsets ? position_bits : 8 * (bytes - sizeof(T));
  constexpr int segment_shift = by_offsets ? key_shift + 8 * sizeof(T) : 0;
  follow_previous_kernel();

  const Index first_row = by_offsets ? 0 : Index{blockIdx.x} * rows_in_block;
  const auto rows = static_cast<u32>(detail::min<Index>(keys.rows() - first_row, rows_in_block));
  Index first_col = 0;
  auto cols = static_cast<u32>(keys.cols());
  [[maybe_unused]] Index low = 0;
  [[maybe_unused]] Index high = 0;
  if constexpr (by_offsets) {
    const ShortSegments own(static_cast<const SegmentAtWindow*>(windows), keys.cols(), list.cols());
    if (*is_bad != 0 || own.end <= own.begin) return;
    first_col = own.begin;
    cols = static_cast<u32>(own.end - own.begin);
    low = own.low;
    high = own.high;
  }
  const auto at = [&](const auto& tensor, u32 row, u32 col) -> auto& {
    return (tensor.data + first_row * tensor.strides[0] +
            first_col * tensor.strides[1])[row * tensor.strides[0] + col * tensor.strides[1]];
  };

  // A team of threads takes a row, in stripes.
  const u32 team = ceil_div(cols, items);
  const u32 own_row = threadIdx.x / team;
  const u32 member = threadIdx.x % team;
  const KeyOf<T> flip = descending ? max_key<T> : 0;
  C* const slots = dynamic_shared<C>();
  C run[items];
  if (own_row < rows) {
    T loaded[items];
    TILE_UNROLL
    for (int i = 0; i < items; ++i) loaded[i] = at(keys, own_row, detail::min(member + i * team, cols - 1));
    TILE_UNROLL
    for (int i = 0; i < items; ++i) {
      const u32 col = member + i * team;
      run[i] = col < cols ? C{key_of(loaded[i]) ^ flip} << key_shift | col : ~C{0};
      if constexpr (by_offsets) {
        const SegmentAtWindow own = segment_of(SegmentOffsets<Offset>{list, keys.cols()}, first_col + col, low, high);
        run[i] |= C{static_cast<u32>(own.begin - first_col)} << segment_shift;
        low = own.next_offset;
      }
    }
    sort_in_registers(run);
  }
  merge_runs(run, slots + own_row * team * items, member, team, own_row < rows);

  // The values take the places of their keys. All inputs are read before any output is written.
  const auto position_in = [](C composite) { return static_cast<u32>(composite) % (1U << position_bits); };
  const u32 filled = own_row < rows ? cols - member * items : 0;
  Value own_values[items] = {};
  TILE_UNROLL
  for (int i = 0; i < items; ++i) {
    if (i >= filled) break;
    const auto bits = static_cast<KeyOf<T>>(run[i] >> key_shift) & max_key<T>;
    const u32 from = position_in(run[i]);
    const T value = is_shared_key<T>(bits ^ flip) ? at(keys, own_row, from) : value_of<T>(bits ^ flip);
    slots[threadIdx.x * items + i] = run[i] ^ C { bits ^ bit_cast<BitsOf<T>>(value) } << key_shift;
    if constexpr (carry == Carry::values) own_values[i] = at(values, own_row, from);
  }
  __syncthreads();

  // The stores are striped over all rows.
  const u32 reciprocal = ~0U / cols;
  const auto each_result = [&](auto f) {
#pragma unroll 4
    for (u32 number = threadIdx.x; number < rows * cols; number += blockDim.x) {
      const auto row = by_offsets ? 0 : static_cast<u32>(u64{number + 1} * reciprocal >> 32);
      const u32 col = number - row * cols;
      f(row * team * items + col, row, col);
    }
  };
  each_result([&](u32 slot, u32 row, u32 col) {
    const C composite = slots[slot];
    at(keys_out, row, col) = bit_cast<T>(static_cast<BitsOf<T>>(composite >> key_shift));
    if constexpr (carry == Carry::positions)
      at(values_out, row, col) =
          position_in(composite) - (by_offsets ? static_cast<u32>(composite >> segment_shift) : 0);
  });
  if constexpr (carry == Carry::values) {
    auto* const staged = dynamic_shared<Value>();
    __syncthreads();
    TILE_UNROLL
    for (int i = 0; i < items; ++i) staged[threadIdx.x * items + i] = own_values[i];
    __syncthreads();
    each_result([&](u32 slot, u32 row, u32 col) { at(values_out, row, col) = staged[slot]; });
  }
}

}  // namespace tilemint::kernels
