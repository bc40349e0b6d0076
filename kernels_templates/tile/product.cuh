// Loads into shared memory, and products. The rules are here; the lowerings do the work.
#pragma once

#include "tile/atomics.cuh"
#include "tile/ring.cuh"
#include "tile/schedule.cuh"

#if TILE_ON_GPU
#include "tile/gpu/fragments.cuh"
#endif

namespace tile {
namespace detail {

template <class... TileRefs>
TILE_INLINE Loads<TileRefs...> as_loads(const Loads<TileRefs...>& loads) {
  return loads;
}
template <class TileRef>
TILE_INLINE Loads<TileRef> as_loads(const TileRef& ref) {
  return {ref};
}

template <int stages, class... Inputs, class... TileRefs>
constexpr bool check_loads(const FixedRing<stages, Inputs...>* /*ring*/, const Loads<TileRefs...>* /*loads*/) {
  static_assert(sizeof...(Inputs) == sizeof...(TileRefs), "give one tile for each Input of the Ring");
  if constexpr (sizeof...(Inputs) == sizeof...(TileRefs)) {
    static_assert((is_same_v<typename Inputs::Format, typename TileRefs::Format> && ...),
                  "each tile must come from an Input of the type that the Ring lists in that position");
  }
  return true;
}

template <int needed, int available, class Asker>
constexpr bool check_shared_memory() {
  static_assert(needed <= available,
                "this kernel's Rings and Scratch need more shared memory than the target has; use smaller tiles");
  return true;
}

/// Each use of shared memory checks this, so that the error has the user's line.
template <class Block>
constexpr bool check_shared_memory() {
#if TILE_ON_GPU
  static_assert(check_shared_memory<Block::Plan::shared_bytes, TILE_SHARED_BYTES, Block>());
#endif
  return true;
}

template <class Block>
constexpr bool check_ring_use() {
  static_assert(Block::Signature::overlap != Overlap::ping_pong,
                "a ping-pong loads only by one accumulate() or for_each() for each tile");
  static_assert(check_shared_memory<Block>());
  return true;
}

/// `where` as a function from a step's number to its Loads.
template <class ARing, class Where>
TILE_INLINE auto loads_by_number(const Steps& steps, const Where& where) {
  using Result = decltype(as_loads(where(Index{})));
  static_assert(check_loads(static_cast<ARing*>(nullptr), static_cast<Result*>(nullptr)));
  return [&](int number) { return as_loads(where(steps[number])); };
}

template <class Acc, class Left, class Right>
constexpr bool check_product() {
  static_assert(is_shared_tile<Right>,
                "the right operand of a product is in shared memory: load it through a Ring, or share() it");
  using T = typename Right::Element;
  static_assert(is_fp8<T> ? is_fp8<typename Left::Element>
                          : is_same_v<typename Left::Element, T> && !is_same_v<T, e8m0> &&
                                (is_same_v<Widened<T>, float> || is_same_v<T, f64> || is_same_v<T, i8>),
                "the operands of a product have the same type: bf16, f16, tf32, f32, f64 or i8, or are each e4m3 or "
                "e5m2; cast<T>() a computed one");
  static_assert(is_tile<Acc> && is_same_v<typename Acc::Element, SumOf<T>>,
                "a product is summed into a tile of float, or of i32 for i8 operands and f64 for f64 ones");
  static_assert(is_half<T> || !is_tile<Left>, "a left operand that is not of 16 bits is in shared memory: share() it");
  if constexpr (is_shared_tile<Left> && is_shared_tile<Right>) {
    static_assert(sizeof(T) > 1 || (Left::order == row_major && Right::order == column_major),
                  "8-bit operands are contiguous in k: a row_major left one and a column_major right one");
    static_assert(!is_same_v<T, tf32> || Right::order == column_major,
                  "a right operand of tf32 is contiguous in k, which is column_major");
  }
  static_assert(Left::cols == Right::rows, "the left operand's columns must match the right operand's rows");
  static_assert(Acc::rows == Left::rows && Acc::cols == Right::cols,
                "the sum must have the left operand's rows and the right operand's columns");
  static_assert(Acc::rows % 64 == 0, "a product has a multiple of 64 rows");
  static_assert((Right::rows | Right::cols) % 16 == 0, "the sides of a product's operands are multiples of 16");
  constexpr ThreadLayout layout = Acc::Block::layout;
  static_assert(layout.run == 2, "the sum has the layout of interleave() or deinterleave(); use convert_layout()");
  static_assert(
      layout.across == 1 || Acc::cols % (8 * layout.across * layout.groups) == 0,
      "the warpgroups that stand side by side cannot divide this sum; make it with with_shape<rows, cols>(block)");
  static_assert(
      !TILE_HAS_WGMMA || is_same_v<SumOf<T>, T> ||
          Acc::cols / layout.across <= (Acc::Block::Signature::warpgroups == 3 ? 192 : 256),
      "a warpgroup has at most 256 columns of a product, or 192 if there are three; 64 x 512 needs 'warps = 8'");
  if constexpr (is_tile<Left>) {
    static_assert(layout.across == 1 && Left::Block::layout.across == 1,
                  "where warpgroups stand side by side, the left operand is in shared memory: share() it");
    static_assert(Left::Block::layout.run == 2,
                  "the left operand has the layout of interleave() or deinterleave(); use convert_layout()");
  }
  static_assert(!is_tile<Left> || Acc::Block::Signature::whole_rows,
                "a left operand in registers needs 'static constexpr bool whole_rows = true;' in this kernel");
  return true;
}

/// Tiles of one type that follow one another in a stage, as one wide tile.
template <class Block, class First, class... More>
constexpr auto side_by_side(const First* /*first*/, const More*... /*more*/) {
  using One = typename First::template Shared<Block>;
  using Wide = SharedTile<Block, typename One::Element, One::rows, One::cols*(1 + sizeof...(More)), One::order>;
  if constexpr (sizeof...(More) > 0) {
    static_assert((is_same_v<One, typename More::template Shared<Block>> && ...),
                  "the right operands have the same type");
    constexpr int line_bytes = One::SharedLayout::line_bytes;
    static_assert(One::SharedLayout::bytes % 1024 == 0 &&
                      (One::order == row_major ? line_bytes % 128 == 0 : 128 % line_bytes == 0),
                  "for several right operands, a row_major one has rows of a multiple of 128 bytes, and a column_major "
                  "one has columns of 32, 64 or 128 bytes");
  }
  return Wide{};
}

template <class Block, class First, class... Rest>
auto right_operand(const Loads<First, Rest...>&) -> decltype(side_by_side<Block>(static_cast<Rest*>(nullptr)...));

template <class Shared, class ATile, class T = typename ATile::Element>
TILE_INLINE void store_shared(const Shared& shared, const ATile& values) {
#if TILE_ON_GPU && __CUDA_ARCH__ >= 900
  if constexpr (sizeof(T) == 2 && is_fragments<ATile>) return store_fragments(shared, values);
#endif
  constexpr int run = min<int>(ATile::ColSide::run, 16 / sizeof(T));
  const int first_row = opaque(ATile::RowSide::first());
  each_register<ATile, run>([&](int i, int j) {
    if (!ATile::RowSide::exists(i) || !ATile::ColSide::exists(j)) return;
    Vector<T, run> elements;
    static_for<0, run>([&](int v) { elements.at[v] = values.registers.at[i][j + v]; });
    const auto address = shared.address_of(first_row + ATile::RowSide::Axis::offset(i), ATile::ColSide::coordinate(j));
    shared_as<Vector<T, run>>(address) = elements;
  });
}

template <class ATile, class Shared, class T = typename ATile::Element>
TILE_INLINE ATile load_shared_runs(const Shared& shared) {
  constexpr int run = min<int>(ATile::ColSide::run, 16 / sizeof(T));
  const int first_row = opaque(ATile::RowSide::first());
  const int first_col = opaque(ATile::ColSide::first());
  ATile tile;
  each_register<ATile, run>([&](int i, int j) {
    const u32 own = first_row + ATile::RowSide::Axis::offset(i);
    const u32 row = ATile::RowSide::padded ? own % ATile::rows : own;
    const auto elements =
        shared_as<Vector<T, run>>(shared.address_of(row, first_col + ATile::ColSide::Axis::offset(j)));
    static_for<0, run>([&](int v) { tile.registers.at[i][j + v] = elements.at[v]; });
  });
  return tile;
}

template <class Format, class ATile>
constexpr bool check_output() {
  static_assert(Format::writable, "an Input cannot be written");
  static_assert(Format::rows % 64 == 0, "an Output's tile has a multiple of 64 rows");
  static_assert(is_tile<ATile> && ATile::rows == Format::rows && ATile::cols == Format::cols,
                "an Output takes a tile in registers with the shape that it declares");
  return true;
}

}  // namespace detail

/// acc += left * right. The left operand may be in registers or in shared memory.
template <class Acc, class Left, class Right>
TILE_INLINE auto mma(Acc& acc, const Left& left, const Right& right) {
  static_assert(detail::check_product<Acc, Left, Right>());
  if constexpr (Acc::Block::computes) lowering::multiply<true>(acc, left, right);
}

/// left * right, as a tile of the SumOf their type, in the layout that `block` gives its tiles.
template <class Block, class Left, class Right>
TILE_INLINE auto dot(Block /*block*/, const Left& left, const Right& right) {
  detail::TileIn<Block, SumOf<typename Right::Element>, Left::rows, Right::cols> acc{};
  static_assert(detail::check_product<decltype(acc), Left, Right>());
  if constexpr (Block::computes) lowering::multiply<false>(acc, left, right);
  return acc;
}

/// The same in the layout of a left operand in registers, or else in the one that suits the product's shape.
template <class Left, class Right>
TILE_INLINE auto dot(const Left& left, const Right& right) {
  if constexpr (detail::is_tile<Left>) {
    return dot(typename Left::Block{}, left, right);
  } else {
    return dot(with_shape<Left::rows, Right::cols>(typename Left::Block{}), left, right);
  }
}

/// Split-K within a cluster: adds the accumulators of the blocks that share this tile, in a fixed order, in the memory
/// of `ring`. The total is spread over those blocks, so it may only go through elementwise work to an Output.
template <class Acc, class ARing>
TILE_INLINE auto combine([[maybe_unused]] Acc& acc, [[maybe_unused]] ARing& ring) {
  static_assert(Acc::rows % Acc::Block::shape.rows == 0,
                "combine() takes a tile with a multiple of the rows of the kernel's tile");
  detail::expect(ring.held == 0, "combine() needs a Ring whose tiles are not in use");
#if TILE_HAS_TMA
  if constexpr (Acc::Block::Plan::splits) lowering::reduce_across_cluster(acc, ring);
#endif
}

/// Whether, after combine(), this block has the total of each row.
template <class Block>
TILE_INLINE auto owned_rows(Block block) {
#if TILE_HAS_TMA
  if constexpr (Block::computes && !Block::streaming)
    return full<0, 1>(block, Block::Plan::owner(Block::Plan::warp()) == Block::Plan::part());
  else
#endif
    return full<0, 1>(block, true);
}

/// For each step, loads the tiles `where(step)` and calls work(step, tiles...). The tiles last until work returns.
/// Loads run ahead, so `where` depends only on its step and on values that the loop does not change.
template <class Block, class ARing, class Where, class Work>
TILE_INLINE auto for_each(Block /*block*/, ARing& ring, const Steps& steps, Where where, Work work) {
  static_assert(detail::check_shared_memory<Block>());
  lowering::for_each<Block>(ring, steps.count, detail::loads_by_number<ARing>(steps, where),
                            [&](int number, const auto&... tiles) { work(steps[number], tiles...); });
}

/// A loaded tile that keeps its stage of the ring until it leaves scope.
template <class Shared, class ARing>
class LoadedTile : public Shared {
 public:
  TILE_INLINE LoadedTile(ARing& ring, int stage) : Shared{ring.address(stage)}, ring_(ring), stage_(stage) {}
  LoadedTile(const LoadedTile&) = delete;
  LoadedTile& operator=(const LoadedTile&) = delete;
  TILE_INLINE ~LoadedTile() {
    if (owns_) lowering::release<typename Shared::Block>(ring_, stage_);
  }

