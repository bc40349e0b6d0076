// The routing of a mixture of experts: each token's experts and their weights, and a counting sort of those choices by
// expert. A block takes a run of tokens. The order within an expert's rows is left to chance, since no row's bits
// depend on its place.
#pragma once

#include "fault.cuh"
#include "moe/config.cuh"
#include "quantize/scales.cuh"
#include "threads/keys.cuh"

namespace tilemint::kernels {

/// What the kernels pass on. Each choice has a local expert, or else -2 less its number; a weight; and a row of the
/// products or -1.
struct Choices {
  i32* experts;  ///< [tokens, top_k]
  f32* weights;  ///< The same
  i32* rows;     ///< The same. Until the sort, it counts within its block and expert.
  i32* counts;   ///< [blocks, local experts]
  /// The offsets of the groups of rows, and between each two its group's expert. The experts with rows come first.
  i32* listed;
  i32* token_of_row;
  i32 tokens;
  i32 top_k;
  i32 local_experts;

  [[nodiscard]] TILE_INLINE int first_token(u32 block) const {
    return tile::min(static_cast<int>(block * ceil_div(tokens, gridDim.x)), tokens);
  }
};

/// The tensors of Choices lie one after another in scratch.
TILE_INLINE Choices choices_in(i32* scratch, i32* listed, i32* token_of_row, int tokens, int top_k, int local_experts) {
  const int count = tokens * top_k;
  return {scratch + 2 * count,
          reinterpret_cast<f32*>(scratch + count),
          scratch,
          scratch + 3 * count,
          listed,
          token_of_row,
          tokens,
          top_k,
          local_experts};
}

/// Gives this block's choices their rows. Thread e has the count of expert e, in all blocks and in those before.
TILE_INLINE void place_choices(const Choices& choices, int in_all, int before) {
  __shared__ int starts[routing_threads];
  const u64 earlier = block_prefix_sum<routing_threads>(u64{in_all > 0} << 32 | static_cast<u32>(in_all));
  const auto offset = static_cast<int>(earlier);
  starts[threadIdx.x] = offset + before;
  if (const auto own = static_cast<int>(threadIdx.x); blockIdx.x == 0 && own < choices.local_experts) {
    const auto filled = static_cast<int>(earlier >> 32);
    const int group = in_all > 0 ? filled : choices.local_experts - 1 - (own - filled);
    if (own == 0) choices.listed[0] = 0;
    choices.listed[2 * group + 1] = own;
    choices.listed[2 * group + 2] = in_all > 0 ? offset + in_all : 0;  // which grouped_tiles() takes for no rows
  }
  __syncthreads();
  const int end = choices.first_token(blockIdx.x + 1) * choices.top_k;
  for (int i = choices.first_token(blockIdx.x) * choices.top_k + static_cast<int>(threadIdx.x); i < end;
       i += routing_threads) {
    const int expert = choices.experts[i];
    if (expert >= 0) choices.token_of_row[choices.rows[i] += starts[expert]] = i / choices.top_k;
  }
}

struct Choice {
  int expert;
  float weight;
};

/// A warp calls choose(token), which gives lane j choice j. With `sorts`, there is one block, which places them too.
template <class Choose>
TILE_INLINE void count_choices(const Choices& choices, int first_expert, bool sorts, Choose choose) {
  __shared__ int counts[routing_threads];
  counts[threadIdx.x] = 0;
  __syncthreads();
  lead_next_kernel();
  const int end = choices.first_token(blockIdx.x + 1);
  for (int token = choices.first_token(blockIdx.x) + warp_index(); token < end; token += routing_threads / 32) {
    const auto [expert, weight] = choose(token);
    if (lane_index() >= choices.top_k) continue;
    const int own = expert - first_expert;
    const bool is_local = expert >= 0 && own >= 0 && own < choices.local_experts;
    const int i = token * choices.top_k + lane_index();
    choices.experts[i] = is_local ? own : -2 - expert;
    choices.weights[i] = weight;
    choices.rows[i] = is_local ? atomicAdd(&counts[own], 1) : -1;
  }
  __syncthreads();
  if (sorts) return place_choices(choices, counts[threadIdx.x], 0);
  if (static_cast<int>(threadIdx.x) < choices.local_experts)
    choices.counts[blockIdx.x * choices.local_experts + threadIdx.x] = counts[threadIdx.x];
}

/// The keys by which a token's experts compete: expert 32 i + lane is at[i]. One that is out of the running has 0.
template <int per_lane>
struct ExpertKeys {
  u32 at[per_lane];

  /// The greatest key among the experts from `first` to `end`, which then leaves the running. The first wins a tie.
  TILE_INLINE Choice take_best(u32 first = 0, u32 end = 32 * per_lane) {
    u32 best = 0;
    u32 expert = ~0U;
    TILE_UNROLL
    for (int i = 0; i < per_lane; ++i) {
      if (const u32 own = 32 * i + lane_index(); at[i] > best && own >= first && own < end) best = at[i], expert = own;
    }
    const u32 top = __reduce_max_sync(~0U, best);
    expert = __reduce_min_sync(~0U, best == top ? expert : ~0U);
    TILE_UNROLL
    for (int i = 0; i < per_lane; ++i) at[i] = expert == 32U * i + lane_index() ? 0 : at[i];
    return {static_cast<int>(expert), value_of<f32>(top)};
  }

