// Mask tensors and block masks, and the skipping of the tiles that they or a user's expression hide.
#pragma once

#include "attention/lookup.cuh"
#include "attention/work_tile.cuh"

namespace tilemint::kernels {

/// What is known of some scores.
enum MaskFlags : u32 {
  some_visible = 1,
  some_changed = 2,  ///< They are hidden, or have something added.
};

/// The MaskFlags of each square of 2^shift queries and keys, which classify_cells finds. Any stride but the last may be
/// 0.
struct MaskCells {
  Tensor<u8, 4> flags;  ///< [batch, heads, rows of cells, columns of cells], or empty.
  u32 shift;

  /// Ragged sequences share the rows, and each is given room to round up in.
  TILE_INLINE int first_row(const Sequence& sequence, bool is_ragged) const {
    return is_ragged ? (sequence.queries.first >> shift) + static_cast<int>(sequence.index) : 0;
  }
};

/// Some of a work tile's steps, of which `count` are visible.
struct VisibleSteps {
  Steps all;
  u32 visible;  ///< A bit for each.
  u32 partial;

  TILE_INLINE Steps numbers() const { return steps(meta::popcount(visible), 1); }
  TILE_INLINE int key(Index number) const { return static_cast<int>(all[step(number)]); }
  TILE_INLINE bool is_partial(Index number) const { return (partial >> step(number) & 1) != 0; }

 private:
  TILE_INLINE u32 step(Index number) const {
    u32 found = 0;
    meta::static_for<0, 5>([&](int level) {
      const u32 tried = found + (16 >> level);
      found = meta::popcount(visible & ((1U << tried) - 1)) <= static_cast<int>(number) ? tried : found;
    });
    return found;
  }
};

/// The same where there is no mask.
struct EveryStep {
  Steps all;

  TILE_INLINE Steps numbers() const { return all; }
  TILE_INLINE static int key(Index number) { return static_cast<int>(number); }
  TILE_INLINE static bool is_partial(Index /*number*/) { return false; }
};

/// Both masks are [batch, heads, queries, keys], with strides of 0 where they broadcast. They hide what is beyond them.
template <ScoreOptions options, class Mask>
struct Masks {
  static constexpr bool skips_tiles = options.skips_tiles;

  Tensor<const Mask, 4> mask;
  Tensor<const bool, 4> blocks;
  u32 block_size;  ///< A multiple of 16.
  MaskCells cells;
  bool is_ragged;

  /// Calls f(steps) until it has had all the steps in which the work tile sees anything.
  template <AttentionTiling tiling>
  TILE_INLINE void for_each_run(auto block, const WorkTile<tiling>& work, auto f) const {
    if constexpr (skips_tiles) {
      TILE_NO_UNROLL
      for (int first = 0; first < work.key_steps.count; first += 32) {
        const Steps all{work.key_steps[first], -tiling.keys, tile::min(work.key_steps.count - first, 32)};
        const auto bits = [&](u32 flag) {
          return range_sum(block, 0, all.count,
                           [&](int i) { return u32{(flags_of(work, static_cast<int>(all[i])) & flag) != 0} << i; });
        };
        f(VisibleSteps{all, bits(some_visible), decltype(block)::computes ? bits(some_changed) : 0});
      }
    } else {
      f(EveryStep{work.key_steps});
    }
  }

