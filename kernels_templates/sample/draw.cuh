// The second kernel of sampling: a block draws a row's token, with no sort.
//
// Top-k and min-p each come down to a floor under the logits, the first by radix select. Top-p is rejection sampling:
// a token is in the nucleus if the greater ones have less than top_p of the mass. If it is not, then no lesser one is
// either, so the floor rises above it for the next draw. That takes about 1 + ln(1 / top_p) draws.
#pragma once

#include "fault.cuh"
#include "sample/chunks.cuh"
#include "top_k/block_select.cuh"

namespace tilemint::kernels {

/// A row as a block sees it. Each thread owns one chunk, or none, and neighbouring chunks are in different warps.
template <class T, int threads>
struct ChunkedRow {
  LogitRow<T> logits;
  bool owns_chunk;
  ChunkSummary summary;

  TILE_INLINE static int chunk_of(int lane) { return lane * (threads / 32) + warp_index(); }

  TILE_INLINE ChunkedRow(const LogitRow<T>& logits, const ChunkSummary* summaries, Index chunks)
      : logits(logits),
        owns_chunk(chunk_of(lane_index()) < chunks),
        summary(owns_chunk ? summaries[chunk_of(lane_index())] : ChunkSummary{-infinity, 0, 0}) {}

  /// Each warp calls f(the owner's lane) for those of its chunks that have a logit of at least `floor`.
  template <class F>
  TILE_INLINE void for_each_chunk(f32 floor, F f) const {
    for (u32 left = __ballot_sync(~0U, owns_chunk && summary.max >= floor); left != 0; left &= left - 1)
      f(__ffs(left) - 1);
  }

  /// The mass of this thread's chunk, without the logits under the floor.
  TILE_INLINE f32 mass_from(f32 floor, f32 max, f32 scale) const {
    f32 own = 0;
    for_each_chunk(floor, [&](int lane) {
      f32 mass = 0;
      logits.for_each_run(chunk_of(lane), [&](const auto& run) {
        for (const f32 logit : run.at) mass += logit >= floor ? weight_of(logit, max, scale) : 0;
      });
      mass = shuffle(warp_reduce<Plus<f32>>(mass), 0);
      own = lane == lane_index() ? mass : own;
    });
    return own;
  }
};

/// A source for radix select: the logits of at least `floor`. Their keys are those of f32, without the bits that are
/// zero for every T.
template <class T, int threads>
struct LogitKeys {
  using Key = u32;
  static constexpr int index_bits = 0;
  static constexpr int dropped_bits = sizeof(T) == 4 ? 0 : detail::is_same_v<T, f16> ? 13 : 16;

  const ChunkedRow<T, threads>& row;
  f32 floor;
  Index cols;

  TILE_INLINE static Key key(f32 logit) { return key_of(logit) >> dropped_bits; }
  TILE_INLINE static Key composite(Key key, Index /*i*/) { return key; }
};

template <int threads, class T, class F>
TILE_INLINE void for_each_key(const LogitKeys<T, threads>& keys, F f) {
  keys.row.for_each_chunk(keys.floor, [&](int lane) {
    keys.row.logits.for_each_run(keys.row.chunk_of(lane), [&](const auto& run) {
      for (const f32 logit : run.at) {
        if (logit >= keys.floor) f(keys.key(logit), 0, 0);
      }
    });
  });
}

/// A floor that only the k greatest logits reach, and any that tie with the last of them. At least k reach the k-th
/// greatest of the chunks' maxima, so the search reads only the chunks that do.
template <class T, int threads>
TILE_INLINE f32 top_k_floor(const ChunkedRow<T, threads>& row, u32 k) {
  using Keys = LogitKeys<T, threads>;
  __shared__ BlockRadixSelect<KeyedRow<f32, i32, false>, threads> radix;
  const auto floor_of = [&](const auto& source) {
    const auto key = static_cast<u32>(radix.threshold_of(source, k, 32 - Keys::dropped_bits, k).least);
    return least_reaching(key << Keys::dropped_bits);
  };
  const f32 bound = floor_of(Maxima<u32, 1>{threads, {Keys::key(row.summary.max)}});
  return ::fmaxf(bound, floor_of(Keys{row, bound, row.logits.vocab}));
}

/// Draws an index in proportion to its mass: that with the greatest mass / e, where each e is exponentially
/// distributed. Unlike a search in a running sum, this cannot be led to an index without mass by rounding.
struct ExponentialRace {
  using Value = u64;  ///< A score, and then its index, inverted so that the lowest wins a tie.
  TILE_INLINE static u64 identity() { return 0; }
  TILE_INLINE static u64 combine(u64 a, u64 b) { return a < b ? b : a; }

  const SamplingSettings& settings;
  int number;  ///< Of the race, within the call.