  /// Gives a function that must be called once to free the stage, which the destructor then leaves alone.
  TILE_INLINE auto defer_release() && {
    owns_ = false;
    return [this] { lowering::release<typename Shared::Block>(ring_, stage_); };
  }

 private:
  ARing& ring_;
  int stage_;
  bool owns_ = true;
};

/// Loads one tile into the next stage of a ring. Holding more tiles than the ring has stages is a deadlock.
template <class Block, int Stages, class... Inputs, class TileRef>
TILE_INLINE auto load(Block /*block*/, FixedRing<Stages, Inputs...>& ring, const TileRef& ref) {
  using ARing = FixedRing<Stages, Inputs...>;
  static_assert(detail::check_ring_use<Block>());
  static_assert(detail::check_loads(static_cast<ARing*>(nullptr), static_cast<Loads<TileRef>*>(nullptr)));
  return LoadedTile<typename TileRef::template Shared<Block>, ARing>(
      ring, lowering::acquire<Block>(ring, Loads<TileRef>{ref}));
}

/// Brings a shared tile into registers, in the layout that `block` gives its tiles.
template <class Block, class Own, class T, int Rows, int Cols, Order order, int pitch>
TILE_INLINE auto load(Block block, const SharedTile<Own, T, Rows, Cols, order, pitch>& shared) {
#if TILE_ON_GPU
  using Result = detail::TileIn<Block, T, Rows, Cols>;
  if constexpr (Block::computes && sizeof(T) == 2 && detail::is_whole_fragments<Result>) {
    return detail::load_fragments<Result>(shared);
  } else if constexpr (Block::computes && order == row_major && detail::is_word_fragments<Result>) {
    return detail::load_word_fragments<Result>(shared);
  } else if constexpr (Block::computes && order == row_major && !Result::ColSide::padded && Cols > 1) {
    return detail::load_shared_runs<Result>(shared);
  } else
#endif
    return map([&](T zero, int row, int col) { return row < Rows && col < Cols ? shared.element(row, col) : zero; },
               zeros<T, Rows, Cols>(block));
}

template <class Block, class T, int Rows, int Cols, Order order, int pitch>
TILE_INLINE auto load(const SharedTile<Block, T, Rows, Cols, order, pitch>& shared) {
  return load(Block{}, shared);
}

/// Writes a computed tile to shared memory, where it can be either operand of a product, or be transposed.
/// The result lasts until the next share() into the same Scratch.
template <class T, int Rows, int Cols, class ATile>
TILE_INLINE auto share(const Scratch<T, Rows, Cols>& scratch, const ATile& tile) {
  static_assert(detail::is_tile<ATile> && ATile::rows == Rows && ATile::cols == Cols,
                "share() takes a tile in registers with the shape of the Scratch");
  using Block = typename ATile::Block;
  static_assert(detail::check_shared_memory<Block>());
  const SharedTile<Block, T, Rows, Cols, row_major> shared{scratch.address};
  if constexpr (Block::computes) {
    const auto values = cast<T>(tile);
    Block::Plan::sync();
    detail::store_shared(shared, values);
    Block::Plan::publish_shared();
  }
  return shared;
}

/// Writes a tile of an Output, converted to its type.
template <class Format, bool clipped, class ATile>
TILE_INLINE auto store(const detail::TileRef<Format, clipped>& ref, const ATile& tile) {
  static_assert(detail::check_output<Format, ATile>());
  if constexpr (ATile::Block::computes) lowering::store_output<false>(ref, tile);
}

/// Adds a tile to an Output, each element atomically. On Hopper, TMA does it.
template <class Format, bool clipped, class ATile>
TILE_INLINE auto atomic_add(const detail::TileRef<Format, clipped>& ref, const ATile& tile) {
  static_assert(detail::check_output<Format, ATile>());
  static_assert(detail::check_atomic<detail::Atomic::add, typename Format::Element>());
  static_assert(!ATile::Block::Signature::splits,
                "a kernel that splits writes only each block's rows of an Output, after combine(); to add a block's "
                "own part instead, use atomic_add(tensor_of(output).at(...), tile)");
  if constexpr (ATile::Block::computes) lowering::store_output<true>(ref, tile);
}

}  // namespace tile
