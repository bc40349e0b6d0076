// Vectorized loads and stores. A run is the neighbouring elements of a row that one thread moves as one vector.
#pragma once

#include "tile/register_tile.cuh"
#include "tile/tensor.cuh"

namespace tile::detail {

template <class T, int count>
struct alignas(min<int>(sizeof(T) * count, 16)) Vector {
  T at[count];
};

/// Whether runs of `run` elements of this window are aligned, and lie wholly inside or wholly outside the tensor.
template <int run, class T>
TILE_INLINE bool is_vectorizable(const Window<T>& window) {
  constexpr u32 alignment = alignof(Vector<remove_cvref_t<T>, run>);
  const u64 addresses = reinterpret_cast<u64>(window.data) + static_cast<u64>(window.corner) * sizeof(T);
  return window.col_stride == 1 && (addresses | static_cast<u64>(window.row_stride) * sizeof(T)) % alignment == 0 &&
         (window.cols.begin | window.cols.end) % run == 0;
}

/// Cuts a window to a tile's width, so that a far edge does not count against is_vectorizable.
template <int cols, class T>
TILE_INLINE Window<T> cut_to(Window<T> window) {
  window.cols.end = min(window.cols.end, cols);
  return window;
}

/// A function from i to the Row of this thread's i-th row of a tile.
template <class ATile, class T>
TILE_INLINE auto rows_in(const Window<T>& window) {
  return [&](int i) {
    const int row = ATile::RowSide::coordinate(i);
    return Row{row * window.row_stride, ATile::RowSide::exists(i) && window.rows.holds(row)};
  };
}

/// How many elements an address lies past a multiple of 16 bytes.
template <class T>
TILE_INLINE int misalignment_of(const T* data, Index offset) {
  return static_cast<int>((reinterpret_cast<u64>(data) / sizeof(T) + static_cast<u64>(offset)) % (16 / sizeof(T)));
}

template <class T>
TILE_INLINE T* global_at(u64 address) {
#if TILE_ON_GPU
  return static_cast<T*>(__cvta_global_to_generic(address));
#else
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
#endif
}

/// The word that starts so many bits, at most 32, into these two.
TILE_INLINE u32 funnel_shift(u32 low, u32 high, u32 bits) {
#if TILE_ON_GPU
  return __funnelshift_rc(low, high, bits);
#else
  return static_cast<u32>((u64{high} << 32 | low) >> bits);
#endif
}

#if TILE_ON_GPU
/// Word i of lane j becomes word j of lane i, among each four neighbouring lanes.
TILE_INLINE void transpose_in_quad(Vector<u32, 4>& words) {
  const int quarter = threadIdx.x % 4;
  TILE_UNROLL
  for (int pass = 0; pass < 4; ++pass) {
    const int bit = pass / 2 + 1;
    u32& low = words.at[bit == 1 ? 2 * pass : pass - 2];
    u32& high = (&low)[bit];
    const u32 theirs = __shfl_xor_sync(~0U, quarter & bit ? low : high, bit);
    low = quarter & bit ? theirs : low;
    high = quarter & bit ? high : theirs;
  }
}
#endif

/// The words that start so many bytes, fewer than 16, into these.
template <int count>
TILE_INLINE Vector<u32, count - 4> shifted(Vector<u32, count> words, int bytes) {
  TILE_UNROLL
  for (int step = 2; step > 0; --step) {
    TILE_UNROLL
    for (int i = 0; i + step < count; ++i) words.at[i] = (bytes & 4 * step) != 0 ? words.at[i + step] : words.at[i];
  }
  Vector<u32, count - 4> result;
  TILE_UNROLL
  for (int i = 0; i < count - 4; ++i) result.at[i] = funnel_shift(words.at[i], words.at[i + 1], 8 * bytes & 31);
  return result;
}

/// Narrow elements stay packed in words until every load has started. Unpacking one would wait for the memory.
template <class T, int run>
using RawRun = conditional_t<(sizeof(T) < 4 && sizeof(T) * run >= 4), Vector<u32, max<int>(sizeof(T) * run / 4, 1)>,
                             Vector<T, run>>;

/// Element v of a run. Shifts, unlike a cast of the whole, fold with those that widen a bf16.
template <class T, int run>
TILE_INLINE T unpacked(const RawRun<T, run>& raw, int v) {
  if constexpr (sizeof(T) == 2 && run > 1) {
    return bit_cast<T>(static_cast<u16>(raw.at[v / 2] >> v % 2 * 16));
  } else {
    return bit_cast<Vector<T, run>>(raw).at[v];
  }
}

/// The run whose element v is `elements[v]`. Likewise, this folds with the conversion that made a pair of them.
template <int run, class T>
TILE_INLINE RawRun<T, run> packed(const T* elements) {
  RawRun<T, run> raw;
  if constexpr (sizeof(T) == 2 && run > 1) {
    static_for<0, run / 2>(
        [&](int w) { raw.at[w] = bit_cast<u16>(elements[2 * w]) | u32{bit_cast<u16>(elements[2 * w + 1])} << 16; });
  } else {
    Vector<T, run> plain;
    static_for<0, run>([&](int v) { plain.at[v] = elements[v]; });
    raw = bit_cast<RawRun<T, run>>(plain);
  }
  return raw;
}

/// This thread's share of one row of a tile, in a kernel that states its Alignment. Runs are counted from the thread's
/// first element, so that each costs a comparison with a constant and no address of its own.
template <class ATile, class T>
struct RowRuns {
  using Cols = typename ATile::ColSide;
  using Run = Vector<remove_cvref_t<T>, Cols::run>;
  using Raw = RawRun<remove_cvref_t<T>, Cols::run>;
  static constexpr bool is_aligned = ATile::Block::Signature::alignment == Alignment::always;
  static constexpr int run = Cols::run;
  /// An aligned row may end after any 16 bytes of a longer run.
  static constexpr int piece = min<int>(run, 16 / sizeof(T));
  static constexpr bool has_pieces = is_aligned && piece < run;
  using Piece = RawRun<remove_cvref_t<T>, piece>;