  TILE_INLINE u64 entry(f32 mass, int index) const {
    const u32 bits =
        random_bits(settings.seed, settings.stream, number, static_cast<Index>(settings.step << 22) | index);
    const f32 uniform = ::fminf((static_cast<f32>(bits) + 0.5F) * 0x1p-32F, 1 - 0x1p-24F);
    const f32 score = settings.temperature == 0 ? ::fminf(mass, 1) : mass / -::log1pf(-uniform);
    return u64{bit_cast<u32>(score)} << 32 | static_cast<u32>(~index);
  }
  TILE_INLINE static int winner(u64 own) { return static_cast<int>(~block_reduce<ExponentialRace>(own)); }
};

/// `mass` is that of this thread's whole chunk, and `total` that of all.
template <class T, int threads>
TILE_INLINE int draw_token(const ChunkedRow<T, threads>& row, const SamplingSettings& settings, f32 max, f32 mass,
                           f32 total) {
  const bool is_greedy = settings.temperature == 0;
  f32 floor = -infinity;
  if (settings.top_k > 0 && !is_greedy) {
    floor = top_k_floor(row, settings.top_k);
    mass = row.mass_from(floor, max, settings.scale);
    total = block_reduce<Plus<f32>>(mass);
  }
  // Min-p comes last, so it leaves the total, of which top-p is a share, as it is.
  if (const f32 least = max + settings.temperature * ::logf(settings.min_p); least > floor && !is_greedy) {
    floor = least;
    mass = row.mass_from(floor, max, settings.scale);
  }

  for (int race = 0;; race += 2) {
    const ExponentialRace of_chunks{settings, race};
    const int first = of_chunks.winner(of_chunks.entry(mass, row.chunk_of(lane_index()))) * row.logits.chunk_size;
    const ExponentialRace of_tokens{settings, race + 1};
    u64 best = 0;
    for (auto i = static_cast<int>(threadIdx.x); i < row.logits.chunk_size; i += threads) {
      const f32 logit = row.logits(first + i);
      if (logit >= floor) best = of_tokens.combine(best, of_tokens.entry(weight_of(logit, max, settings.scale), i));
    }
    const int token = first + of_tokens.winner(best);
    const f32 logit = row.logits(token);
    if (settings.top_p == 1 || logit == max) return token;
    floor = least_reaching(key_of(logit) + 1);
    mass = row.mass_from(floor, max, settings.scale);
    if (block_reduce<Plus<f32>>(mass) < settings.top_p * total) return token;
  }
}

TILE_INLINE Fault check_row(const SamplingSettings& settings, u32 row, f32 max, f32 total) {
  const auto bad = [&](Fault::Kind kind, f32 value) { return Fault{kind, row, bit_cast<int>(value)}; };
  if (!(settings.temperature >= 0 && settings.temperature < infinity))
    return bad(Fault::temperature, settings.temperature);
  if (!(settings.top_p >= 0 && settings.top_p <= 1)) return bad(Fault::top_p, settings.top_p);
  if (!(settings.min_p >= 0 && settings.min_p <= 1)) return bad(Fault::min_p, settings.min_p);
  return max > -infinity && total > 0 ? Fault{} : bad(Fault::logits, max);
}

/// A block for each row. `logprobs` and `counter` may be empty. The first kernel has read the counter already.
template <class T, class Token, int threads = drawing_threads>
__global__ void __launch_bounds__(threads, 1)
    draw_tokens(Tensor<const T> logits, int chunk_size, const void* summaries, const void* all_settings,
                Tensor<Token, 1> tokens, Tensor<f32, 1> logprobs, Tensor<i64, 1> counter, u64* fault_word) {
  follow_previous_kernel();
  const Index at = blockIdx.x;
  const Index chunks = ceil_div(logits.cols(), chunk_size);
  const SamplingSettings settings = static_cast<const SamplingSettings*>(all_settings)[at];
  const ChunkedRow<T, threads> row({logits, at, chunk_size}, static_cast<const ChunkSummary*>(summaries) + at * chunks,
                                   chunks);
  const f32 max = block_reduce<MaxOfFloats>(row.summary.max);
  const f32 mass = row.summary.mass * weight_of(row.summary.max, max, settings.scale);
  const f32 total = block_reduce<Plus<f32>>(mass);
  const f32 raw_total =
      logprobs.cols() > 0 ? block_reduce<Plus<f32>>(row.summary.raw_mass * weight_of(row.summary.max, max, log2_e)) : 1;

  const Fault fault = check_row(settings, blockIdx.x, max, total);
  const int token = fault.kind == Fault::none ? draw_token(row, settings, max, mass, total) : -1;
  if (threadIdx.x != 0) return;
  if (token < 0) *fault_word = fault.word();
  tokens.data[at * tokens.strides[0]] = token;
  if (logprobs.cols() > 0) {
    const f32 logit = token < 0 ? not_a_number : row.logits(token);
    logprobs.data[at * logprobs.strides[0]] = (logit == max ? 0 : logit - max) - ::logf(raw_total);
  }
  if (at < counter.cols()) counter.data[at * counter.strides[0]] = static_cast<i64>(settings.step + 1);
}

}  // namespace tilemint::kernels
