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

/// For each square of 2^shift queries and keys, the MaskFlags of each quarter of its keys, which classify_cells finds.
/// Any stride but the last may be 0.
struct MaskCells {
  Tensor<u8, 4> flags;  ///< [batch, heads, rows of cells, columns of cells], or empty.
  u32 shift;

  /// Ragged sequences share the rows, and each is given room to round up in.
  TILE_INLINE int first_row(const Sequence& sequence, bool is_ragged) const {
    return is_ragged ? (sequence.queries.first >> shift) + static_cast<int>(sequence.index) : 0;
  }
};

/// The visible ones among 32 steps of a work tile.
struct VisibleSteps {
  Steps all;
  StepBits bits;

  TILE_INLINE Steps numbers() const { return steps(meta::popcount(bits.visible), 1); }
  TILE_INLINE int key(Index number) const { return static_cast<int>(all[step(number)]); }
  TILE_INLINE bool is_partial(Index number) const { return (bits.partial >> step(number) & 1) != 0; }

 private:
  TILE_INLINE u32 step(Index number) const {
    u32 found = 0;
    meta::static_for<0, 5>([&](int level) {
      const u32 tried = found + (16 >> level);
      found = meta::popcount(bits.visible & ((1U << tried) - 1)) <= static_cast<int>(number) ? tried : found;
    });
    return found;
  }
};

/// The same where no tile is skipped.
struct EveryStep {
  Steps all;

  TILE_INLINE Steps numbers() const { return all; }
  TILE_INLINE static int key(Index number) { return static_cast<int>(number); }
  TILE_INLINE static bool is_partial(Index /*number*/) { return true; }
};

/// A mask of bool as classify_cells packs it, with 32 keys to a word. Ragged sequences share the rows, as they do q's.
using MaskBits = u32;

/// Both masks are [batch, heads, queries, keys], with strides of 0 where they broadcast. They hide what is beyond them.
template <ScoreOptions options, class Mask>
struct Masks {
  static constexpr bool skips_tiles = options.skips_tiles;
  static constexpr bool scans_ranges = skips_tiles || options.mask_of_keys;

  Tensor<const Mask, 4> mask;
  Tensor<const bool, 4> blocks;
  u32 block_size;  ///< A multiple of 16.
  MaskCells cells;
  bool is_ragged;

  /// Of the steps from `first` on.
  template <AttentionTiling tiling>
  TILE_INLINE StepBits bits_of([[maybe_unused]] auto block, [[maybe_unused]] const WorkTile<tiling>& work,
                               [[maybe_unused]] int first) const {
    if constexpr (skips_tiles) {
      if constexpr (options.mask_of_keys && !options.has_block_mask) {
        if (cells.flags.cols() == 0) return read_bits(block, work, first);
      }
      u32 words[2] = {};
      TILE_NO_UNROLL
      for (u32 flag = some_visible; flag <= some_changed; flag *= 2) {
        const auto bit_of = [&](int i) {
          return u32{(flags_of(work, work.top_key - (first + i) * tiling.keys) & flag) != 0} << i;
        };
        words[0] = words[1];
        words[1] = range_sum(block, 0, tile::min(work.step_count - first, 32), bit_of);
      }
      return {words[0], words[1]};
    } else {
      return {};
    }
  }

  /// Calls f(steps) until it has had all the steps in which the work tile sees anything.
  template <AttentionTiling tiling>
  TILE_INLINE void for_each_run(auto block, const WorkTile<tiling>& work, auto f) const {
    if constexpr (skips_tiles) {
      TILE_NO_UNROLL
      for (int first = 0; first < uniform(block, work.step_count); first += 32) {
        const StepBits bits = first == 0 ? work.first_steps : bits_of(block, work, first);
        f(VisibleSteps{{work.key_steps(block)[first], -tiling.keys, 32},
                       {uniform(block, bits.visible), uniform(block, bits.partial)}});
      }
    } else {
      f(EveryStep{work.key_steps(block)});
    }
  }