  u64 address;  ///< It may lie outside the tensor.
  Index stride;
  Bounds cols;
  int skew;

  TILE_INLINE RowRuns(const Window<T>& window, Row row)
      : stride(is_aligned ? 1 : window.col_stride),
        cols{window.cols.begin - Cols::first(), row.exists ? min(window.cols.end, ATile::cols) - Cols::first() : -1} {
    address = reinterpret_cast<u64>(window.data) +
              static_cast<u64>(window.corner + row.offset + Cols::first() * stride) * sizeof(T);
    // NVRTC 13.0 never finishes optimising a guarded load from an address that it knows to be the same in all threads.
    if constexpr (ATile::rows == 1 && Cols::Axis::warps * Cols::Axis::lanes == 1) address = opaque(address);
    skew = is_aligned ? 0 : static_cast<int>(address % alignof(Run) / sizeof(T));
    constexpr int widest = min<int>(min(ATile::Block::layout.run, ATile::cols & -ATile::cols), 16 / sizeof(T));
    expect(!is_aligned || !row.exists || window.cols.begin >= window.cols.end ||
               is_vectorizable<widest>(cut_to<ATile::cols>(window)),
           "the kernel says Alignment::always, but a tile's rows are not dense and aligned");
  }

  TILE_INLINE T* at(Index elements) const { return global_at<T>(address + elements * sizeof(T)); }

  /// Whether the aligned vectors around a run lie in the window.
  TILE_INLINE bool fits(int j) const {
    const int col = Cols::Axis::offset(j);
    if constexpr (is_aligned) return cols.holds(col) && (!has_pieces || col + run <= cols.end);
    const int after = skew > 0 ? static_cast<int>(alignof(Run) / sizeof(T)) - skew : 0;
    return stride == 1 && (skew == 0 || sizeof(Run) % 16 == 0) && col >= cols.begin + skew &&
           col <= cols.end - run - after;
  }

  TILE_INLINE bool all_fit() const { return fits(0) && fits(Cols::count - run); }

  TILE_INLINE Raw load_whole(int j) const { return *reinterpret_cast<const Raw*>(at(Cols::Axis::offset(j))); }

