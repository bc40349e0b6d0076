// Tiles that wait in registers from one iteration of a loop to another.
#pragma once

#include "tile/runs.cuh"

namespace tile {
namespace detail {

/// A tile of one row, in the words that its loads fill. Kept as a Tile, its 16-bit elements would each take a register,
/// and to unpack them would wait for the memory.
template <class ATile>
class Packed {
  using T = typename ATile::Element;
  using Cols = typename ATile::ColSide;
  static constexpr int run = Cols::run;
  static constexpr int runs = Cols::count / run;
  static_assert(ATile::rows == 1 && ATile::Block::streaming, "Packed holds a row of a streaming kernel");

 public:
  TILE_INLINE explicit Packed(const ATile& tile) {
    static_for<0, runs>([&](int r) { raw_[r] = packed<run>(&tile.registers.at[0][r * run]); });
  }

  /// The next three take a window of a dense row that exists. Its corner is a multiple of 16 bytes, and less than that
  /// before the row. This one reads the whole of a vector that an edge cuts, so the tensor must go on there.
  TILE_INLINE Packed(const Window<const T>& window, T fill) {
    const Bounds cols = window.cols;
    const u64 own = own_first(window);
    T filled[run];
    static_for<0, run>([&](int v) { filled[v] = fill; });
    static_for<0, runs>(
        [&](int r) { raw_[r] = reaches(cols, r * run) ? *at<Raw>(own, r * run) : packed<run>(filled); });
  }

  /// Fills what that read beyond the edges.
  TILE_INLINE void trim(const Window<const T>& window, T fill) {
    const Bounds cols = window.cols;
    static_for<0, runs>([&](int r) {
      if (is_whole(cols, r) || !reaches(cols, r * run)) return;
      const Bounds fresh{opaque(cols.begin), opaque(cols.end)};
      T elements[run];
      static_for<0, run>([&](int v) { elements[v] = holds(fresh, r * run + v) ? unpacked<T, run>(raw_[r], v) : fill; });
      raw_[r] = packed<run>(elements);
    });
  }

  TILE_INLINE void store(const Window<T>& window) const {
    const Bounds cols = window.cols;
    const u64 own = own_first(window);
    static_for<0, runs>([&](int r) {
      if (is_whole(cols, r)) {
        *at<Raw>(own, r * run) = raw_[r];
      } else if (reaches(cols, r * run)) {
        const Bounds fresh{opaque(cols.begin), opaque(cols.end)};
        static_for<0, run>([&](int v) {
          if (holds(fresh, r * run + v)) *at<T>(own, r * run + v) = unpacked<T, run>(raw_[r], v);
        });
      }
    });
  }

  TILE_INLINE ATile tile() const {
    Packed copy = *this;
    if constexpr (sizeof(T) == 2 && run > 1) {
      static_for<0, runs * run / 2>([&](int w) {
        u32& word = copy.raw_[w / (run / 2)].at[w % (run / 2)];
        word = opaque(word);
      });
    }
    return generate<ATile>([&](int /*i*/, int j) { return unpacked<T, run>(copy.raw_[j / run], j % run); });
  }

 private:
  using Raw = RawRun<T, run>;

  TILE_INLINE static bool reaches(Bounds cols, int j) {
    return Cols::Axis::offset(j) < (Cols::padded ? min(cols.end, ATile::cols) : cols.end) - Cols::first();
  }
  TILE_INLINE static bool holds(Bounds cols, int j) {
    return reaches(cols, j) && (Cols::Axis::offset(j) >= 16 || Cols::Axis::offset(j) >= cols.begin - Cols::first());
  }
  TILE_INLINE static bool is_whole(Bounds cols, int r) {
    return holds(cols, r * run) && reaches(cols, r * run + run - 1);
  }
  TILE_INLINE static u64 own_first(const auto& window) {
    const u64 corner = reinterpret_cast<u64>(window.data) + window.corner * sizeof(T);
    return opaque(corner + u64{sizeof(T)} * Cols::first());
  }
  template <class Moved>
  TILE_INLINE static Moved* at(u64 own, int j) {
    return global_at<Moved>(own + u64{sizeof(T)} * Cols::Axis::offset(j));
  }

  Raw raw_[runs];
};

}  // namespace detail

using detail::Packed;

}  // namespace tile
