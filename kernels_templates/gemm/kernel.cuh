// GEMM: c = epilogue(a * b), for each matrix of a batch or for each group of rows.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/norm.cuh"
#include "gemm/schedule.cuh"

namespace tilemint::kernels {

/// accumulate() for i8 into i64. Tensor cores add in 32 bits; before those can overflow, the upper 16 are promoted to a
/// second word.
template <int tile_k, class Block, int rows, int cols>
TILE_INLINE void accumulate_in_i64(Tile<Block, i64, rows, cols>& acc, auto& ring, const Steps& k_steps, auto loads) {
  constexpr int interval = (1 << 16) / tile_k;
  auto lows = zeros<i32, rows, cols>(Block{});
  auto highs = lows;
  TILE_NO_UNROLL
  for (int done = 0; done < k_steps.count; done += interval) {
    accumulate(lows, ring, Steps{k_steps[done], k_steps.stride, tile::min(interval, k_steps.count - done)}, loads);
    highs = map([](i32 high, i32 low) { return high + (low >> 16); }, highs, lows);
    lows = map([](i32 low) { return low & 0xFFFF; }, lows);
  }
  acc += map([](i32 high, i32 low) { return i64{high} * 0x10000 + low; }, highs, lows);
}

/// The body of `gemm` and `gated_gemm`. Its last six arguments are Lists of parameter types.
template <class T, class Out, Tiling tiling, Layout layout, class Epilogue, class Bs, class Extras, class BlockScales,
          class OutScales = OutScaleTensors<Out, layout>, class ScheduleArguments = ArgumentsOf<layout.schedule>,
          class Norms = NormsOf<T, tiling, layout>>
struct Gemm;

template <class T, class Out, Tiling tiling, Layout layout, class Epilogue, class... Bs, class... Extras,
          class... BlockScales, class... OutScales, class... ScheduleArguments, class... Norms>
struct Gemm<T, Out, tiling, layout, Epilogue, List<Bs...>, List<Extras...>, List<BlockScales...>, List<OutScales...>,
            List<ScheduleArguments...>, List<Norms...>> : GemmTraits<tiling, layout> {
  using A = OperandA<T, tiling, layout>;
  static constexpr int spacing = layout.interleaved ? 2 : 1;

  static void run(auto block, Ring<A, Bs..., typename Norms::Gains...> ring,
                  A a,                              // [batch, m, k]
                  Bs... bs,                         // [batch, k, n]: b, and perhaps a gate
                  OutputC<Out, tiling, layout> c,   // [batch, m, n]
                  Extras... extras,                 // the epilogue's numbers and tensors
                  BlockScales... scales,            // none, or a tensor for each operand
                  OutScales... out_scales,          // [batch, m, n / 128], if c is of fp8
                  Norms... norm,                    // if there is one
                  ScheduleArguments... schedule) {  // see Schedule
    const auto main_loop = [&](Position at, int rows, bool is_idle) {
      const auto a_at = row_tiles(a, at.batch, at.row, rows, schedule...);
      Steps k_steps = part_of(block, steps(a.cols(), tiling.k));
      if constexpr (layout.backwards) k_steps = {k_steps[k_steps.count - 1], -k_steps.stride, k_steps.count};
      const auto loads = [&](Index k) {
        return Loads{a_at(k), bs.at(Position{at.batch, k, spacing * at.col})..., norm.gains.at(0, k)...};
      };
      auto acc = zeros<Accumulator<T, layout>, tiling.m, tiling.n * spacing * sizeof...(Bs)>(block);
      if (is_idle) {
        for_each(block, ring, k_steps, loads, [](Index /*k*/, const auto&... /*tiles*/) {});
      } else if constexpr (layout.long_sums) {  // NOLINT(bugprone-branch-clone): discarded branches look alike
        accumulate_in_i64<tiling.k>(acc, ring, k_steps, loads);
      } else if constexpr (layout.scaling != Scaling::none) {
        accumulate(acc, ring, k_steps, loads, block_scales<layout>(at, scales...));
      } else if constexpr (layout.norm != Norm::none) {
        accumulate_normalized<layout.norm>(acc, ring, k_steps, loads, norm...);
      } else {
        accumulate<layout.summing>(acc, ring, k_steps, loads);
      }
      combine(acc, ring);  // split-K across the cluster
      return acc;
    };
    const auto compute_tile = [&](Position at, const auto& c_tile) {
      prefetch_extras<Epilogue>(block, at, extras...);
      const auto acc =
          main_loop(at, c_tile.window.rows.end, is_grouped(layout) && !layout.swapped && !has_rows(block, c_tile));
      const auto values = epilogue<Epilogue, tiling.n, layout.interleaved>(cast<EpilogueType<Out>>(acc), at, extras...);
      if constexpr (sizeof...(OutScales) == 0) {
        store(c_tile, values);
      } else {
        store_with_scales(c_tile, values, out_scales..., at);
      }
    };
    for_each_tile<layout>(block, c, compute_tile, schedule...);
    if constexpr (sizeof...(OutScales) > 0) zero_outside(block, out_scales..., schedule...);
  }
};

template <class T, class Out, Tiling tiling, Layout layout, class Epilogue = NoEpilogue, class... Extras>
struct gemm
    : Gemm<T, Out, tiling, layout, Epilogue, List<OperandB<T, tiling, layout>>, List<Extras...>, ScaleTensors<layout>> {
};

/// a * b and a * gate, which the epilogue joins, as in SwiGLU. `tiling.n` counts the columns of each.
template <class T, class Out, Tiling tiling, Layout layout, class Epilogue, class... Extras>
struct gated_gemm
    : Gemm<T, Out, tiling, layout, Epilogue, List<OperandB<T, tiling, layout>, OperandB<T, tiling, layout>>,
           List<Extras...>, ScaleTensors<layout, true>> {};

/// Every `count`-th step from number `index` on. The blocks that run together then read neighbouring bytes of a line.
TILE_INLINE Steps interleaved(const Steps& all, u32 index, u32 count) {
  return {all[index], all.stride * count, static_cast<int>((all.count + count - 1 - index) / count)};
}

template <class T, Tiling tiling, Layout layout, class BlockScales>
struct GemmSplitK;

template <class T, Tiling tiling, Layout layout, class... BlockScales>
struct GemmSplitK<T, tiling, layout, List<BlockScales...>> : GemmTraits<tiling, layout> {
  using A = OperandA<T, tiling, layout>;
  using B = OperandB<T, tiling, layout>;
  using Partials = Output<Accumulator<T, layout>, tiling.m, tiling.n, layout.c, 3>;

