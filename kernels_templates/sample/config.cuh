// What the two kernels of sampling pass on. The library includes this header too.
#pragma once

namespace tilemint::kernels {

inline constexpr int summarizing_threads = 256;
inline constexpr int drawing_threads = 1024;
inline constexpr int logits_in_run = 8;  ///< A lane loads as many at once.
inline constexpr int max_vocab = 1 << 30;
inline constexpr unsigned long long seed_mask = (1ULL << 62) - 1;

/// Whole loads of a warp, and so many that a row has no more chunks than the block that draws has threads.
constexpr int chunk_size_for(int vocab, int threads = drawing_threads) {
  constexpr int load = 32 * logits_in_run;
  return ((vocab - 1) / (load * threads) + 1) * load;
}

struct ChunkSummary {
  float max;
  float mass;      ///< The sum of exp((logit - max) / temperature).
  float raw_mass;  ///< The same at a temperature of 1.
};

/// Of one row.
struct SamplingSettings {
  unsigned long long seed;
  unsigned long long step;
  unsigned stream;  ///< It tells apart the rows that share a seed.
  unsigned top_k;   ///< 0 for all.
  float temperature;
  float scale;  ///< log2(e) / temperature
  float top_p;
  float min_p;
};

}  // namespace tilemint::kernels