  /// An added number is first multiplied by `per_unit`, since the scores are not yet scaled.
  template <class Scores, AttentionTiling tiling>
  TILE_INLINE void apply([[maybe_unused]] auto block, [[maybe_unused]] Scores& scores,
                         [[maybe_unused]] const WorkTile<tiling>& work, [[maybe_unused]] int key,
                         [[maybe_unused]] float per_unit) const {
    static_assert(!skips_tiles || tiling.loop != AttentionLoop::by_warps);
    const u32 batch = work.sequence.index;
    if constexpr (options.has_mask) {
      // In pieces, for want of registers.
      constexpr int width = 32 % Scores::col_unit == 0 && Scores::cols % 32 == 0 ? 32 : Scores::cols;
      [&]<int... piece>(meta::index_sequence<piece...>) {
        const auto one = [&]<int first>() {
          const auto rows = rows_at(mask, batch, work.head_of_rows(block), work.query_of_rows(block), key + first);
          const auto masked = [&](float score, Mask value) { return with_mask(score, value, per_unit); };
          set_columns<first>(scores, map(masked, columns<first, width>(scores), load<width>(rows, hidden)));
        };
        (one.template operator()<piece * width>(), ...);
      }
      (meta::make_index_sequence<Scores::cols / width>{});
    }
    if constexpr (options.has_block_mask) {
      const auto groups_seen = [&](int head, u32 query) {
        u32 bits = 0;
        TILE_NO_UNROLL
        for (u32 group = 0; group < Scores::cols / 16; ++group)
          bits |= u32{for_rule(blocks)(batch, head, query / block_size, (key + 16 * group) / block_size)} << group;
        return bits;
      };
      scores = map([](float score, u32 bits, u32 col) { return (bits >> col / 16 & 1) != 0 ? score : -infinity; },
                   scores, map(groups_seen, work.head_of_rows(block), work.query_of_rows(block)), col_indices(block));
    }
  }

  static constexpr float hidden = meta::is_same_v<Mask, bool> ? 0 : -infinity;

 private:
  /// A finite number stays finite, so that a row of the lowest floats weighs all its keys alike, as in PyTorch.
  TILE_INLINE static float with_mask(float score, Mask value, [[maybe_unused]] float per_unit) {
    if constexpr (meta::is_same_v<Mask, bool>) {
      return value ? score : -infinity;
    } else {
      const float sum = ::fmaf(value, per_unit, score);
      return value == -infinity ? -infinity : sum == -infinity && score != -infinity ? -0x1.fffffep127F : sum;
    }
  }

  /// The union of f(element) over a box of a tensor of [batch, heads, rows, columns].
  template <class T, AttentionTiling tiling>
  TILE_INLINE static u32 union_of(const Tensor<const T, 4>& tensor, const WorkTile<tiling>& work, Bounds rows,
                                  Bounds cols, auto f) {
    const int heads = tensor.strides[1] == 0 ? 1 : static_cast<int>(work.packed_heads);
    u32 flags = 0;
    TILE_NO_UNROLL
    for (int head = work.head; head < work.head + heads; ++head) {
      TILE_NO_UNROLL
      for (int row = rows.begin; row < rows.end; ++row) {
        TILE_NO_UNROLL
        for (int col = cols.begin; col < cols.end; ++col)
          flags |= f(for_rule(tensor)(work.sequence.index, head, row, col));
      }
    }
    return flags;
  }

  template <AttentionTiling tiling>
  TILE_INLINE u32 flags_of(const WorkTile<tiling>& work, int key) const {
    const int last_key = tile::min(key + tiling.keys, work.sequence.keys.count) - 1;
    u32 flags = some_visible | (options.has_mask ? some_changed : 0U);
    if (cells.flags.cols() > 0) {
      const auto span = [&](int first, int last, int start) {
        return Bounds{start + (first >> cells.shift), start + (last >> cells.shift) + 1};
      };
      flags = union_of(Tensor<const u8, 4>(cells.flags), work,
                       span(work.first_query(), work.last_query(), cells.first_row(work.sequence, is_ragged)),
                       span(key, last_key, 0), [](u32 of_cell) { return of_cell; });
    }
    if constexpr (options.has_block_mask) {
      const auto span = [&](u32 first, u32 last) {
        return Bounds{static_cast<int>(first / block_size), static_cast<int>(last / block_size + 1)};
      };
      const u32 of_blocks = union_of(blocks, work, span(work.first_query(), work.last_query()), span(key, last_key),
                                     [](bool is_seen) -> u32 { return is_seen ? some_visible : some_changed; });
      flags = (flags & of_blocks & some_visible) | ((flags | of_blocks) & some_changed);
    }
    return flags;
  }
};

}  // namespace tilemint::kernels
