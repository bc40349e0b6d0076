// Attention for a decode step of a few microseconds, whose time is mostly that of fetching and running its code once.
// So this is a short thread-level kernel, with no scheduler and no second launch.
//
// A cluster takes one KV head of one sequence, and its blocks share out the keys. Each warp copies and multiplies steps
// of 16 keys by itself. It computes the transposes of S and O, so that the few queries are the short side of an MMA.
#pragma once

#include "attention/checks.cuh"
#include "threads/ptx.cuh"
#include "tile/ptx/mma.cuh"

namespace tilemint::kernels {

/// Four columns of a row of O over some keys, not yet normalised.
struct PartialResult {
  f32 values[4];
  f32 max;  ///< Of the scores.
  f32 sum;  ///< Of exp(score - max).
};

TILE_INLINE f32 exp_of(f32 x) { return approximate::exp2(x * 1.44269504F); }

inline constexpr f32 lowest_score = -0x1.fffffep127F;

/// Of part_at(0), ..., part_at(count - 1), which are all loaded before any is used.
template <int most>
TILE_INLINE PartialResult merged(int count, auto part_at) {
  PartialResult parts[most];
  PartialResult total{{}, lowest_score, 0};
  meta::static_for<0, most>([&](int i) { parts[i] = i < count ? part_at(i) : total; });
  for (const PartialResult& part : parts) total.max = ::fmaxf(total.max, part.max);
  for (const PartialResult& part : parts) {
    const f32 weight = exp_of(part.max - total.max);
    total.sum += weight * part.sum;
    meta::static_for<0, 4>([&](int i) { total.values[i] += weight * part.values[i]; });
  }
  return total;
}

/// A warp's online softmax for eight rows of queries. Lane l has the rows 2 (l % 4) and the next.
template <class T, int dim>
class EightQueries {
 public:
  /// `row` is that of l / 4, or null. keys_of(r) gives the keys that row r sees.
  TILE_INLINE void start(const T* row, auto keys_of) {
    const u32 lane = threadIdx.x % 32;
    meta::static_for<0, dim / 8>(
        [&](int i) { q_[i] = row == nullptr ? 0 : *reinterpret_cast<const u32*>(row + 8 * i + lane % 4 * 2); });
    meta::static_for<0, 2>([&](int j) { seen_[j] = keys_of(lane % 4 * 2 + j); });
  }

  /// `stage` is the shared address of 16 keys from `first` on, and then of their values.
  TILE_INLINE void attend(u32 stage, int first, f32 scale) {
    const u32 lane = threadIdx.x % 32;
    f32 s[2][4] = {};  // two sums, which need not wait for one another
    meta::static_for<0, dim / 16>([&](int i) {
      u32 keys[4];
      ptx::ldmatrix(keys, stage + lane % 16 * pitch + lane / 16 * 16 + 32 * i);
      ptx::mma<T>(s[i % 2], s[i % 2] + 2, keys, q_[2 * i], q_[2 * i + 1]);
    });
    f32 p[4];
    meta::static_for<0, 4>([&](int i) {
      p[i] = seen_[i % 2].holds(first + lane / 4 + i / 2 * 8) ? (s[0][i] + s[1][i]) * scale : -infinity;
    });
    meta::static_for<0, 2>([&](int j) {
      const f32 max =
          across_keys(::fmaxf(::fmaxf(p[j], p[j + 2]), max_[j]), [](f32 a, f32 b) { return ::fmaxf(a, b); });
      const f32 factor = exp_of(max_[j] - max);
      max_[j] = max;
      p[j] = exp_of(p[j] - max);
      p[j + 2] = exp_of(p[j + 2] - max);
      sum_[j] = sum_[j] * factor + (p[j] + p[j + 2]);
      for (auto& o : o_) o[j] *= factor, o[j + 2] *= factor;
    });
    const u32 weights[] = {ptx::movmatrix(pair_of<T>(p[0], p[1])), ptx::movmatrix(pair_of<T>(p[2], p[3]))};
    meta::static_for<0, dim / 16>([&](int i) {
      u32 values[4];
      ptx::ldmatrix_trans(values, stage + (16 + lane / 16 * 8 + lane % 8) * pitch + lane / 8 % 2 * 16 + 32 * i);
      ptx::mma<T>(o_[i], o_[i] + 2, values, weights[0], weights[1]);
    });
  }

