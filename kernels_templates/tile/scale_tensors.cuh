// Reads the block scales of each step of a GEMM, far enough ahead that either storage order has time. The tensor cores
// may be waiting while an address is made, so each takes few instructions, of 32 bits.
#pragma once

#include "tile/accumulate.cuh"

namespace tile {
namespace detail {

/// One instruction, which the compiler would otherwise rearrange into several.
template <class Scale>
TILE_INLINE const Scale* advanced(const Scale* address, int count, int bytes) {
#if TILE_ON_GPU
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(count), "r"(bytes));
  __builtin_assume(__isGlobal(address));
  return address;
#else
  return address + Index{count} * bytes / Index{sizeof(Scale)};
#endif
}

template <class Scale>
struct ScaleLine {
  const Scale* start;
  int step_stride;

  TILE_INLINE Scale at(u32 step) const { return *advanced(start, static_cast<int>(step), step_stride); }
};

/// One operand's scales, of [batch, lines, steps]. A line is a row or a column of the product, or a block of 128.
template <class Scale>
struct ScaleReader {
  const Scale* data;
  int line_stride;
  int step_stride;
  u32 last;

  template <int rank>
  TILE_INLINE ScaleReader(const Tensor<const Scale, rank>& scales, Index batch)
      : data(scales.data + scales.at(Position{batch, 0, 0}).corner),
        line_stride(static_cast<int>(scales.strides[rank - 2]) * int{sizeof(Scale)}),
        step_stride(static_cast<int>(scales.strides[rank - 1]) * int{sizeof(Scale)}),
        last(static_cast<u32>(scales.rows()) - 1) {}

  TILE_INLINE ScaleLine<Scale> line(u32 number) const {
    return {advanced(data, static_cast<int>(min(number, last)), line_stride), step_stride};
  }
};

/// A warp's scales for the steps to come, which its lanes hold between them. A word has 8 lines of 4 steps, and
/// line_of(word, line) is the ScaleLine of one. While `depth` words of each line are in use, the next are on their way.
/// With a depth of 0, a word is replaced only after its last use. With `keeps_lines`, the lines' addresses stay in
/// registers.
template <int words, int depth, bool keeps_lines, class LineOf>
class ScaleQueue {
  using Line = decltype(declval<LineOf>()(0, 0U));
  using Scale = decltype(Line{}.at(0));
  static constexpr int held = max(depth, 1);

 public:
  TILE_INLINE ScaleQueue(const Steps& k_steps, LineOf line_of)
      : line_of_(line_of),
        first_(static_cast<u32>(k_steps.first) / 128),
        stride_(static_cast<u32>(k_steps.stride) / 128),
        count_(k_steps.count) {
    if (count_ <= 0) return;
    TILE_UNROLL
    for (int word = 0; word < words && keeps_lines; ++word) {
      lines_[word] = line_of(word, thread_index() % 32 / 4);
      lines_[word].start = opaque(lines_[word].start);
    }
    load(0);
  }

  /// Gives f(), which may get() the scales of the step with this number: 0, or the next. The branch after it keeps
  /// ptxas from putting its shuffles behind the wait for the step's product.
  template <class F>
  TILE_INLINE auto with_step(u32 number, F f) {
    number_ = number;
    if (depth > 0 && number == 0) refill(0);
    const auto scales = f();
    if (number % 4 != 3) return scales;
    if ((number + 1) % (4 * held) == 0) {
      refill(number + 1);
    } else {
      TILE_UNROLL
      for (int i = words; i < depth * words; ++i) in_use_[i - words] = in_use_[i];
    }
    return scales;
  }

  TILE_INLINE Scale get(int word, u32 line) const {
#if TILE_ON_GPU
    return __shfl_sync(~0U, (depth > 0 ? in_use_ : coming_)[word], 4 * line + number_ % 4);
#else
    return line_of_(word, line).at(first_ + number_ * stride_);
#endif
  }

 private:
  TILE_INLINE void refill(int number) {
#if TILE_ON_GPU
    // ptxas would put plain copies behind the next loads, and then wait for those at once.
    TILE_UNROLL
    for (int i = 0; i < depth * words; ++i) in_use_[i] = __shfl_sync(~0U, coming_[i], threadIdx.x);
#endif
    load(number + 4 * depth);
  }