  /// At the start of a work tile. A loader that skips tiles has read the mask already.
  TILE_INLINE void prefetch([[maybe_unused]] auto block, [[maybe_unused]] u32 sequence) const {
    if constexpr (options.mask_of_keys && !skips_tiles) prefetch_vector<1, 256>(block, mask.at(sequence, 0, 0, 0));
  }

  /// An added number is first multiplied by `per_unit`, since the scores are not yet scaled.
  template <class Scores, AttentionTiling tiling>
  TILE_INLINE void apply([[maybe_unused]] auto block, [[maybe_unused]] Scores& scores,
                         [[maybe_unused]] const WorkTile<tiling>& work, [[maybe_unused]] int key,
                         [[maybe_unused]] float per_unit) const {
    static_assert(!(options.has_mask || options.has_block_mask) || tiling.loop != AttentionLoop::by_warps);
    const u32 batch = work.sequence.index;
    if constexpr (meta::is_same_v<Mask, MaskBits>) {
      const auto start_of = [&](int head, int query) {
        const int row = tile::min(work.sequence.queries.first + query, static_cast<int>(mask.rows()) - 1);
        return mask.data + batch * mask.strides[0] + head * mask.strides[1] + row * mask.strides[2];
      };
      const auto starts = map(start_of, work.head_of_rows(block), work.query_of_rows(block));
      keep_by_words(scores, [&](u32 first) {
        const u32 place = tile::min((key + first) / 32, static_cast<u32>(mask.cols()) - 1);
        return map([&](const MaskBits* start) { return start[place]; }, starts);
      });
    } else if constexpr (meta::is_same_v<Mask, bool> && options.mask_of_keys) {
      const auto count = static_cast<int>(mask.cols());
      const bool* const start = mask.data + batch * mask.strides[0];
      keep_by_words(scores, [&](int first) {
        return range_sum(block, 0, 32, [&](int i) {
          const int own = key + first + i;
          return u32{own < count && start[own * mask.strides[3]]} << i;
        });
      });
    } else if constexpr (options.has_mask) {
      // In pieces, for want of registers.
      constexpr int width = 32 % Scores::col_unit == 0 && Scores::cols % 32 == 0 ? 32 : Scores::cols;
      [&]<int... piece>(meta::index_sequence<piece...>) {
        const auto one = [&]<int first>() {
          const auto values = [&] {
            if constexpr (options.mask_of_keys) {
              return load<1, width>(block, mask.at(batch, 0, 0, key + first), hidden);
            } else {
              return load<width>(rows_at(mask, batch, work.head_of_rows(block), work.query_of_rows(block), key + first),
                                 hidden);
            }
          }();
          const auto masked = [&](float score, Mask value) { return with_mask(score, value, per_unit); };
          set_columns<first>(scores, map(masked, columns<first, width>(scores), values));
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
  static constexpr float unchanged = meta::is_same_v<Mask, bool> ? 1 : 0;

 private:
  /// From a mask of few keys itself. Each eight lanes read one step, and count in two nibbles what they find.
  template <AttentionTiling tiling>
  TILE_INLINE StepBits read_bits(auto block, const WorkTile<tiling>& work, int first) const {
    constexpr int share = tiling.keys / 8;
    const int count = tile::min(work.step_count - first, 32);
    const int last = static_cast<int>(mask.cols()) - 1;
    const Mask* const start = mask.data + work.sequence.index * mask.strides[0];
    StepBits bits{};
    TILE_NO_UNROLL
    for (int step = 0; step < count && last >= 0; step += 4) {
      const u32 sums = range_sum(block, 0, 8 * tile::min(count - step, 4), [&](int lane) {
        const int key = work.top_key - (first + step + lane / 8) * tiling.keys + lane % 8 * share;
        bool is_visible = false;
        bool is_changed = key + share > last + 1;
        meta::static_for<0, share>([&](int i) {
          const float value = start[tile::min(key + i, last) * mask.strides[3]];
          is_visible |= value != hidden;
          is_changed |= value != unchanged;
        });
        return (u32{is_visible} | u32{is_changed} << 4) << lane / 8 * 8;
      });
      meta::static_for<0, 4>([&](int i) {
        bits.visible |= u32{(sums >> 8 * i & 0x0F) != 0} << (step + i);
        bits.partial |= u32{(sums >> 8 * i & 0xF0) != 0} << (step + i);
      });
    }
    return bits;
  }

  /// word_at(column) has a bit for each of 32 columns. It is a scalar, or a column.
  template <class Scores>
  TILE_INLINE static void keep_by_words(Scores& scores, auto word_at) {
    static_assert(Scores::cols % 32 == 0);
    const auto keep = [](float score, u32 word, int /*row*/, int col) {
      return (word >> col & 1) != 0 ? score : -infinity;
    };
    [&]<int... piece>(meta::index_sequence<piece...>) {
      const decltype(word_at(0)) words[] = {word_at(32 * piece)...};
      (set_columns<32 * piece>(scores, map(keep, columns<32 * piece, 32>(scores), words[piece])), ...);
    }
    (meta::make_index_sequence<Scores::cols / 32>{});
  }

  /// A finite number stays finite, so that a row of the lowest floats weighs all its keys alike, as in PyTorch.
  TILE_INLINE static float with_mask(float score, Mask value, [[maybe_unused]] float per_unit) {
    if constexpr (meta::is_same_v<Mask, bool>) {
      return value ? score : -infinity;
    } else {
      const float sum = ::fmaf(value, per_unit, score);
      return value == -infinity ? -infinity : sum == -infinity && score != -infinity ? -0x1.fffffep127F : sum;
    }
  }

  /// The union of f(element, column) over a box of a tensor of [batch, heads, rows, columns].
  template <class T, AttentionTiling tiling>
  TILE_INLINE static u32 union_of(const Tensor<const T, 4>& tensor, const WorkTile<tiling>& work, Bounds rows,
                                  Bounds cols, auto f) {
    const int heads = tensor.strides[1] == 0 ? 1 : static_cast<int>(work.packed_heads());
    u32 flags = 0;
    TILE_NO_UNROLL
    for (int head = work.head; head < work.head + heads; ++head) {
      TILE_NO_UNROLL
      for (int row = rows.begin; row < rows.end; ++row) {
        TILE_NO_UNROLL
        for (int col = cols.begin; col < cols.end; ++col)
          flags |= f(for_rule(tensor)(work.sequence.index, head, row, col), col);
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
      const auto of_own_quarters = [&](u32 of_cell, int col) {
        const int first = tile::max((key >> (cells.shift - 2)) - 4 * col, 0);
        const int end = tile::min((last_key >> (cells.shift - 2)) - 4 * col + 1, 4);
        return of_cell & ((1U << 2 * end) - (1U << 2 * first));
      };
      const u32 all = union_of(Tensor<const u8, 4>(cells.flags), work,
                               span(work.first_query(), work.last_query(), cells.first_row(work.sequence, is_ragged)),
                               span(key, last_key, 0), of_own_quarters);
      flags = (all | all >> 2 | all >> 4 | all >> 6) & (some_visible | some_changed);
    }
    if constexpr (options.has_block_mask) {
      const auto span = [&](u32 first, u32 last) {
        return Bounds{static_cast<int>(first / block_size), static_cast<int>(last / block_size + 1)};
      };
      const u32 of_blocks =
          union_of(blocks, work, span(work.first_query(), work.last_query()), span(key, last_key),
                   [](bool is_seen, int /*col*/) -> u32 { return is_seen ? some_visible : some_changed; });
      flags = (flags & of_blocks & some_visible) | ((flags | of_blocks) & some_changed);
    }
    return flags;
  }
};

}  // namespace tilemint::kernels
