// QK-norm, RoPE and the write to a KV cache, in one kernel. In a decode step its time is that of fetching its code and
// of each dependent load, so it is a short thread-level kernel in which q, k and v all take one path.
#pragma once

#include "attention/append.cuh"
#include "rope/config.cuh"
#include "rope/tables.cuh"
#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// The last dimension of a tensor. A `run` of more than one element is dense, and aligned to 16 bytes or to its size.
template <class T>
struct Line {
  T* data;
  Index stride;

  template <int run>
  TILE_INLINE void read(int first, f32* to) const {
    constexpr int piece = tile::min<int>(run, 16 / sizeof(T));
    meta::static_for<0, run / piece>([&](int n) {
      const auto elements =
          *reinterpret_cast<const Vector<meta::remove_cvref_t<T>, piece>*>(at<run>(first) + n * piece);
      meta::static_for<0, piece>([&](int i) { to[n * piece + i] = cast<f32>(elements.at[i]); });
    });
  }

  template <int run>
  TILE_INLINE void write(int first, const f32* from) const {
    Vector<T, run> elements;
    meta::static_for<0, run>([&](int i) { elements.at[i] = cast<T>(from[i]); });
    *reinterpret_cast<Vector<T, run>*>(at<run>(first)) = elements;
  }

 private:
  template <int run>
  TILE_INLINE T* at(int col) const {
    return data + col * (run == 1 ? stride : 1);
  }
};

template <class T, int rank>
TILE_INLINE Line<T> line_of(const Tensor<T, rank>& tensor, auto... where) {
  Index offset = 0;
  [[maybe_unused]] int d = 0;
  ((offset += static_cast<Index>(where) * tensor.strides[d++]), ...);
  return {tensor.data + offset, tensor.strides[rank - 1]};
}

/// One head of one token, and the threads that share it. Each takes units of two runs: of the first and the second
/// halves of some pairs, or else of neighbouring columns.
template <class T, class Table, class Weight, bool has_norm, bool interleaved>
struct TurnedHead {
  Line<const T> x;
  int dim;
  int pairs;  ///< 0 for a value, which is not normalised either.
  Line<const Weight> weight;
  f32 eps;
  f32 weight_offset;
  Line<const Table> cosines;  ///< Without data if the position is bad.
  Line<const Table> sines;
  int member;
  int threads;

  /// Calls put(first column, second column or -1, values) for each of this thread's units.
  template <int run>
  TILE_INLINE void transform(auto put) const {
    const f32 scale = has_norm ? inverse_rms<run>() : 1;
    each_unit<run>([&](int pair, int first, int second, f32(&values)[2 * run]) {
      if (has_norm && pairs > 0) {
        f32 gains[2 * run];
        read_unit<run>(weight, first, second, gains);
        meta::static_for<0, 2 * run>([&](int i) { values[i] = values[i] * scale * (gains[i] + weight_offset); });
      }
      if (pair < pairs) turn<run>(pair, values);
      put(first, second < dim ? second : -1, values);
    });
  }

 private:
  template <int run>
  TILE_INLINE void read_unit(const auto& line, int first, int second, f32 (&to)[2 * run]) const {
    line.template read<run>(first, to);
    line.template read<run>(second < dim ? second : first, to + run);
  }

  template <int run>
  TILE_INLINE void each_unit(auto f) const {
    TILE_NO_UNROLL
    for (int pair = member * run; 2 * pair < dim; pair += threads * run) {
      const bool is_split = !interleaved && pair < pairs;
      const int first = is_split ? pair : 2 * pair;
      const int second = first + (is_split ? pairs : run);
      f32 values[2 * run];
      read_unit<run>(x, first, second, values);
      f(pair, first, second, values);
    }
  }

  template <int run>
  TILE_INLINE f32 inverse_rms() const {
    f32 squares = 0;
    each_unit<run>([&](int /*pair*/, int /*first*/, int second, const f32(&values)[2 * run]) {
      meta::static_for<0, 2 * run>([&](int i) { squares += i < run || second < dim ? values[i] * values[i] : 0; });
    });
    TILE_NO_UNROLL
    for (int distance = 1; distance < threads; distance *= 2) squares += shuffle(squares, lane_index() ^ distance);
    return rsqrt(squares / static_cast<f32>(dim) + eps);
  }

  template <int run>
  TILE_INLINE void turn(int pair, f32 (&values)[2 * run]) const {
    f32 cosine[run];
    f32 sine[run];
    meta::static_for<0, run>([&](int i) { cosine[i] = sine[i] = not_a_number; });
    if (cosines.data != nullptr) {
      cosines.template read<run>(pair, cosine);
      sines.template read<run>(pair, sine);
    }
    meta::static_for<0, run>([&](int i) {
      f32& a = values[interleaved ? 2 * i : i];
      f32& b = values[interleaved ? 2 * i + 1 : run + i];
      const f32 turned = a * cosine[i] - b * sine[i];
      b = b * cosine[i] + a * sine[i];
      a = turned;
    });
  }
};