  TILE_INLINE void load([[maybe_unused]] int number) {
#if TILE_ON_GPU
    const u32 lane = opaque(threadIdx.x) % 32;  // or else the addresses stay in registers
    TILE_UNROLL
    for (int i = 0; i < held * words; ++i) {
      const u32 own = min<u32>(number + i / words * 4 + lane % 4, count_ - 1);
      coming_[i] = (keeps_lines ? lines_[i % words] : line_of_(i % words, lane / 4)).at(first_ + own * stride_);
    }
#endif
  }

  LineOf line_of_;
  Line lines_[words] = {};
  u32 first_;
  u32 stride_;
  int count_;
  u32 number_ = 0;
  Scale in_use_[held * words] = {};
  Scale coming_[held * words] = {};
};

/// Scales take as long to arrive as the operands, which in a small tile are many steps ahead.
constexpr int scale_queue_depth(Shape tile, int words) {
  const int area = tile.rows * tile.cols;
  return area <= 64 * 96 && words <= 3 ? 4 : area <= 128 * 112 && words <= 6 ? 2 : 1;
}

/// One side of a tile whose lines each have a scale. Word i of its queue has the 8 lines of the warp that lie around
/// this thread's, which are one on the side of the rows and two neighbours on that of the columns.
template <class Side>
struct EachLine {
  using Axis = typename Side::Axis;
  static constexpr int words = TILE_ON_GPU ? Side::count / Axis::inner : ceil_div(Side::count, 8);

  TILE_INLINE static constexpr int offset(int word) {
    return TILE_ON_GPU ? Axis::offset(word * Axis::inner) : 8 * word;
  }
  TILE_INLINE static u32 first() { return Axis::warp() * Axis::warp_span; }
  TILE_INLINE static auto get(const auto& queue, int first_word, int i) {
    if constexpr (TILE_ON_GPU)
      return queue.get(first_word + i / Axis::inner, Axis::lane() * Axis::inner + i % Axis::inner);
    return queue.get(first_word + i / 8, i % 8);
  }
};

/// Gives a function from a step's number to the Scales of a tile, whose right operands lie side by side. Call it for
/// each step in order.
template <u32 rows_per_scale, u32 cols_per_scale, class Block, class Left, class... Rights>
TILE_INLINE auto block_scales(Position at, const Steps& k_steps, const Left& left, const Rights&... rights) {
  using Scale = typename Left::Element;
  using Rows = Tile<Block, Scale, Block::shape.rows, 1>;
  using Cols = Tile<Block, Scale, 1, Block::shape.cols * sizeof...(Rights)>;
  using EachRow = EachLine<typename Rows::RowSide>;
  using EachCol = EachLine<typename Cols::ColSide>;
  constexpr int cols = Block::shape.cols;
  constexpr int last_right = sizeof...(Rights) - 1;
  // So many columns are sure to have the same scale. One word then holds all of a right operand's.
  constexpr int alike = min<int>(cols & -cols, cols_per_scale);
  constexpr bool has_blocks = alike > 1 && alike % EachCol::Axis::span == 0;
  constexpr int words = EachRow::words + (has_blocks ? sizeof...(Rights) : EachCol::words);

  expect(at.row % min(rows_per_scale, 16U) == 0 && at.col % alike == 0,
         "with scales for 128 lines, a tile starts at a multiple of 16 rows, and of its own width");
  const Index last_step = max(k_steps[0], k_steps[max(k_steps.count, 1) - 1]) / 128;
  expect(k_steps.count <= 0 || (last_step < left.cols() && ((last_step < rights.rows()) && ...)),
         "there are fewer scales than steps of k");
  const ScaleReader<Scale> of_rows(left, at.batch);
  const ScaleReader<Scale> of_cols[] = {{transposed(rights), at.batch}...};
  const auto row = static_cast<u32>(at.row);
  const auto col = static_cast<u32>(at.col);
  const auto line_of = [=](int word, u32 line) {
    if (word < EachRow::words)
      return of_rows.line((row + EachRow::first() + EachRow::offset(word) + line) / rows_per_scale);
    word -= EachRow::words;
    if constexpr (has_blocks) return of_cols[word].line(col / 128 + min<u32>(line, ceil_div(cols, 128)));
    const int offset = EachCol::offset(word);
    return of_cols[min(offset / cols, last_right)].line((col + EachCol::first() + offset % cols + line) /
                                                        cols_per_scale);
  };
  // A kernel that does not look ahead keeps the state of a scheduler in registers.
  constexpr bool has_room = words <= 6 && (Block::shape.rows != 192 || Block::Signature::looks_ahead);
  constexpr int depth = EachRow::words > 4 ? 0 : scale_queue_depth({Block::shape.rows, Cols::cols}, words);
  using Queue = ScaleQueue<words, depth, has_room, decltype(line_of)>;

  const auto scales_in = [col](const Queue& queue) {
    // The two rows that a thread has in every 16 share a block, and then the products of their scales too.
    Scale shared{};
    const auto rows = generate<Rows>([&](int i, int /*j*/) {
      return shared = rows_per_scale > 1 && i % 2 == 1 ? shared : EachRow::get(queue, 0, i);
    });
    if constexpr (has_blocks) {
      ColumnBlocks<alike, Cols::cols / alike> factors;
      static_for<0, Cols::cols / alike>([&](int i) {
        const u32 block = ((alike == 128 ? 0 : col % 128) + i * alike % cols) / 128;
        factors.of[i] = queue.get(EachRow::words + i * alike / cols, block);
      });
      return Scales{rows, factors};
    } else {
      return Scales{rows, generate<Cols>([&](int /*i*/, int j) { return EachCol::get(queue, EachRow::words, j); })};
    }
  };
  return [scales_in, queue = Queue(Block::computes ? k_steps : Steps{}, line_of)](int number) mutable {
    return queue.with_step(number, [&] { return scales_in(queue); });
  };
}

template <int rows_per_scale, int cols_per_scale, class... Tensors>
struct ScaleTensors {
  Position at;
  Tuple<Tensors...> tensors;
};

}  // namespace detail