  /// Calls f(piece of the run, its place in memory) for each piece of an aligned run that lies in the window.
  template <class F>
  TILE_INLINE Raw each_piece(int j, Raw raw, F f) const {
    auto pieces = bit_cast<Vector<Piece, run / piece>>(raw);
    static_for<0, run / piece>([&](int n) {
      const int col = Cols::Axis::offset(j) + n * piece;
      if (cols.holds(col)) f(pieces.at[n], at(col));
    });
    return bit_cast<Raw>(pieces);
  }

  TILE_INLINE Raw load_inside(int j, Raw otherwise) const {
    if constexpr (has_pieces)
      return each_piece(j, otherwise, [](Piece& to, T* from) { to = *reinterpret_cast<const Piece*>(from); });
    return fits(j) ? load_whole(j) : otherwise;
  }

  /// It has no branch, so that the loads of several runs can be under way together.
  TILE_INLINE Raw load_if_it_fits(int j, Raw otherwise) const {
    if constexpr (sizeof(Run) % 16 == 0) {
      constexpr int vectors = sizeof(Run) / 16;
      Vector<Vector<u32, 4>, vectors + 1> around{};
      TILE_UNROLL
      for (int i = 0; i <= vectors; ++i) {
        if (fits(j) && (i < vectors || skew > 0))
          around.at[i] = reinterpret_cast<const Vector<u32, 4>*>(at(Cols::Axis::offset(j) - skew))[i];
      }
      return bit_cast<Raw>(shifted(bit_cast<Vector<u32, 4 * vectors + 4>>(around), skew * sizeof(T)));
    } else {
      return fits(j) ? load_whole(j) : otherwise;
    }
  }

  /// Likewise, for a run of 16 bytes that starts more than 4 * `word` bytes into a vector, and at most 4 more than
  /// that.
  template <int word>
  TILE_INLINE Raw load_skewed(int j) const {
    constexpr int head = bit_ceil(4 - word);
    struct {
      Vector<u32, head> before;
      Vector<u32, bit_ceil(word + 1)> after;
    } around{};
    const auto* const middle = reinterpret_cast<const u32*>(at(Cols::Axis::offset(j) - skew)) + 4;
    if (fits(j)) {
      around.before = *reinterpret_cast<const decltype(around.before)*>(middle - head);
      around.after = *reinterpret_cast<const decltype(around.after)*>(middle);
    }
    const auto word_at = [&](int i) { return i < 4 ? around.before.at[i - 4 + head] : around.after.at[i - 4]; };
    const u32 bits = sizeof(T) >= 4 ? 32 : 8 * (skew * sizeof(T) - 4 * word);
    Vector<u32, 4> result;
    static_for<0, 4>([&](int i) { result.at[i] = funnel_shift(word_at(word + i), word_at(word + i + 1), bits); });
    return bit_cast<Raw>(result);
  }

