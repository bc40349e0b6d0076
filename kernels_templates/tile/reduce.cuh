// Reductions and scans along the rows or columns of a tile: within a thread, then across lanes, then across warps.
#pragma once

#include "tile/math.cuh"

namespace tile {
namespace detail {

/// A tile seen as lines that run along its rows (`in_rows`) or down its columns.
template <class ATile, bool in_rows>
struct Lines {
  using Plan = typename ATile::Block::Plan;
  using T = typename ATile::Element;
  using Along = conditional_t<in_rows, typename ATile::ColSide, typename ATile::RowSide>;
  using Across = conditional_t<in_rows, typename ATile::RowSide, typename ATile::ColSide>;
  using Axis = typename Along::Axis;
  static constexpr int length = in_rows ? ATile::cols : ATile::rows;

  template <class Any>
  TILE_INLINE static auto& at(Any& tile, int line, int i) {
    return tile.registers.at[in_rows ? line : i][in_rows ? i : line];
  }

  /// Each warp's last lane offers value(n) for every n < count; all threads then take(n, warp, value) in order.
  template <int count, class Value, class Take>
  TILE_INLINE static void across_warps(Value value, Take take) {
    if constexpr (Axis::warps == 1) {
      TILE_UNROLL
      for (int n = 0; n < count; ++n) take(n, 0, value(n));
    } else {
      using Other = typename Across::Axis;
      constexpr int slots = Axis::warps * Other::warps * Other::lanes;
      constexpr int per_round = Plan::exchange_bytes / (slots * sizeof(T));
      T* const mine = static_cast<T*>(Plan::exchange()) + (Other::warp() * Other::lanes + Other::lane());
      constexpr int warp_stride = slots / Axis::warps;
      TILE_UNROLL
      for (int first = 0; first < count; first += per_round) {
        TILE_UNROLL
        for (int n = first; n < min(first + per_round, count); ++n) {
          if (Axis::lane() == Axis::lanes - 1) mine[(n - first) * slots + Axis::warp() * warp_stride] = value(n);
        }
        Plan::sync();
        TILE_UNROLL
        for (int n = first; n < min(first + per_round, count); ++n) {
          TILE_UNROLL
          for (int warp = 0; warp < Axis::warps; ++warp) take(n, warp, mine[(n - first) * slots + warp * warp_stride]);
        }
        Plan::sync();
      }
    }
  }

  /// The value that lane `lane` of this line holds.
  TILE_INLINE static T from_lane(T value, [[maybe_unused]] int lane) {
    if constexpr (Axis::lanes == 1) {
      return value;
    } else {
      return Plan::shuffle(value, thread_index() % 32 + (lane - Axis::lane()) * Axis::lane_stride);
    }
  }

