// A fused elementwise kernel: a user's expression, applied to each element of several tensors of one shape.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

template <class Block, class Number>
TILE_INLINE Number operand_at(Block /*block*/, Number number, Position /*at*/) {
  return number;
}

template <class Block, class T, int rank>
TILE_INLINE auto operand_at(Block block, const Tensor<const T, rank>& tensor, Position at) {
  return load(block, tensor.at(at));
}

/// An element's place in the row-major order of the caller's dimensions, from its coordinates in the kernel's.
struct ElementIndex {
  Index first;
  Index col_stride, row_stride, inner_stride, middle_stride, outer_stride;
  u32 inner_extent, middle_extent;
};

template <class Block>
TILE_INLINE auto operand_at(Block block, const ElementIndex& index, Position at) {
  const auto inner = static_cast<u32>(at.batch);
  const u32 middle = inner / index.inner_extent;
  const Index corner = index.first + inner % index.inner_extent * index.inner_stride +
                       middle % index.middle_extent * index.middle_stride +
                       middle / index.middle_extent * index.outer_stride + at.row * index.row_stride +
                       at.col * index.col_stride;
  return row_indices(block) * index.row_stride + col_indices(block) * index.col_stride + corner;
}

template <class Operand>
struct ValueOf {
  using Type = meta::conditional_t<meta::is_same_v<Operand, ElementIndex>, Index, Operand>;
};
template <class T, int rank>
struct ValueOf<Tensor<const T, rank>> {
  using Type = meta::Widened<T>;
};

/// What an Out of integers or bools cannot hold of the rule's values: f32 stands for a float, i64 for a wider integer,
/// and bool for nothing. src/ops/map_probe.hpp explains the Probe.
template <class Rule, class Out, class... Values>
TILE_INLINE auto narrowed() {
  using Result = meta::remove_cvref_t<decltype(Rule::apply(Values{}...))>;
  if constexpr (meta::is_same_v<Result, bool> || !(meta::is_integer<Out> || meta::is_same_v<Out, bool>)) {
    return bool{};
  } else if constexpr (!meta::is_integer<Result> && !__is_enum(Result)) {
    return f32{};
  } else if constexpr (requires { Rule::Probe::of(); }) {
    return meta::conditional_t<sizeof(Rule::Probe::of()) == 8, i64, bool>{};
  } else {
    constexpr bool has_probe = requires { typename Rule::Probe; };
    constexpr bool is_wider = has_probe && sizeof(Result) > sizeof(Out);
    return meta::conditional_t<is_wider, i64, bool>{};
  }
}

/// Each of the Operands is a number, a Tensor or an ElementIndex. One parameter is there for its type, which the
/// library reads.
template <class Rule, class Out, int rank, int tile_rows, int tile_cols, class... Operands>
struct map_elements {
  static constexpr Shape shape{tile_rows, tile_cols};
  using Narrowed = decltype(narrowed<Rule, Out, typename ValueOf<Operands>::Type...>());

  static void run(auto block, Tensor<Out, rank> out, Narrowed /*unused*/, Operands... operands) {
    const auto rule = [](int /*shape*/, auto... values) {
      return cast<meta::Widened<Out>>(Rule::apply(cast<meta::Widened<decltype(values)>>(values)...));
    };
    for (const Position at : tiles(block, out))
      store(out.at(at), map(rule, zeros<int>(block), operand_at(block, operands, at)...));
  }
};

}  // namespace tilemint::kernels