  /// Each row gets its `dim` columns, its max and its sum.
  TILE_INLINE void write(f32 (*rows)[dim + 4], bool is_bad) const {
    const u32 lane = threadIdx.x % 32;
    meta::static_for<0, 2>([&](int j) {
      f32* const row = rows[lane % 4 * 2 + j];
      meta::static_for<0, dim / 8>([&](int i) { row[8 * i + lane / 4] = o_[i / 2][i % 2 * 2 + j]; });
      const f32 sum = across_keys(is_bad ? not_a_number : sum_[j], [](f32 a, f32 b) { return a + b; });
      if (lane < 4) row[dim] = max_[j], row[dim + 1] = sum;
    });
  }

 private:
  static constexpr int pitch = short_decode_pitch(dim);

  TILE_INLINE static f32 across_keys(f32 value, auto f) {
    meta::static_for<2, 5>([&](int bit) { value = f(value, __shfl_xor_sync(~0U, value, 1 << bit)); });
    return value;
  }

  u32 q_[dim / 8];
  Bounds seen_[2];
  f32 o_[dim / 16][4] = {};
  f32 max_[2] = {lowest_score, lowest_score};
  f32 sum_[2] = {};  ///< Of this lane's keys.
};

/// The keys and values of one head of one sequence, of which a block has the steps from `first` to `end`.
template <class T, int dim, bool paged>
struct OwnKeys {
  const Tensor<const T, 4>& k;
  const Tensor<const T, 4>& v;
  const PageTables& page_table;
  u32 entry;  ///< Of the cache, or of the page table.
  u32 kv_head;
  int first;
  int end;

  TILE_INLINE static Bounds share_of(const Sequence& sequence) {
    const int begin = sequence.begin_for(0);
    const int end = sequence.end_for(sequence.queries.count - 1);
    const u32 each =
        16 * ((tile::max(end - begin, 0) + 16 * ptx::cluster_size() - 1) >> (3 + __ffs(ptx::cluster_size())));
    const auto first = static_cast<int>(begin + ptx::cluster_rank() * each);
    return {first, tile::min<int>(first + each, end)};
  }

  /// The page of lane l's key, which is number l % 16 of the step; or -1.
  TILE_INLINE int look_up(int step) const {
    const int key = step + static_cast<int>(threadIdx.x % 16);
    if (key >= end) return -1;
    if constexpr (!paged) return static_cast<int>(entry);
    return page_table.data[entry * page_table.strides[0] + key / static_cast<u32>(k.rows()) * page_table.strides[1]];
  }

  /// The first 16 lanes find the keys, and the others their values. Eight lanes copy each row.
  TILE_INLINE void copy(u32 stage, int step, int page) const {
    const u32 lane = threadIdx.x % 32;
    const u32 key = step + lane % 16;
    const u32 row = paged ? key % static_cast<u32>(k.rows()) : key;
    const auto in = [&](const Tensor<const T, 4>& x) {
      return x.data + page * x.strides[0] + kv_head * x.strides[1] + row * x.strides[2];
    };
    const u64 own = static_cast<u32>(page) < k.extent(0) ? reinterpret_cast<u64>(lane < 16 ? in(k) : in(v)) : 0;
    meta::static_for<0, 8>([&](int i) {
      const u64 from = __shfl_sync(~0U, own, 4 * i + lane / 8);
      meta::static_for<0, dim / 64>([&](int j) {
        ptx::copy_async_or_zero(stage + (4 * i + lane / 8) * short_decode_pitch(dim) + lane % 8 * 16 + 128 * j,
                                reinterpret_cast<const u8*>(from) + lane % 8 * 16 + 128 * j, from != 0,
                                ptx::evict_first());
      });
    });
  }