  static void run(auto block, Ring<A, B> ring,
                  A a,                // [batch, m, k]
                  B b,                // [batch, k, n]
                  Partials partials,  // [batch * parts, m, n]
                  u32 parts, BlockScales... scales) {
    const auto main_loop = [&](Position at, u32 part) {
      const Steps k_steps = part_of(block, interleaved(steps(a.cols(), tiling.k), part, parts));
      const auto loads = [&](Index k) {
        return Loads{a.at(Position{at.batch, at.row, k}), b.at(Position{at.batch, k, at.col})};
      };
      auto acc = zeros<Accumulator<T, layout>>(block);
      if constexpr (layout.scaling != Scaling::none) {
        accumulate(acc, ring, k_steps, loads, block_scales<layout>(at, scales...));
      } else {
        accumulate<layout.summing>(acc, ring, k_steps, loads);
      }
      combine(acc, ring);
      return acc;
    };
    for (const Position to : tiles(block, partials)) {
      const auto number = static_cast<u32>(to.batch);
      const auto acc = main_loop({number / parts, to.row, to.col}, number % parts);
      store(partials.at(to), acc);
    }
  }
};

/// Split-K through scratch, for a long k and few tiles. reduce_split_k then adds the parts.
template <class T, Tiling tiling, Layout layout>
struct gemm_split_k : GemmSplitK<T, tiling, layout, ScaleTensors<layout>> {};

/// Adds the parts in a fixed order, so that the bits are the same on every run. A block takes `width` columns of one
/// row, and loads `parts_at_once` parts as a tile's rows.
/// `Acc` is the parts' type, or Mixed with the wider one of their total.
template <class Acc, class Out, int rank, int width, int parts_at_once, class Epilogue = NoEpilogue, class... Extras>
struct reduce_split_k {
  static constexpr Shape shape{1, width};
  using Partial = typename ElementTypes<Acc>::A;
  using Total = typename ElementTypes<Acc>::B;

  static void run(auto block, Tensor<const Partial, 3> partials,  // [batch * parts, m, n]
                  u32 parts, Tensor<Out, rank> c,                 // [batch, m, n]
                  Extras... extras) {
    const auto rows = static_cast<u32>(c.rows());
    const auto across = static_cast<u32>(ceil_div(c.cols(), shape.cols));
    for (const Index item : items(block, c.batches() * rows * across)) {
      const u32 row = static_cast<u32>(item) / across;
      const Position at{row / rows, row % rows, static_cast<u32>(item) % across * Index{shape.cols}};
      const auto of_row =
          partials.slice(0, at.batch * parts, (at.batch + 1) * parts).swapped(0, 1)[at.row];  // [parts, n]
      auto acc = zeros<Total, 1>(block);
      for (const Index first : steps(parts, parts_at_once))
        acc += col_sum(cast<Total>(load<parts_at_once>(block, of_row.at(first, at.col))));
      auto value = cast<EpilogueType<Out>>(acc);
      apply_epilogue<Epilogue>(value, 0.0F, at, extras...);
      store(c.at(at), value);
    }
  }
};

}  // namespace tilemint::kernels