  /// The value of the lane of this line whose number differs in one bit.
  TILE_INLINE static T from_partner(T value, [[maybe_unused]] int bit) {
    if constexpr (Axis::lanes == 1) {
      return value;
    } else {
      return Plan::template shuffle<true>(value, bit * Axis::lane_stride);
    }
  }
};

template <class T, class F>
constexpr bool check_combiner() {
  static_assert(sizeof(T) <= 16, "reductions and scans take elements of at most 16 bytes");
  static_assert(
      requires(F f, T x) { x = f(x, x); },
      "the function must combine two elements into one of the same type; cast<float>() a 16-bit tile first");
  return true;
}

/// The first half of a reduction. Each thread's copy of the result covers only that thread's elements.
template <bool in_rows, class Block, class T, int Rows, int Cols, class F>
TILE_INLINE auto reduce_in_thread([[maybe_unused]] const Tile<Block, T, Rows, Cols>& tile, [[maybe_unused]] T identity,
                                  [[maybe_unused]] F f) {
  using L = Lines<Tile<Block, T, Rows, Cols>, in_rows>;
  Tile<Block, T, in_rows ? Rows : 1, in_rows ? 1 : Cols> result{};  // NOLINT(bugprone-branch-clone): an extent may be 1
  if constexpr (Block::computes) {
    TILE_UNROLL
    for (int line = 0; line < L::Across::count; ++line) {
      T total = L::Along::exists(0) ? L::at(tile, line, 0) : identity;
      TILE_UNROLL
      for (int i = 1; i < L::Along::count; ++i) {
        if (L::Along::exists(i)) total = f(total, L::at(tile, line, i));
      }
      L::at(result, line, 0) = total;
    }
  }
  return result;
}

/// The second half, which combines the threads' copies by butterfly shuffles, and then through shared memory.
template <bool in_rows, class Totals, class F>
TILE_INLINE Totals reduce_across_threads(Totals result, [[maybe_unused]] F f) {
  using L = Lines<Totals, in_rows>;
  using T = typename Totals::Element;
  if constexpr (Totals::Block::computes) {
    TILE_UNROLL
    for (int line = 0; line < L::Across::count; ++line) {
      T& total = L::at(result, line, 0);
      TILE_UNROLL
      for (int bit = 1; bit < L::Axis::lanes; bit *= 2) total = f(total, L::from_partner(total, bit));
    }
    L::template across_warps<L::Across::count>([&](int line) { return L::at(result, line, 0); },
                                               [&](int line, int warp, T value) {
                                                 T& total = L::at(result, line, 0);
                                                 total = warp == 0 ? value : T(f(total, value));
                                               });
  }
  return result;
}

template <bool in_rows, class Block, class T, int Rows, int Cols, class F>
TILE_INLINE auto reduce(const Tile<Block, T, Rows, Cols>& tile, [[maybe_unused]] T identity, [[maybe_unused]] F f) {
  static_assert(check_combiner<T, F>());
  if constexpr (Lines<Tile<Block, T, Rows, Cols>, in_rows>::length == 1) {
    return tile;
  } else {
    return reduce_across_threads<in_rows>(reduce_in_thread<in_rows>(tile, identity, f), f);
  }
}

/// Scans one warp's share of one repeat of a line, and gives its total.
template <class L, class ATile, class F>
TILE_INLINE auto scan_in_warp(ATile& tile, int line, int first, F f) {
  using Axis = typename L::Axis;
  typename L::T carry{};
  TILE_UNROLL
  for (int outer = 0; outer < Axis::outer; ++outer) {
    const int begin = first + outer * Axis::inner;
    TILE_UNROLL
    for (int i = begin + 1; i < begin + Axis::inner; ++i) {
      L::at(tile, line, i) = f(L::at(tile, line, i - 1), L::at(tile, line, i));
    }
    auto total = L::at(tile, line, begin + Axis::inner - 1);
    TILE_UNROLL
    for (int distance = 1; distance < Axis::lanes; distance *= 2) {
      const auto earlier = L::from_lane(total, max(Axis::lane() - distance, 0));
      if (Axis::lane() >= distance) total = f(earlier, total);
    }
    const auto before = L::from_lane(total, max(Axis::lane() - 1, 0));
    TILE_UNROLL
    for (int i = begin; i < begin + Axis::inner; ++i) {
      if (Axis::lane() > 0) L::at(tile, line, i) = f(before, L::at(tile, line, i));
      if (outer > 0) L::at(tile, line, i) = f(carry, L::at(tile, line, i));
    }
    carry = L::from_lane(L::at(tile, line, begin + Axis::inner - 1), Axis::lanes - 1);
  }
  return carry;
}

template <bool in_rows, class Block, class T, int Rows, int Cols, class F>
TILE_INLINE auto scan(Tile<Block, T, Rows, Cols> tile, [[maybe_unused]] F f) {
  static_assert(check_combiner<T, F>());
  using L = Lines<Tile<Block, T, Rows, Cols>, in_rows>;
  if constexpr (Block::computes && L::length > 1) {
    using Axis = typename L::Axis;
    constexpr int repeats = L::Along::count / Axis::per_repeat;
    T totals[L::Across::count * repeats];
    TILE_UNROLL
    for (int n = 0; n < L::Across::count * repeats; ++n) {
      totals[n] = scan_in_warp<L>(tile, n / repeats, n % repeats * Axis::per_repeat, f);
    }
    T running{};
    T before{};
    const auto take = [&](int n, int warp, T total) {
      const bool opens_line = n % repeats == 0;
      if (warp == Axis::warp()) before = running;
      running = opens_line && warp == 0 ? total : T(f(running, total));
      if (warp + 1 < Axis::warps || (opens_line && Axis::warp() == 0)) return;
      TILE_UNROLL
      for (int i = 0; i < Axis::per_repeat; ++i) {
        T& element = L::at(tile, n / repeats, n % repeats * Axis::per_repeat + i);
        element = f(before, element);
      }
    };
    L::template across_warps<L::Across::count * repeats>([&](int n) { return totals[n]; }, take);
  }
  return tile;
}

struct Plus {
  template <class T>
  TILE_INLINE T operator()(T a, T b) const {
    return a + b;
  }
};

/// The type in which elements of T are summed and compared.
template <class T>
using Promoted = decltype(+widen(declval<T>()));

template <class T>
TILE_INLINE T highest() {
  if constexpr (is_integer<T>) {
    return static_cast<T>(~u64{0} >> (64 - 8 * sizeof(T) + (T(-1) < T(1) ? 1 : 0)));
  } else {
    return infinity;
  }
}

template <class T>
TILE_INLINE T lowest() {
  if constexpr (is_integer<T>) {
    return ~highest<T>();
  } else {
    return -infinity;
  }
}

}  // namespace detail

/// Combines each row into one value, giving a column. f is associative and commutative, and f(identity, x) is x.
template <class ATile, class F>
TILE_INLINE auto row_reduce(const ATile& tile, typename ATile::Element identity, F f) {
  return detail::reduce<true>(tile, identity, f);
}

/// Combines each column into one value, giving a row.
template <class ATile, class F>
TILE_INLINE auto col_reduce(const ATile& tile, typename ATile::Element identity, F f) {
  return detail::reduce<false>(tile, identity, f);
}

/// In a streaming kernel that splits: combines the columns of the blocks that share this tile, in their order, and
/// gives each the result. All of them call it equally often.
template <class Column, class F>
TILE_INLINE auto across_parts(Column column, [[maybe_unused]] F f) {
  static_assert(Column::Block::streaming && Column::cols == 1 && Column::rows <= Column::Block::shape.rows,
                "across_parts() takes a column, such as a row_sum(), in a streaming kernel");
  static_assert(sizeof(typename Column::Element) <= 32, "across_parts() takes elements of at most 32 bytes");
  if constexpr (Column::Block::Plan::splits) Column::Block::Plan::reduce_across_cluster(column, f);
  return column;
}

/// The inclusive scan of each row, from the left. f is associative and need not commute.
template <class ATile, class F = detail::Plus>
TILE_INLINE auto row_scan(const ATile& tile, F f = {}) {
  return detail::scan<true>(tile, f);
}

/// The inclusive scan of each column, from the top.
template <class ATile, class F = detail::Plus>
TILE_INLINE auto col_scan(const ATile& tile, F f = {}) {
  return detail::scan<false>(tile, f);
}

#define TILE_REDUCTION(name, in_rows, identity, Function)                     \
  template <class ATile, class T = detail::Promoted<typename ATile::Element>> \
  TILE_INLINE auto name(const ATile& tile) {                                  \
    return detail::reduce<in_rows>(cast<T>(tile), identity, Function());      \
  }

TILE_REDUCTION(row_sum, true, T{}, detail::Plus)
TILE_REDUCTION(col_sum, false, T{}, detail::Plus)
TILE_REDUCTION(row_max, true, detail::lowest<T>(), detail::Max)
TILE_REDUCTION(col_max, false, detail::lowest<T>(), detail::Max)
TILE_REDUCTION(row_min, true, detail::highest<T>(), detail::Min)
TILE_REDUCTION(col_min, false, detail::highest<T>(), detail::Min)

#undef TILE_REDUCTION

}  // namespace tile