  /// The elements of run j, counted from its first, that lie in the window.
  TILE_INLINE Bounds inside(int j) const {
    return {cols.begin - Cols::Axis::offset(j), cols.end - Cols::Axis::offset(j)};
  }
};

/// These move a run element by element. Few runs need them, and a copy for each would crowd the instruction cache.
template <int run, class T>
TILE_OUTLINE RawRun<remove_cvref_t<T>, run> load_elements(T* first, Index stride, Bounds inside,
                                                          remove_cvref_t<T> fill) {
  remove_cvref_t<T> elements[run];
  static_for<0, run>([&](int v) { elements[v] = inside.holds(v) ? first[v * stride] : fill; });
  return packed<run>(elements);
}
template <int run, class T>
TILE_OUTLINE void store_elements(T* first, Index stride, Bounds inside, RawRun<T, run> raw) {
  static_for<0, run>([&](int v) {
    if (inside.holds(v)) first[v * stride] = unpacked<T, run>(raw, v);
  });
}

template <class Result, class T, class RowOf>
TILE_INLINE Result load_runs(const Window<T>& window, remove_cvref_t<T> fill, RowOf row_of) {
  using Runs = RowRuns<Result, T>;
  typename Runs::Run filled;
  TILE_UNROLL
  for (auto& element : filled.at) element = fill;
  typename Runs::Raw raw[Result::RowSide::count][Runs::Cols::count / Runs::run];
  const auto load_all = [&](auto load_run) {
    each_register<Result, Runs::run>(
        [&](int i, int j) { raw[i][j / Runs::run] = load_run(Runs(window, row_of(i)), j); });
  };
  const auto otherwise = bit_cast<typename Runs::Raw>(filled);
  // A thread that has one row can tell at once whether any of its runs needs shifting, or lies at an edge.
  constexpr bool has_one_row = Result::RowSide::count == 1;
  const Runs first(window, row_of(0));
  const bool is_unskewed = Runs::is_aligned || (has_one_row && first.skew == 0);
  if (is_unskewed) {
    if (has_one_row && first.all_fit()) {
      load_all([&](const Runs& runs, int j) { return runs.load_whole(j); });
    } else {
      load_all([&](const Runs& runs, int j) { return runs.load_inside(j, otherwise); });
    }
  } else if constexpr (Result::rows == 1 && sizeof(typename Runs::Run) == 16) {
    // The whole block has this skew, so a branch can pick the words, and only those take registers.
    const auto load_from = [&]<int word>() {
      load_all([&](const Runs& runs, int j) { return runs.template load_skewed<word>(j); });
    };
    switch ((first.skew * sizeof(T) - 1) / 4) {
      case 0: load_from.template operator()<0>(); break;
      case 1: load_from.template operator()<1>(); break;
      case 2: load_from.template operator()<2>(); break;
      default: load_from.template operator()<3>();
    }
  } else {
    load_all([&](const Runs& runs, int j) { return runs.load_if_it_fits(j, otherwise); });
  }
  if (!Runs::is_aligned && !(has_one_row && first.all_fit())) {
    each_register<Result, Runs::run>([&](int i, int j) {
      const Runs runs(window, row_of(i));
      // To fill a run again would wait for the loads.
      if (runs.fits(j) || (is_unskewed && runs.inside(j).end <= 0)) return;
      T* const from = runs.at(Runs::Cols::Axis::offset(j) * runs.stride);
      raw[i][j / Runs::run] =
          runs.inside(j).end > 0 ? load_elements<Runs::run>(from, runs.stride, runs.inside(j), fill) : otherwise;
    });
  }
  return generate<Result>(
      [&](int i, int j) { return unpacked<remove_cvref_t<T>, Runs::run>(raw[i][j / Runs::run], j % Runs::run); });
}

template <class T, class RowOf, class ATile>
TILE_INLINE void store_stated_runs(const Window<T>& window, RowOf row_of, const ATile& tile) {
  using Runs = RowRuns<ATile, T>;
  const auto runs_of = [&](int i) {
    return Runs(window, {row_of(i).offset, row_of(i).exists && ATile::RowSide::owns(i)});
  };
  typename Runs::Raw raw[ATile::RowSide::count][Runs::Cols::count / Runs::run];
  each_register<ATile, Runs::run>(
      [&](int i, int j) { raw[i][j / Runs::run] = packed<Runs::run>(&tile.registers.at[i][j]); });
  const auto store_all = [&](bool all_are_whole) {
    each_register<ATile, Runs::run>([&](int i, int j) {
      const Runs runs = runs_of(i);
      const int col = Runs::Cols::Axis::offset(j);
      const auto& run = raw[i][j / Runs::run];
      if (Runs::has_pieces && !all_are_whole) {
        runs.each_piece(j, run, []<class Piece>(const Piece& from, T* to) { *reinterpret_cast<Piece*>(to) = from; });
      } else if (all_are_whole || (runs.skew == 0 && runs.fits(j))) {
        *reinterpret_cast<typename Runs::Raw*>(runs.at(col)) = run;
      } else if (!Runs::is_aligned && col < runs.cols.end) {
        store_elements<Runs::run>(runs.at(col * runs.stride), runs.stride, runs.inside(j), run);
      }
    });
  };
  if (ATile::RowSide::count == 1 && runs_of(0).skew == 0 && runs_of(0).all_fit()) {
    store_all(true);
  } else {
    store_all(false);
  }
}

template <class ATile>
inline constexpr bool states_alignment = ATile::Block::Signature::alignment != Alignment::usual&& ATile::cols > 1;

}  // namespace tile::detail
