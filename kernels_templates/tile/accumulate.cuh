// The main loop of a GEMM. With 8-bit operands, each promotion interval of k may be multiplied by itself, and then be
// scaled and added to a float accumulator.
#pragma once

#include "tile/product.cuh"

namespace tile {

/// A uniform factor for each `Width` columns of a product.
template <int Width, int Count>
struct ColumnBlocks {
  float of[Count];
};

/// The factors of one step's product: a column or a scalar for its rows, and a row, a scalar or ColumnBlocks for its
/// columns. Both are float; or both are u32, with an e8m0 in each byte, from the lowest, for each 32 of k.
template <class Rows, class Cols>
struct Scales {
  Rows rows;
  Cols cols;
};
template <class Rows, class Cols>
Scales(Rows, Cols) -> Scales<Rows, Cols>;

/// For accumulate(): a function that makes each step's left operand, in registers. For a long step it may instead give
/// a function of `<int first>`, which makes a slice of that operand from a column on.
template <class F>
struct TransformLeft {
  F f;
};
template <class F>
TransformLeft(F) -> TransformLeft<F>;

namespace detail {

/// Calls f<Left, Right>(loads), with the shared tiles that a step's Loads make.
template <class Block, class ARing, class Where, class F>
TILE_INLINE auto with_operands(const Steps& steps, const Where& where, F f) {
  static_assert(ARing::tiles >= 2, "accumulate() needs a Ring of at least two Inputs: the left and the right operand");
  static_assert(check_shared_memory<Block>());
  const auto loads = loads_by_number<ARing>(steps, where);
  using Left = typename remove_cvref_t<decltype(get<0>(loads(0)))>::template Shared<Block>;
  f.template operator()<Left, decltype(right_operand<Block>(loads(0)))>(loads);
}

/// Only the types of these two are used. A sum that is several times as wide as the right operand has several.
template <class Acc, class... TileRefs>
TILE_INLINE auto right_operand_of(const Loads<TileRefs...>& loads) {
  using Block = typename Acc::Block;
  using One = typename remove_cvref_t<decltype(get<1>(loads))>::template Shared<Block>;
  return [&]<int... I>(index_sequence<I...>) { return side_by_side<Block>(&get<1 + I>(loads)...); }
  (make_index_sequence<clamp<int>(Acc::cols / One::cols, 1, sizeof...(TileRefs) - 1)>{});
}

template <class Block, class F, class Left, class Right, class... More>
TILE_INLINE auto transformed(F f, const Loads<Left, Right, More...>& /*loads*/) {
  return [&](const auto&... tiles) { return f(Index{}, tiles...); }(typename Left::template Shared<Block>{},
                                                                    typename More::template Shared<Block>{}...);
}

template <class Acc, class Cols>
TILE_INLINE auto scale_of_column(const Cols& cols, int j) {
  return element_at(cols, 0, j);
}
template <class Acc, int width, int count>
TILE_INLINE float scale_of_column(const ColumnBlocks<width, count>& blocks, int j) {
  using Axis = typename Acc::ColSide::Axis;
  static_assert(width * count == Acc::cols && width % 16 == 0 && width % Axis::span == 0,
                "ColumnBlocks cover the sum in multiples of 64 columns, or of 16 in a kernel with whole_rows");
  return blocks.of[Axis::offset(j) / width];
}

TILE_INLINE float factor_of(float scale, int /*interval*/) { return scale; }
TILE_INLINE float factor_of(double scale, int /*interval*/) { return static_cast<float>(scale); }
TILE_INLINE float factor_of(u32 scales, int interval) { return convert::from_e8m0(scales >> 8 * interval & 0xFF); }

template <class Left, class ARing, class Block = typename Left::Block>
constexpr bool check_promotion() {
  static_assert(Block::Signature::overlap != Overlap::double_buffer || ARing::template stages<Block> > 1,
                "double_buffer needs a Ring of at least two stages");
  static_assert(Block::Signature::overlap != Overlap::ping_pong,
                "a ping-pong cannot promote its sums; use accumulate<Summing::fast>, and no scales");
  return true;
}

/// The block-scaled main loop. scales_of(number) is called for each step in order, while its product is under way.
template <class Acc, class ARing, class Where, class ScalesOf>
TILE_INLINE auto accumulate_scaled(Acc& acc, ARing& ring, const Steps& steps, Where where, ScalesOf scales_of) {
  using Block = typename Acc::Block;
  with_operands<Block, ARing>(steps, where, [&]<class Left, class Right>(const auto& loads) {
    static_assert(check_product<Tile<Block, SumOf<typename Right::Element>, Acc::rows, Acc::cols>, Left, Right>());
    static_assert(sizeof(typename Right::Element) == 1 && Right::rows == 128 && is_same_v<typename Acc::Element, float>,
                  "a scaled product has 8-bit operands that are 128 deep, and is summed into a tile of float");
    static_assert(check_promotion<Left, ARing>());
    decltype(scales_of(0)) now{};
    constexpr int promotion_interval = is_same_v<ElementOf<decltype(now.rows)>, u32> ? 32 : 128;
    const auto add = [&](float& total, auto partial, int interval, auto i, auto j) {
      const float factor =
          factor_of(element_at(now.rows, i, j), interval) * factor_of(scale_of_column<Acc>(now.cols, j), interval);
      total = ::fmaf(static_cast<float>(partial), factor, total);
    };
    lowering::accumulate_with_promotion<Left, Right, promotion_interval>(
        acc, ring, steps.count, loads, [&](int number) { now = scales_of(number); }, add);
  });
}

}  // namespace detail

/// Like accumulate() for 8-bit operands that are 128 deep, with each step's product multiplied by `scales(step)`.
/// That is called one step ahead, so that its loads have time.
template <class Acc, class ARing, class Where, class ScalesAt>
TILE_INLINE auto accumulate(Acc& acc, ARing& ring, const Steps& steps, Where where, ScalesAt scales) {
  decltype(scales(Index{})) next{};
  if (steps.count > 0) next = scales(steps[0]);
  detail::accumulate_scaled(acc, ring, steps, where, [&](int number) {
    const auto now = next;
    // The branch keeps ptxas from moving these loads later, or their addresses between the products.
    if (number + 1 < steps.count) next = scales(steps[number + 1]);
    return now;
  });
}

/// Like accumulate() for Loads{left, right, more...}, with f(step, left, more...) in place of the left operand.
template <class Acc, class ARing, class Where, class F>
TILE_INLINE auto accumulate(Acc& acc, ARing& ring, const Steps& steps, Where where, TransformLeft<F> transform) {
  using Block = typename Acc::Block;
  static_assert(ARing::tiles >= 2, "accumulate() needs a Ring of at least two Inputs: the left and the right operand");
  static_assert(detail::check_shared_memory<Block>());
  const auto loads = detail::loads_by_number<ARing>(steps, where);
  using Right = decltype(detail::right_operand_of<Acc>(loads(0)));
  using Made = decltype(detail::transformed<Block>(transform.f, loads(0)));
  static_assert(!detail::is_shared_tile<Made>, "the function of TransformLeft gives a tile in registers");
  using Left = detail::SliceOf<Made>;
  constexpr int depth = detail::is_tile<Made> ? Right::rows : Left::cols;
  static_assert(Right::rows % depth == 0, "the slices of a left operand divide the right operand's rows");
  static_assert(detail::check_product<Acc, Left, decltype(slice_rows<0, depth>(Right{}))>());
  lowering::accumulate_transformed<Right, Right::rows / depth>(
      acc, ring, steps.count, loads,
      [&](int number, const auto&... tiles) { return transform.f(steps[number], tiles...); });
}

/// For each step, loads the pair of tiles `where(step)` and adds their product to `acc`.
/// With more than one right operand, their products lie side by side in `acc`.
/// This is the fast path: loads run ahead, and one product is under way while the next is issued.
template <Summing summing = Summing::accurate, class Acc, class ARing, class Where>
TILE_INLINE auto accumulate(Acc& acc, ARing& ring, const Steps& steps, Where where) {
  using namespace detail;
  with_operands<typename Acc::Block, ARing>(steps, where, [&]<class Left, class Right>(const auto& loads) {
    static_assert(check_product<Acc, Left, Right>());
    if constexpr (summing == Summing::accurate && is_fp8<typename Right::Element>) {
      static_assert(check_promotion<Left, ARing>());
      constexpr int promotion_interval =
          Right::rows <= 128 ? Right::rows : detail::min(Right::rows & -Right::rows, 128);
      lowering::accumulate_with_promotion<Left, Right, promotion_interval>(
          acc, ring, steps.count, loads, [](int /*number*/) {},
          [](float& total, float partial, int /*interval*/, int /*i*/, int /*j*/) { total += partial; });
    } else {
      lowering::accumulate<Left, Right>(acc, ring, steps.count, loads);
    }
  });
}

}  // namespace tile
