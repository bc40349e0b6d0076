// The first kernel of sampling. It cuts each row of logits into chunks, and finds each one's maximum and probability
// mass, so that the second kernel need read only the chunks that matter.
#pragma once

#include "sample/config.cuh"
#include "threads/keys.cuh"

namespace tilemint::kernels {

struct MaxOfFloats {
  using Value = f32;
  TILE_INLINE static f32 identity() { return -infinity; }
  TILE_INLINE static f32 combine(f32 a, f32 b) { return ::fmaxf(a, b); }
};

inline constexpr f32 log2_e = 1.4426950409F;

/// exp((logit - max) / temperature), for a `scale` of log2(e) / temperature. It is 1 at the maximum even if that or the
/// scale is infinite, and NaN for a NaN.
TILE_INLINE f32 weight_of(f32 logit, f32 max, f32 scale) {
  return logit == max ? 1 : approximate::exp2((logit - max) * scale);
}

template <class T>
struct LogitRow {
  using Run = Vector<f32, logits_in_run>;

  const T* data;
  Index stride;
  int vocab;
  int chunk_size;

  TILE_INLINE LogitRow(const Tensor<const T>& logits, Index row, int chunk_size)
      : data(logits.data + row * logits.strides[0]),
        stride(logits.strides[1]),
        vocab(static_cast<int>(logits.cols())),
        chunk_size(chunk_size) {}

  /// Minus infinity beyond the row's end.
  TILE_INLINE f32 operator()(int token) const { return token < vocab ? cast<f32>(data[token * stride]) : -infinity; }

  /// A warp reads a chunk, and calls f with each lane's runs of logits.
  template <class F>
  TILE_INLINE void for_each_run(int chunk, F f) const {
    const bool is_aligned = stride == 1 && reinterpret_cast<u64>(data) % 16 == 0;
    const int end = (chunk + 1) * chunk_size;
    TILE_NO_UNROLL
    for (int first = chunk * chunk_size + lane_index() * logits_in_run; first < end; first += 32 * logits_in_run) {
      Run run;
      if (is_aligned && first + logits_in_run <= vocab) {
        const auto loaded = *reinterpret_cast<const Vector<T, logits_in_run>*>(data + first);
        TILE_UNROLL
        for (int i = 0; i < logits_in_run; ++i) run.at[i] = cast<f32>(loaded.at[i]);
      } else {
        TILE_UNROLL
        for (int i = 0; i < logits_in_run; ++i) run.at[i] = (*this)(first + i);
      }
      f(run);
    }
  }
};

/// A row's value of a tensor that has one element, or one for each row, or none.
template <class T>
TILE_INLINE auto of_row(const Tensor<const T, 1>& values, Index row, auto otherwise) {
  using Value = decltype(otherwise);
  return values.cols() == 0 ? otherwise : Value{values.data[values.cols() == 1 ? 0 : row * values.strides[0]]};
}

/// A warp takes a chunk, with the online softmax. The first of a row also gathers that row's settings. A negative
/// `seed_value` is no seed.
template <class T>
__global__ void __launch_bounds__(summarizing_threads)
    summarize_chunks(Tensor<const T> logits, int chunk_size, void* summaries, void* settings, bool wants_logprobs,
                     Tensor<const f32, 1> temperature, f32 temperature_value, Tensor<const i32, 1> narrow_top_k,
                     Tensor<const i64, 1> top_k, i64 top_k_value, Tensor<const f32, 1> top_p, f32 top_p_value,
                     Tensor<const f32, 1> min_p, f32 min_p_value, Tensor<const i64, 1> seed, i64 seed_value,
                     Tensor<const i64, 1> counter) {
  follow_previous_kernel();
  const Index chunks = ceil_div(logits.cols(), chunk_size);
  const Index item = Index{blockIdx.x} * (summarizing_threads / 32) + warp_index();
  const Index row = item / chunks;
  if (row >= logits.rows()) return;
  const auto chunk = static_cast<int>(item - row * chunks);
  const f32 own_temperature = of_row(temperature, row, temperature_value);
  const f32 scale = log2_e / ::fabsf(own_temperature);

  ChunkSummary own{-infinity, 0, 0};
  const auto raise_max = [&](f32 max) {
    own = {max, own.mass * weight_of(own.max, max, scale), own.raw_mass * weight_of(own.max, max, log2_e)};
  };
  LogitRow<T>(logits, row, chunk_size).for_each_run(chunk, [&](const auto& run) {
    f32 max = own.max;
    for (const f32 logit : run.at) max = ::fmaxf(max, logit);
    raise_max(max);
    for (const f32 logit : run.at) own.mass += weight_of(logit, max, scale);
    if (!wants_logprobs) return;
    for (const f32 logit : run.at) own.raw_mass += weight_of(logit, max, log2_e);
  });
  raise_max(shuffle(warp_reduce<MaxOfFloats>(own.max), 0));
  own.mass = warp_reduce<Plus<f32>>(own.mass);
  own.raw_mass = warp_reduce<Plus<f32>>(own.raw_mass);
  if (lane_index() != 0) return;
  static_cast<ChunkSummary*>(summaries)[item] = own;
  if (chunk != 0) return;

  const bool is_seeded = seed.cols() > 0 || seed_value >= 0;
  const i64 k = of_row(top_k, row, of_row(narrow_top_k, row, top_k_value));
  static_cast<SamplingSettings*>(settings)[row] = {
      .seed = is_seeded ? static_cast<u64>(of_row(seed, row, seed_value)) & seed_mask : clock_entropy(),
      .step = static_cast<u64>(of_row(counter, row, i64{0})),
      .stream = seed.cols() > 1 ? 0 : static_cast<u32>(row),
      .top_k = k > 0 && k < logits.cols() ? static_cast<u32>(k) : 0,
      .temperature = own_temperature,
      .scale = scale,
      .top_p = of_row(top_p, row, top_p_value),
      .min_p = of_row(min_p, row, min_p_value)};
}

}  // namespace tilemint::kernels