  /// Asks L2 for the first of them, or for their pages' numbers.
  TILE_INLINE void prefetch() const {
    constexpr int most = 128 << 10;  // about what memory gives a multiprocessor during a short kernel
    if (first >= end) return;
    if constexpr (paged) {
      ptx::prefetch_bytes(
          page_table.data + entry * page_table.strides[0] + first / static_cast<u32>(k.rows()) * page_table.strides[1],
          4);
    } else {
      const auto ask_for = [&](const Tensor<const T, 4>& x) {
        if (x.strides[2] == dim)
          ptx::prefetch_bytes(x.data + entry * x.strides[0] + kv_head * x.strides[1] + Index{first} * dim,
                              tile::min(end - first, most / (4 * dim)) * 2 * dim);
      };
      ask_for(k);
      ask_for(v);
    }
  }
};

/// The tensors are those of attention, in chained.cuh; all rows are aligned. A KV head has at most `most_rows`, 8 or
/// 16, of queries. The size of a cluster is a power of two. The first `prefetching` blocks start before the previous
/// kernel has ended.
template <class T, class Sink, int dim, int most_rows, bool paged>
__global__ void __launch_bounds__(32 * short_decode_warps(dim, most_rows), 2)
    attention_short_decode(const __grid_constant__ Tensor<const T, 4> q, Tensor<const T, 4> k, Tensor<const T, 4> v,
                           Tensor<T, 4> out, Tensor<f32, 4> lse, Tensor<const Sink, 1> sinks, IndexArray key_lengths,
                           IndexArray left_padding, IndexArray cache_rows, PageTables page_table, FaultWord faults,
                           u32 kv_heads, u32 gqa_ratio, i32 key_rows, u32 cache_entries, i32 left, i32 right,
                           bool top_left, f32 scale, u32 prefetching) {
  constexpr int warps = short_decode_warps(dim, most_rows);
  constexpr int stage_bytes = 32 * short_decode_pitch(dim);
  constexpr KvLayout layout = paged ? KvLayout::paged : KvLayout::varlen;
  const u32 lane = threadIdx.x % 32;
  prefetch_parameters<9>(&q);
  const u32 warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  const u32 batch = ptx::cluster_index() / kv_heads;
  const u32 kv_head = ptx::cluster_index() - batch * kv_heads;
  const auto queries = static_cast<int>(q.rows());
  const u32 rows = queries * gqa_ratio;
  const f32 inverse_ratio = approximate::inverse(static_cast<f32>(gqa_ratio));
  const auto query_of = [&](u32 row) { return static_cast<u32>((static_cast<f32>(row) + 0.5F) * inverse_ratio); };
  const auto head_of = [&](u32 row) { return kv_head * gqa_ratio + row - query_of(row) * gqa_ratio; };
  const auto row_in = [&](const auto& x, u32 row) {
    return x.data + batch * x.strides[0] + head_of(row) * x.strides[1] + query_of(row) * x.strides[2];
  };
  const Sequences sequences{0,
                            queries,
                            key_rows,
                            cache_entries,
                            {},
                            {},
                            key_lengths,
                            left_padding,
                            cache_rows,
                            page_table,
                            {left, right, 0, top_left}};
  using Keys = OwnKeys<T, dim, paged>;
  const auto keys_of = [&](const Sequence& sequence) {
    const Bounds own = Keys::share_of(sequence);
    return Keys{k, v, page_table, sequence.keys.batch, kv_head, own.begin, own.end};
  };

  // The lengths may yet change, so they pass L1 by, and serve only for a hint.
  if (threadIdx.x == 0 && blockIdx.x < prefetching)
    keys_of(sequences.at<layout>(batch, [](const IndexArray& array, u32 i) {
      return __ldcg(array.data + i * array.strides[0]);
    })).prefetch();
  __syncwarp();
  ptx::wait_for_previous_kernel();
  ptx::allow_next_kernel();

  const Sequence sequence = sequences.at<layout>(batch);
  const Keys keys = keys_of(sequence);
  EightQueries<T, dim> groups[most_rows / 8];
  meta::static_for<0, most_rows / 8>([&](int i) {
    groups[i].start(8 * i + lane / 4 < rows ? row_in(q, 8 * i + lane / 4) : nullptr, [&](u32 row) {
      const auto query = static_cast<int>(query_of(8 * i + row));
      return Bounds{sequence.begin_for(query), tile::min(sequence.end_for(query), keys.end)};
    });
  });

  // A warp's copies are two steps ahead, and its look-ups three.
  constexpr int stride = 16 * warps;
  const int first = keys.first + 16 * static_cast<int>(warp);
  const u32 stages = detail::shared_base() + warp * 2 * stage_bytes;
  int page = keys.look_up(first);
  int last_page = -1;
  u32 stage = 0;
  TILE_NO_UNROLL
  for (int step = first - 2 * stride; step < keys.end; step += stride, stage ^= stage_bytes) {
    if (step >= first) {
      ptx::copy_wait<1>();
      __syncwarp();
      for (auto& group : groups) group.attend(stages + stage, step, scale);
      __syncwarp();
    }
    if (step + 2 * stride < keys.end) keys.copy(stages + stage, step + 2 * stride, page);
    ptx::copy_commit();
    last_page = tile::max(last_page, page);
    page = keys.look_up(step + 3 * stride);
  }

  Fault fault = sequence.was_cut != 0 ? check_keys<layout>(sequences, batch) : Fault{};
  if (paged && fault.kind == Fault::none && last_page >= k.extent(0)) fault = {Fault::page, keys.entry, last_page};
  if (fault.kind != Fault::none) *faults.data = fault.word();

  // A warp's result replaces its first stage. The block's follows that of the first warp.
  const auto rows_of = [](u32 warp) {
    return reinterpret_cast<f32(*)[dim + 4]>(detail::shared_memory + warp * 2 * stage_bytes);
  };
  const bool is_bad = __any_sync(~0U, fault.kind != Fault::none);
  meta::static_for<0, most_rows / 8>([&](int i) { groups[i].write(rows_of(warp) + 8 * i, is_bad); });
  __syncthreads();
  const auto part_in = [](const f32(*from)[dim + 4], u32 item) {
    const f32* const row = from[item / (dim / 4)];
    const float4 values = reinterpret_cast<const float4*>(row)[item % (dim / 4)];
    const float2 totals = *reinterpret_cast<const float2*>(row + dim);
    return PartialResult{{values.x, values.y, values.z, values.w}, totals.x, totals.y};
  };
  auto* const of_block = rows_of(0) + 16;
  const u32 items = rows * (dim / 4);
  TILE_NO_UNROLL
  for (u32 item = threadIdx.x; item < items; item += 32 * warps) {
    const PartialResult total = merged<warps>(warps, [&](int i) { return part_in(rows_of(i), item); });
    f32* const row = of_block[item / (dim / 4)];
    reinterpret_cast<float4*>(row)[item % (dim / 4)] = {total.values[0], total.values[1], total.values[2],
                                                        total.values[3]};
    if (item % (dim / 4) == 0) *reinterpret_cast<float2*>(row + dim) = {total.max, total.sum};
  }
  // A release to the cluster would wait for global memory too. Shared memory has no caches, so the block's barrier will
  // do.
  __syncthreads();
  ptx::cluster_arrive();
  ptx::cluster_wait();

  const u32 parts = ptx::cluster_size();
  TILE_NO_UNROLL
  for (u32 item = (warp * parts + ptx::cluster_rank()) * 32 + lane; item < items; item += 32 * warps * parts) {
    const u32 row = item / (dim / 4);
    const f32 sink = sinks.cols() > 0 ? cast<f32>(sinks.data[head_of(row) * sinks.strides[0]]) : -infinity;
    const PartialResult total =
        merged<abi::max_split>(parts, [&](int rank) { return part_in(ptx::in_rank(of_block, rank), item); });
    const f32 max = ::fmaxf(total.max, sink);
    const f32 own = exp_of(total.max - max);
    const f32 sum = total.sum * own + exp_of(sink - max);
    const f32 factor = sum == 0 ? 0 : own * approximate::inverse(sum);
    reinterpret_cast<uint2*>(row_in(out, row))[item % (dim / 4)] = {
        pair_of<T>(total.values[0] * factor, total.values[1] * factor),
        pair_of<T>(total.values[2] * factor, total.values[3] * factor)};
    if (lse.cols() > 0 && item % (dim / 4) == 0) *row_in(lse, row) = max + __logf(sum);
  }
  // The others may still read this block's result.
  ptx::cluster_arrive();
  ptx::cluster_wait();
}

}  // namespace tilemint::kernels