  /// Leaves the experts of the best groups. A group scores the sum of its `counted` best.
  TILE_INLINE void keep_groups(u32 size, int groups, int kept, int counted) {
    ExpertKeys rest = *this;
    ExpertKeys<1> of_groups{};
    for (int group = 0; group < groups; ++group) {
      float score = 0;
      for (int i = 0; i < counted; ++i) score += rest.take_best(group * size, (group + 1) * size).weight;
      if (lane_index() == group) of_groups.at[0] = key_of(score);
    }
    u32 chosen = 0;
    for (int i = 0; i < kept; ++i) chosen |= 1U << of_groups.take_best().expert;
    for (int group = 0; group < groups; ++group) {
      if ((chosen >> group & 1) != 0) continue;
      TILE_UNROLL
      for (int i = 0; i < per_lane; ++i) at[i] = 32 * i + lane_index() - group * size < size ? 0 : at[i];
    }
  }
};

/// The best `top_k` experts by their scores plus the bias, which may be empty. Their weights are the scores alone.
template <class Logit, class Bias, int per_lane>
__global__ void __launch_bounds__(routing_threads)
    route_tokens(i32* scratch, i32* listed, i32* token_of_row, i32 top_k, i32 first_expert, i32 local_experts,
                 bool sorts, Tensor<const Logit> logits, Tensor<const Bias, 1> bias, bool is_sigmoid, i32 groups,
                 i32 top_groups, bool renormalizes, f32 scale) {
  const auto experts = static_cast<int>(logits.cols());
  const auto warp_sum = [](float value) { return shuffle(warp_reduce<Plus<float>>(value), 0); };
  const auto choose = [&](int token) {
    const auto logit_of = [&](int expert) -> float {
      return logits.data[token * logits.strides[0] + expert * logits.strides[1]];
    };
    const int lane = detail::opaque(lane_index());  // or else every token's addresses stay in registers
    const auto exists = [&](int i) { return 32 * i + lane < experts; };
    // Scores may round to equal values where their logits differ, so without a bias the logits compete.
    ExpertKeys<per_lane> keys;
    float biases[per_lane];
    u32 greatest = 0;
    TILE_UNROLL
    for (int i = 0; i < per_lane; ++i) {
      const int expert = tile::min(32 * i + lane, experts - 1);
      const u32 key = key_of(logit_of(expert));
      keys.at[i] = exists(i) ? key : 0;
      greatest = tile::max(greatest, key);
      biases[i] = bias.cols() > 0 ? float{bias.data[expert * bias.strides[0]]} : 0;
    }
    const float top = value_of<f32>(__reduce_max_sync(~0U, greatest));
    const auto unscaled = [&](float logit) {
      const float power = ::expf(is_sigmoid ? -logit : logit - top);
      return is_sigmoid ? approximate::inverse(1 + power) : power;
    };
    float total = 0;
    TILE_UNROLL
    for (int i = 0; i < per_lane && !is_sigmoid; ++i) total += exists(i) ? unscaled(value_of<f32>(keys.at[i])) : 0;
    const float factor = is_sigmoid ? 1 : approximate::inverse(warp_sum(total));
    TILE_UNROLL
    for (int i = 0; i < per_lane; ++i) {
      if (bias.cols() > 0 && exists(i)) keys.at[i] = key_of(unscaled(value_of<f32>(keys.at[i])) * factor + biases[i]);
    }
    if (top_groups < groups)
      keys.keep_groups(experts / groups, groups, top_groups, bias.cols() > 0 && experts > groups ? 2 : 1);

    Choice own{};
    for (int j = 0; j < top_k; ++j) {
      const int expert = keys.take_best().expert;
      if (lane_index() == j) own.expert = expert;
    }
    if (lane_index() < top_k) own.weight = unscaled(logit_of(own.expert)) * factor;
    own.weight *= renormalizes ? scale * approximate::inverse(warp_sum(own.weight) + 1e-20F) : scale;
    return own;
  };
  count_choices(choices_in(scratch, listed, token_of_row, static_cast<int>(logits.rows()), top_k, local_experts),
                first_expert, sorts, choose);
}

/// For routing that is ready-made. The expert -1 is no choice.
template <class Weight, class Id>
__global__ void __launch_bounds__(routing_threads)
    take_routing(i32* scratch, i32* listed, i32* token_of_row, i32 top_k, i32 first_expert, i32 local_experts,
                 bool sorts, Tensor<const Weight> weights, Tensor<const Id> ids, i32 experts, f32 scale, u64* faults) {
  const auto choose = [&](int token) -> Choice {
    const int j = tile::min(lane_index(), top_k - 1);
    const Id id = ids.data[token * ids.strides[0] + j * ids.strides[1]];
    const float weight = weights.data[token * weights.strides[0] + j * weights.strides[1]];
    if (id >= -1 && id < experts) return {static_cast<int>(id), id < 0 ? 0 : weight * scale};
    *faults =
        Fault{Fault::expert, static_cast<u32>(token), static_cast<int>(clamp<Id>(id, -0x7FFFFFFF, 0x7FFFFFFF))}.word();
    return {-1, not_a_number};
  };
  count_choices(choices_in(scratch, listed, token_of_row, static_cast<int>(ids.rows()), top_k, local_experts),
                first_expert, sorts, choose);
}

/// Adds up the counts of all blocks, and places this one's choices.
TILE_INLINE void sort_choices(const Choices& choices) {
  __shared__ int in_all[routing_threads];
  __shared__ int before[routing_threads];
  in_all[threadIdx.x] = before[threadIdx.x] = 0;
  __syncthreads();
  lead_next_kernel();
  const u32 experts = choices.local_experts;
  const u32 expert = threadIdx.x % experts;
  const u32 at_once = routing_threads / experts;
  int sums[2] = {};
  constexpr int in_flight = 16;
  for (u32 first = threadIdx.x / experts; first < gridDim.x && threadIdx.x < at_once * experts;
       first += in_flight * at_once) {
    int counts[in_flight];
    TILE_UNROLL
    for (int i = 0; i < in_flight; ++i)
      counts[i] = choices.counts[tile::min(first + i * at_once, gridDim.x - 1) * experts + expert];
    TILE_UNROLL
    for (int i = 0; i < in_flight; ++i) {
      sums[0] += first + i * at_once < gridDim.x ? counts[i] : 0;
      sums[1] += first + i * at_once < blockIdx.x ? counts[i] : 0;
    }
  }
  atomicAdd(&in_all[expert], sums[0]);
  atomicAdd(&before[expert], sums[1]);
  __syncthreads();
  place_choices(choices, in_all[threadIdx.x], before[threadIdx.x]);
}

/// It has the grid of the kernel that counted.
template <int = 0>
__global__ void __launch_bounds__(routing_threads)
    sort_routing(i32* scratch, i32* listed, i32* token_of_row, i32 tokens, i32 top_k, i32 local_experts) {
  sort_choices(choices_in(scratch, listed, token_of_row, tokens, top_k, local_experts));
}

/// The same, and it quantizes its tokens to fp8. Their scales, one for each 1x128, go to each of their rows.
template <class T>
__global__ void __launch_bounds__(routing_threads)
    sort_and_quantize(i32* scratch, i32* listed, i32* token_of_row, i32 tokens, i32 top_k, i32 local_experts,
                      Tensor<const T> x, tile::e4m3* quantized, f32* scales) {
  const Choices choices = choices_in(scratch, listed, token_of_row, tokens, top_k, local_experts);
  sort_choices(choices);
  __syncthreads();
  constexpr int at_once = 4;
  constexpr int sixteens = routing_threads / 16;
  const auto across = static_cast<u32>(x.cols() / 128);
  const int first = choices.first_token(blockIdx.x);
  const u32 count = (choices.first_token(blockIdx.x + 1) - first) * across;
  const int lane = lane_index() % 16;
  // Sixteen lanes take a block of 128. Any beyond the last repeat it.
  for (u32 start = 0; start < count; start += at_once * sixteens) {
    const auto number_of = [&](int i) { return tile::min(start + i * sixteens + threadIdx.x / 16, count - 1); };
    Vector<T, 8> loaded[at_once];
    TILE_UNROLL
    for (int i = 0; i < at_once; ++i) {
      const T* const row = x.data + (first + number_of(i) / across) * x.strides[0];
      loaded[i] = reinterpret_cast<const Vector<T, 8>*>(row)[number_of(i) % across * 16 + lane];
    }
    TILE_UNROLL
    for (int i = 0; i < at_once; ++i) {
      if (start + i * sixteens + threadIdx.x / 32 * 2 >= count) break;
      const Index token = first + number_of(i) / across;
      const u32 col = number_of(i) % across;
      float amax = 0;
      TILE_UNROLL
      for (const T value : loaded[i].at) amax = ::fmaxf(amax, ::fabsf(value));
      TILE_UNROLL
      for (int distance = 1; distance < 16; distance *= 2) amax = ::fmaxf(amax, shuffle(amax, lane_index() ^ distance));
      const float scale = ::fmaxf(amax / greatest_of<tile::e4m3>, least_scale);
      const float factor = 1 / scale;
      Vector<tile::e4m3, 8> values;
      TILE_UNROLL
      for (int v = 0; v < 8; ++v) values.at[v] = tile::e4m3(loaded[i].at[v] * factor);
      reinterpret_cast<Vector<tile::e4m3, 8>*>(quantized)[(token * across + col) * 16 + lane] = values;
      for (int j = lane; j < top_k; j += 16) {
        if (const Index row = choices.rows[token * top_k + j]; row >= 0) scales[row * across + col] = scale;
      }
    }
  }
}

}  // namespace tilemint::kernels