/// Like check_offsets(), for each warp of a thread-level kernel; -1 if all are good.
TILE_INLINE int last_bad_offset(const IndexArray& offsets, int rows) {
  if (offsets.cols() <= 0) return -1;
  int bad = -1;
  TILE_NO_UNROLL
  for (int i = lane_index(); i < offsets.cols(); i += 32) bad = is_bad_offset(offsets, i, rows) ? i : bad;
  for (int distance = 1; distance < 32; distance *= 2) bad = tile::max(bad, shuffle(bad, lane_index() ^ distance));
  return bad;
}

/// Each 2^shift threads take a head: of each token in turn, those of q, of k and of v. The parameters are the members
/// of RotaryTables, two CacheWrites and AppendedSequences. out may be q. With `is_aligned`, a run has several elements.
template <class T, class Cached, class Table, class Id, class Weight, bool has_norm, bool interleaved>
__global__ void __launch_bounds__(rope_append_threads)
    rope_append_kv(const __grid_constant__ Tensor<T, 4> out, Tensor<const T, 4> q, Tensor<const Table, 3> cosines,
                   Tensor<const Table, 3> sines, Tensor<const Id> positions, Tensor<const Weight, 1> q_weight,
                   Tensor<const Weight, 1> k_weight, f32 eps, f32 weight_offset, Tensor<const T, 4> k,
                   Tensor<Cached, 4> k_cache, Tensor<const f32, 3> k_scales, f32 k_scale, Tensor<const T, 4> v,
                   Tensor<Cached, 4> v_cache, Tensor<const f32, 3> v_scales, f32 v_scale, IndexArray offsets,
                   IndexArray lengths, IndexArray cache_rows, PageTables page_table, bool is_paged, FaultWord faults,
                   int shift, bool is_aligned) {
  prefetch_parameters<14>(&out);
  const RotaryTables<Table, Id> tables{cosines, sines, positions};
  const AppendedSequences sequences{offsets, lengths, cache_rows, page_table, is_paged};
  const auto heads = static_cast<u32>(q.extent(1));
  const auto kv_heads = static_cast<u32>(k.extent(1));
  const auto tokens = static_cast<u32>(q.rows());
  const u32 number = blockIdx.x * (rope_append_threads >> shift) + (threadIdx.x >> shift);
  const u32 token_of_batch = number / (heads + 2 * kv_heads);
  const u32 entry = token_of_batch / tokens;
  const u32 token = token_of_batch - entry * tokens;
  const u32 of_token = number - token_of_batch * (heads + 2 * kv_heads);
  const bool is_q = of_token < heads;
  const bool is_v = of_token >= heads + kv_heads;
  const u32 head = of_token - (is_q ? 0 : heads) - (is_v ? kv_heads : 0);
  const bool exists = entry < q.extent(0);
  const auto x = is_q   ? line_of(q, entry, head, token)
                 : is_v ? line_of(v, entry, head, token)
                        : line_of(k, entry, head, token);
  lead_next_kernel();

  const int bad = last_bad_offset(offsets, static_cast<int>(tokens));
  if (bad >= 0) *faults.data = Fault{Fault::appended_offsets, static_cast<u32>(bad), entry_of(offsets, bad)}.word();
  const Index position = tables.position_of(entry, token);
  const u64 position_fault = exists ? tables.check(token_of_batch, position) : 0;
  if (position_fault != 0) *faults.data = position_fault;
  const auto angles = [&](const Tensor<const Table, 3>& table) {
    return position_fault != 0 ? Line<const Table>{} : line_of(table, entry, position);
  };
  const TurnedHead<T, Table, Weight, has_norm, interleaved> own{
      .x = x,
      .dim = !exists || (bad >= 0 && !is_q) ? 0 : static_cast<int>(is_v ? v.cols() : q.cols()),
      .pairs = is_v ? 0 : static_cast<int>(cosines.cols()),
      .weight = is_q ? line_of(q_weight) : line_of(k_weight),
      .eps = eps,
      .weight_offset = weight_offset,
      .cosines = angles(cosines),
      .sines = angles(sines),
      .member = static_cast<int>(threadIdx.x & ((1U << shift) - 1)),
      .threads = 1 << shift};

  // The slot is found last, so that its loads do not hold up the others.
  const auto transform = [&]<int run>() {
    own.template transform<run>([&](int first, int second, f32(&values)[2 * run]) {
      const auto write = [&](const auto& line) {
        line.template write<run>(first, values);
        if (second >= 0) line.template write<run>(second, values + run);
      };
      if (is_q) return write(line_of(out, entry, head, token));
      const u32 sequence = sequences.sequence_of(entry, static_cast<int>(token));
      const CacheSlot slot =
          sequences.slot_of(CacheWrite<T, Cached>{k, k_cache, {}, 1}, sequence, static_cast<int>(token));
      if (slot.fault != 0) *faults.data = slot.fault;
      if (slot.page < 0) return;
      if constexpr (!meta::is_same_v<T, Cached>) {
        const auto of_head = [&](const Tensor<const f32, 3>& all) {
          return all.cols() > 0 ? all(sequence, head, 0) : 1;
        };
        const f32 scale = is_v ? of_head(v_scales) * v_scale : of_head(k_scales) * k_scale;
        for (f32& value : values) value /= scale;
      }
      write(is_v ? line_of(v_cache, slot.page, head, slot.row) : line_of(k_cache, slot.page, head, slot.row));
    });
  };
  is_aligned ? transform.template operator()<rope_append_run>() : transform.template operator()<1>();
}

}  // namespace tilemint::kernels
