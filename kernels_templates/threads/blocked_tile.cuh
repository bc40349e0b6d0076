// A tile of a tensor in shared memory, in the blocked arrangement: each thread has neighbouring elements. Global memory
// is read and written warp-striped, so that the accesses coalesce.
#pragma once

#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// The elements of a matrix, counted row by row.
template <class T>
struct Flat {
  Tensor<T> matrix;

  TILE_INLINE Index size() const { return matrix.rows() * matrix.cols(); }
  TILE_INLINE bool is_dense() const { return matrix.rows() == 1 && matrix.strides[1] == 1; }
  TILE_INLINE T& operator[](Index i) const {
    const Index row =
        matrix.rows() == 1 ? 0 : static_cast<Index>(static_cast<u64>(i) / static_cast<u64>(matrix.cols()));
    return matrix.data[row * matrix.strides[0] + (i - row * matrix.cols()) * matrix.strides[1]];
  }
  /// Whether these elements all exist, and can move 16 bytes at a time.
  TILE_INLINE bool has_vectors(Index first, int count) const {
    return is_dense() && first >= 0 && first + count <= size() && detail::misalignment_of(matrix.data, first) == 0;
  }
};

/// Each thread has a row of `items` elements of In, which it may turn into as many of Out. Each warp moves its own.
template <class In, class Out>
struct BlockedTile {
  static constexpr int threads = 256;
  static constexpr int item_bytes = detail::max(sizeof(In), sizeof(Out));
  static constexpr int items = detail::min(128 / item_bytes, 32);
  static constexpr int size = threads * items;

  /// Elements that do not exist are zero.
  TILE_INLINE void load_async(Flat<const In> from, Index first) {
    first += warp_index() * 32 * items;
    if (items * sizeof(In) >= 16 && from.has_vectors(first, 32 * items)) {
      warp_striped<16 / sizeof(In)>([&](int thread, int item, int i) {
        const auto to = static_cast<u32>(__cvta_generic_to_shared(inputs(thread) + item));
        ptx::copy_async(to, from.matrix.data + first + i);
      });
    } else {
      warp_striped<1>([&](int thread, int item, int i) {
        inputs(thread)[item] = first + i >= 0 && first + i < from.size() ? from[first + i] : In{};
      });
    }
    ptx::copy_commit();
  }

  /// Brings another block's tile into L2.
  TILE_INLINE static void prefetch(Flat<const In> from, Index first) {
    if (threadIdx.x == 0 && from.is_dense() && first + size <= from.size())
      ptx::prefetch_bytes(from.matrix.data + first, size * sizeof(In));
  }

  TILE_INLINE void wait() {
    ptx::copy_wait<0>();
    __syncwarp();
  }

  /// Calls f(element, item) for this thread's items in their order. With `in_place`, f gives each one's output.
  template <bool in_place, class F>
  TILE_INLINE void for_each_item(F f) {
    constexpr int batch = detail::min<int>(16 / detail::min(sizeof(In), sizeof(Out)), items);
    using InWords = Vector<u32, batch * sizeof(In) / 4>;
    using OutWords = Vector<u32, batch * sizeof(Out) / 4>;
    TILE_UNROLL
    for (int first = 0; first < items; first += batch) {
      const auto in = bit_cast<Vector<In, batch>>(*reinterpret_cast<const InWords*>(inputs(threadIdx.x) + first));
      Vector<Out, batch> out;
      TILE_UNROLL
      for (int i = 0; i < batch; ++i) {
        if constexpr (in_place) {
          out.at[i] = f(in.at[i], first + i);
        } else {
          f(in.at[i], first + i);
        }
      }
      if constexpr (in_place) *reinterpret_cast<OutWords*>(outputs(threadIdx.x) + first) = bit_cast<OutWords>(out);
    }
  }

  TILE_INLINE void store(Flat<Out> to, Index first) {
    using Words = Vector<u32, 4>;
    first += warp_index() * 32 * items;
    __syncwarp();
    if (to.has_vectors(first, 32 * items)) {
      warp_striped<16 / sizeof(Out)>([&](int thread, int item, int i) {
        *reinterpret_cast<Words*>(to.matrix.data + first + i) = *reinterpret_cast<const Words*>(outputs(thread) + item);
      });
    } else {
      warp_striped<1>([&](int thread, int item, int i) {
        if (first + i < to.size()) to[first + i] = outputs(thread)[item];
      });
    }
  }

  TILE_INLINE Out output(u32 i) { return outputs(i / items)[i % items]; }

 private:
  /// The inputs lie at the end of a row, so that wider outputs never overtake them.
  TILE_INLINE In* inputs(u32 thread) {
    return reinterpret_cast<In*>(rows_[thread] + items * (item_bytes - sizeof(In)));
  }
  TILE_INLINE Out* outputs(u32 thread) { return reinterpret_cast<Out*>(rows_[thread]); }

  /// Calls f(its thread, its item, its number in the warp) for each of this lane's vectors.
  template <int vector, class F>
  TILE_INLINE static void warp_striped(F f) {
    const u32 own = lane_index() * vector;
#pragma unroll(vector > 1 ? items : 4)
    for (u32 first = 0; first < 32 * items; first += 32 * vector)
      f(warp_index() * 32 + first / items + own / items, own % items, first + own);
  }

  alignas(16) u8 rows_[threads][items * item_bytes + 16];  // the padding spreads a warp's rows over the banks
};

}  // namespace tilemint::kernels