/// For accumulate(): the block scales of the tile at a Position. `left` is [..., rows / rows_per_scale, k / 128], and
/// each of `rights`, one for each right operand, is [..., k / 128, cols / cols_per_scale].
template <int rows_per_scale, int cols_per_scale, class Left, class... Rights>
TILE_INLINE auto scale_tensors(Position at, const Left& left, const Rights&... rights) {
  static_assert((rows_per_scale == 1 || rows_per_scale == 128) && (cols_per_scale == 1 || cols_per_scale == 128),
                "a scale serves 1 or 128 rows or columns");
  static_assert(sizeof...(Rights) > 0, "give the scales of each right operand");
  using Scales = Tensor<const typename Left::Element, Left::rank>;
  const auto check = [](const Scales& scales) {
    for (int d = Left::rank - 2; d < Left::rank; ++d) {
      detail::expect(scales.extents[d] <= 1 || scales.strides[d] * 4 == static_cast<int>(scales.strides[d] * 4),
                     "the last two strides of scales must be under 2 GiB");
    }
    return scales;
  };
  return detail::ScaleTensors<rows_per_scale, cols_per_scale, Scales, decltype(check(rights))...>{
      at, {{check(left)}, {check(rights)}...}};
}

/// Like accumulate() with a function for the scales, but faster.
template <class Acc, class ARing, class Where, int rows_per_scale, int cols_per_scale, class... Tensors>
TILE_INLINE auto accumulate(Acc& acc, ARing& ring, const Steps& steps, Where where,
                            detail::ScaleTensors<rows_per_scale, cols_per_scale, Tensors...> scales) {
  using namespace detail;
  using Block = typename Acc::Block;
  static_assert(
      Acc::rows == Block::shape.rows && Acc::cols == Block::shape.cols * (sizeof...(Tensors) - 1) &&
          Block::layout.across == 1,
      "scale_tensors() needs a sum of the kernel's tile for each right operand, with no warpgroups side by side");
  [&]<int... I>(index_sequence<I...>) {
    accumulate_scaled(acc, ring, steps, where,
                      block_scales<rows_per_scale, cols_per_scale, Block>(scales.at, steps, get<I>(scales.tensors)...));
  }
  (make_index_sequence<sizeof...(Tensors)>{});
}

}  // namespace tile
