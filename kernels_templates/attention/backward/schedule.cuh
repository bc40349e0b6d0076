// The work of the backward pass. A block takes a tile of keys, and steps through the tiles of queries that see any of
// them. So dK and dV are its own, while several blocks add to each tile of dQ, in the order in which they were drawn.
#pragma once

#include "attention/backward/config.cuh"
#include "attention/sequences.cuh"

namespace tilemint::kernels {

/// Numbers the tiles of `size` tokens of a whole batch. A ragged sequence has room to round up in, so some slots stay
/// empty.
template <int size>
struct Slots {
  const IndexArray& offsets;
  u32 sequences;
  int rows;  ///< Of an entry of the tensor.

  TILE_INLINE int first_of(u32 sequence) const {
    return offsets.cols() > 0 ? entry_of(offsets, sequence) / size + sequence : sequence * ceil_div(rows, size);
  }

  TILE_INLINE u32 sequence_of(int slot) const {
    if (offsets.cols() == 0) return static_cast<u32>(slot) / ceil_div(rows, size);
    u32 first = 0;
    TILE_NO_UNROLL
    for (u32 end = sequences; end - first > 1;) {
      const u32 middle = (first + end) / 2;
      (first_of(middle) <= slot ? first : end) = middle;
    }
    return first;
  }
};

/// The tile of queries in a slot.
template <int size>
struct QueryTile {
  Sequence sequence;
  int query;  ///< Its first. In an empty slot, it is beyond the last.

  TILE_INLINE QueryTile(const Sequences& all, int slot) {
    const Slots<size> slots{all.query_offsets, all.count, all.query_rows};
    sequence = all.at<KvLayout::varlen>(slots.sequence_of(slot));
    const Index number = Index{slot} - slots.first_of(sequence.index);
    query =
        static_cast<int>(number < 0 ? sequence.queries.count : tile::min<Index>(number * size, sequence.queries.count));
  }

  TILE_INLINE bool exists() const { return query < sequence.queries.count; }
};

/// The tiles of keys that take the tile of `size` queries from this one on, if any does.
template <int size, u32 keys>
TILE_INLINE Bounds key_tiles_for(const Sequence& sequence, int query) {
  const int end = sequence.end_for(tile::min(query + size, sequence.queries.count) - 1);
  return {static_cast<int>(sequence.begin_for(query) / keys), static_cast<int>((end + keys - 1) / keys)};
}

/// One block's work.
struct KeyTile {
  Sequence sequence;
  TokenRange room;  ///< The rows of dK and dV that the sequence has, with those beyond its length.
  int key;          ///< Its first. In an empty slot, it is outside those.
  u32 kv_head;
  u32 own_head;    ///< Among the parts of all KV heads.
  u32 first_slot;  ///< Of the sequence's queries.
  u32 last_tile;   ///< Of those that see any of its keys.
  int steps;
  Bounds inner;  ///< The tiles whose queries see all of them.
};

struct Step {
  u32 tile;
  u32 head;
};

/// The order of the work. A *unit* is a part of the query heads of one KV head, in one entry of k.
///
/// A unit's tiles of keys are drawn in order, and each goes through its queries backwards. So a block follows the one
/// before it, whose queries and sums it finds in L2 if it is not many steps behind. Nor may it be less than one, or it
/// has to wait for its turn; for that, units with short work are interleaved. Under a causal mask the first tiles are
/// the longest. So that none of those is drawn last, the tiles are cut into *bands*, and all first bands come first.
struct BackwardSchedule {
  u32 units;
  u32 tiles;  ///< Of a unit.
  u32 band;
  u32 steps;    ///< An estimate for the longest tile.
  u32 decline;  ///< If not 0, a tile has at most so many steps for each tile from it to the last.
  u32 lead;     ///< The steps that all blocks together should take between the draws of two tiles of a unit.
  u32 kv_heads;
  u32 parts;
  u32 part_heads;
  u32 last_turn;  ///< With 1, all but the first tile are added in any order.

  TILE_INLINE u32 heads() const { return kv_heads * parts * part_heads; }

  template <int size, int queries>
  TILE_INLINE KeyTile find(const Sequences& sequences, u32 item) const {
    const u32 first = item / (units * band) * band;
    const u32 width = tile::min(band, tiles - first);
    const u32 own_steps = decline > 0 ? tile::min(steps, decline * (tiles - first - width / 2)) : steps;
    const u32 interleaved = meta::clamp(lead / own_steps, 1U, units);
    const u32 first_unit = (item - first * units) / (interleaved * width) * interleaved;
    const u32 rest = item - first * units - first_unit * width;
    const u32 across = tile::min(interleaved, units - first_unit);
    const u32 unit = first_unit + rest % across;
    auto number = static_cast<int>(first + rest / across);
    u32 index = unit / parts / kv_heads;
    if (sequences.key_offsets.cols() > 0) {
      const Slots<size> slots{sequences.key_offsets, sequences.count, sequences.key_rows};
      index = slots.sequence_of(number);
      number -= slots.first_of(index);
    }
    const Sequence own = sequences.at<KvLayout::varlen>(index);
    const int key = meta::clamp(number, -1, sequences.key_rows / size + 1) * size;
    const int first_key = tile::max(key, own.padding);
    const int last_key = tile::min(key + size, own.keys.count) - 1;
    const u32 begin = own.first_query_for(first_key);
    const u32 end = own.query_end_for(last_key);
    const u32 count = first_key <= last_key && begin < end ? (end + queries - 1) / queries - begin / queries : 0;
    const int inner_end = last_key - first_key + 1 < size ? 0 : own.query_end_for(first_key);
    return {own,
            token_range(sequences.key_offsets, index, sequences.key_rows),
            key,
            unit / parts % kv_heads,
            unit % (parts * kv_heads),
            static_cast<u32>(
                Slots<queries>{sequences.query_offsets, sequences.count, sequences.query_rows}.first_of(index)),
            (end - 1) / queries,
            static_cast<int>(count * part_heads),
            {ceil_div(own.first_query_for(last_key), queries), inner_end / queries}};
  }

  /// All heads take a tile of queries before the next, so that the blocks keep their distance.
  TILE_INLINE Step step_at(const KeyTile& work, u32 number) const {
    return {work.last_tile - number / part_heads, work.own_head * part_heads + number % part_heads};
  }
  TILE_INLINE Step before_first(const KeyTile& work) const {
    return {work.last_tile + 1, (work.own_head + 1) * part_heads - 1};
  }
  TILE_INLINE Step step_after(const KeyTile& work, Step step) const {
    const bool is_last = step.head + 1 == (work.own_head + 1) * part_heads;
    return is_last ? Step{step.tile - 1, step.head + 1 - part_heads} : Step{step.tile, step.head + 1};
  }
};

}  // namespace tilemint::kernels
