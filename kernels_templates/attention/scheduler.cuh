// Attention's tile scheduler, a form of stream-K. The work of a batch is laid along a line, sequence after sequence,
// and cut into slices of equal cost. A work tile in which a cut falls is split by its keys (split-KV).
//
// A slice has several blocks, its lanes. They take neighbouring work tiles in rounds, so that they read the same keys,
// or the same pages, at the same time. Costs only place the cuts: any rising cuts cover the work exactly once.
#pragma once

#include "attention/work_tile.cuh"

namespace tilemint::kernels {

/// A place on the line. The high word is the entry, and the low one a fraction of that entry's rounds.
using Cut = u64;

struct WorkDivision {
  u32 lanes;
  u32 slices;
  bool paired;         ///< A round has a long and a short tile of a causal sequence, if that has several.
  bool splits;         ///< If not, each cut moves to the nearest end of a work tile.
  bool is_uniform;     ///< All sequences are alike, and make one entry. Otherwise each is an entry.
  u32 slice_length;    ///< Then this is 2^32 / slices. Otherwise it is an EvenCuts.
  i32 fewest_queries;  ///< A sequence with fewer, or more, is left to another kernel.
  i32 most_queries;
  i32 queries_of_tile;
  u32 least_cost;                 ///< Of a slice, in quarters of a step.
  u64 tag;                        ///< Tells this division's schedules from others.
  Tensor<const u64, 1> schedule;  ///< The tag, and then the cuts.
  Tensor<u64, 1> new_schedule;
};

/// If the sequences turn out about equally long, `entries` of them go to `slices` slices, of which one number is 1.
/// That may leave some slices idle, but none has parts of two work tiles. With 0 slices, it would leave too many.
struct EvenCuts {
  u16 entries;
  u16 slices;

  TILE_INLINE Cut at(u32 slice) const { return Cut{slice * entries / slices} << 32 | slice % slices * (~0U / slices); }
};

/// The sequences, with their heads and the division of their work.
struct Batch {
  Sequences sequences;
  u32 head_tiles;  ///< The heads, or with GQA packing the KV heads.
  u32 gqa_ratio;   ///< Query heads for each KV head.
  WorkDivision division;
};

template <AttentionTiling tiling, KvLayout layout>
class AttentionScheduler {
 public:
  TILE_INLINE explicit AttentionScheduler(const Batch& batch) : batch_(batch), division_(batch.division) {}

  /// Whether a kernel needs a WorkQueue for it.
  static constexpr bool queues_work = layout != KvLayout::dense || tiling.can_split() || tiling.aligned_steps;

  /// Calls start(worker) for each of this block's shares, and then f(work tile) for each work tile of that share.
  /// Before that, whichever role finds the work tile calls complete(work tile).
  TILE_INLINE void for_each(auto block, auto start, auto complete, auto f) const {
    if constexpr (queues_work) {
      WorkQueue queue(block);
      for (const Index number : items(block, division_.lanes * division_.slices)) {
        const u32 slice = uniform(block, static_cast<u32>(number) / division_.lanes);
        const Worker worker{slice, static_cast<u32>(number) - slice * division_.lanes};
        start(worker);
        const auto find = [&](auto push) { return for_each_in_slice(block, worker, complete, push); };
        const Cut begin = queue.template for_each<WorkTile<tiling>>(find, f);
        if (layout != KvLayout::dense && worker.lane == 0)
          store(division_.new_schedule.at(slice), full<1, 1>(block, slice == 0 ? division_.tag : begin));
      }
    } else {
      for_each_in_turn(block, f);
    }
  }

 private:
  static constexpr u32 tile_cost = 6;  ///< Beyond its steps, in quarters of a step.

  /// With one slice, and for a loader that has few registers.
  TILE_INLINE void for_each_in_turn(auto block, auto f) const {
    const u32 count = items_of(sequence(0));
    const u32 in_round = division_.paired ? 2 : 1;
    for (const Index unit : items(block, ceil_div(count, in_round))) {
      TILE_NO_UNROLL
      for (u32 item = unit * in_round; item < tile::min<u32>((unit + 1) * in_round, count); ++item)
        f(work_tile(0, item, {}));
    }
  }

  /// Gives the slice's first cut.
  TILE_INLINE Cut for_each_in_slice(auto block, Worker worker, auto complete, auto f) const {
    const auto [begin, end] = cuts_of(block, worker.slice);
    // One loop over both entries and their turns keeps less alive during a work tile.
    constexpr u32 none = ~0U;
    u32 entry = begin >> 32;
    auto first = static_cast<u32>(begin);  // a fraction of the entry, and then of the round
    u32 turn = none;
    u32 checked = none;
    TILE_NO_UNROLL
    while (entry < entries() && Cut{entry} << 32 < end) {
      const u32 own = entry;
      const u32 rounds = uniform(block, rounds_of(sequence(own)));
      const u32 halves = uniform(block, is_paired(sequence(own)) ? 1U : 0U);
      // Both count rounds, with 32 bits of fraction.
      const u64 from = turn == none ? u64{first} * rounds : u64{turn >> halves} << 32 | first;
      const u64 to = own == end >> 32 ? (end & ~0U) * rounds : u64{rounds} << 32;
      const auto round = static_cast<u32>(from >> 32);
      const u32 half = turn == none ? 0 : turn & halves;
      const bool ends_entry = half == halves && u64{round + 1} << 32 >= to;
      entry += ends_entry ? 1 : 0;
      turn = ends_entry ? none : (round << halves) + half + 1;
      first = half == halves ? 0 : static_cast<u32>(from);
      if constexpr (layout != KvLayout::dense) {
        if (rounds == 0) entry = next_with_work(block, own + 1), turn = none;
      }
      const u32 item = ((round * division_.lanes + worker.lane) << halves) + half;
      if (u64{round} << 32 >= to || item >= items_of(sequence(own))) continue;
      WorkTile<tiling> work = work_tile(own, item, worker);
      const u32 last = round == to >> 32 ? static_cast<u32>(to) : ~0U;
      const bool is_whole = static_cast<u32>(from) == 0 && last == ~0U;
      if (!is_whole && !cut_to(work, item, static_cast<u32>(from), last)) continue;
      if constexpr (layout != KvLayout::dense) {
        // A block takes many tiles of a long prefill, and checks it once.
        const Sequence& one = work.sequence;
        const bool is_long = tiling.queries > 64 && tiles_of(one) > 1;
        work.is_checked = is_long && one.index == checked;
        work.unchecked = is_long ? Bounds{one.begin_for(0), one.end_for(one.queries.count - 1)} : work.keys_seen();
        checked = uniform(block, one.index);
      }
      complete(work);
      f(made_uniform(block, work));
    }
    return begin;
  }

  struct Cuts {
    Cut begin;
    Cut end;
  };

  TILE_INLINE bool is_uniform() const { return layout == KvLayout::dense || division_.is_uniform; }
  TILE_INLINE u32 entries() const { return is_uniform() ? 1 : batch_.sequences.count; }
  TILE_INLINE Sequence sequence(u32 i) const {
    return batch_.sequences.template at<layout>(i).template for_tiling<tiling>();
  }
  TILE_INLINE u32 packed_heads() const { return tiling.pack_gqa ? batch_.gqa_ratio : 1; }

  TILE_INLINE u32 tiles_of(const Sequence& one) const {
    const int queries = one.queries.count;
    const bool is_own = queries >= division_.fewest_queries && queries <= division_.most_queries;
    return layout == KvLayout::dense || is_own ? ceil_div(queries * packed_heads(), static_cast<u32>(tiling.queries))
                                               : 0;
  }
  TILE_INLINE u32 items_of(const Sequence& one) const {
    return (is_uniform() ? batch_.sequences.count : 1) * batch_.head_tiles * tiles_of(one);
  }
  TILE_INLINE bool is_paired(const Sequence& one) const {
    return division_.paired && (layout == KvLayout::dense || tiles_of(one) > 1);
  }
  TILE_INLINE u32 rounds_of(const Sequence& one) const {
    return ceil_div(items_of(one), division_.lanes * (is_paired(one) ? 2 : 1));
  }

  TILE_INLINE u32 next_with_work(auto block, u32 first) const {
    return range_search(block, first, entries(), 0, [&](u32 i) { return tile::min(tiles_of(sequence(i)), 1U); }).index;
  }

  /// A sequence's tiles are taken to cost the mean of its first and its last.
  TILE_INLINE u32 cost_of(u32 i) const {
    const Sequence one = sequence(i);
    const LocalWindow window = one.window;
    const u32 before = tiling.chunked ? tile::min<u32>(window.left, window.chunk / 2) : window.left;
    const auto steps_before = [&](int query) {
      const u32 end = meta::clamp(one.position_of(query) + window.right, one.padding, one.keys.count) - one.padding;
      return ceil_div(tile::min<u32>(end, before + division_.queries_of_tile + window.right),
                      static_cast<u32>(tiling.keys));
    };
    const int queries = one.queries.count;
    u32 each = 2 * (steps_before(tile::min(division_.queries_of_tile, queries)) + steps_before(queries)) + tile_cost;
    if (tiling.queries == 192 && queries * packed_heads() <= 64) each -= each / 3;  // two warpgroups are idle
    const u64 cost = u64{each} * rounds_of(one) * (is_paired(one) ? 2 : 1);
    return static_cast<u32>(tile::min<u64>(cost, 0x7FFFFFFFU / entries()));  // so that the sum fits
  }

  /// One pass over the sequences finds their total cost, one any that is far above the mean, and two more the cuts.
  /// Neighbouring slices find the cut between them apart, so no rounding in it is left to the compiler.
  TILE_INLINE Cuts find_cuts(auto block, u32 slice) const {
    const auto even = bit_cast<EvenCuts>(division_.slice_length);
    Cuts cuts{};
    u32 quota = 0;
    u32 allowed = 0;
    u32 before = 0;  // the cost of the entries before the last cut
    TILE_NO_UNROLL
    for (u32 pass = 0; pass < 4; ++pass) {
      const u32 target = pass == 0 ? ~0U : pass == 1 ? 0 : (slice + pass - 2) * quota - before;
      const RangeHit hit = range_search(block, cuts.end >> 32, entries(), target,
                                        [&](u32 i) { return cost_of(i) - tile::min(cost_of(i), allowed); });
      if (pass == 0) {
        quota = tile::max(ceil_div(hit.before, division_.slices), division_.least_cost);
        const bool may_be_even = even.slices == 1 || (even.slices > 1 && quota > division_.least_cost);
        allowed = may_be_even ? (hit.before + hit.before / 16) / entries() + 4 : 0;
        pass += may_be_even ? 0 : 1;
        continue;
      }
      if (pass == 1) {
        const Cut last = Cut{entries()} << 32;
        if (hit.term == 0)
          return {uniform(block, tile::min(even.at(slice), last)), uniform(block, tile::min(even.at(slice + 1), last))};
        allowed = 0;
        continue;
      }
      before += hit.before;
      const float share = static_cast<float>(target - hit.before) * approximate::inverse(static_cast<float>(hit.term));
      const u32 fraction = hit.term == 0 ? 0 : static_cast<u32>(::fminf(share, 0x1.fffffep-1F) * 0x1p32F);
      cuts = {cuts.end, uniform(block, Cut{static_cast<u32>(hit.index)} << 32 | fraction)};
    }
    return cuts;
  }

  TILE_INLINE bool has_schedule(auto block) const {
    if (division_.schedule.cols() == 0) return false;
    const auto at = [&](int i) { return division_.schedule.data[i * division_.schedule.strides[0]]; };
    // Each lane takes so many, without a branch, that one round of loads mostly serves.
    constexpr int run = 5;
    const auto is_bad = [&](int number) {
      u64 words[run + 1];
      meta::static_for<0, run + 1>(
          [&](int i) { words[i] = at(tile::min<u32>(run * number + i, division_.slices - 1)); });
      bool found = number == 0 ? words[0] != division_.tag : words[1] < words[0];
      meta::static_for<1, run>([&](int i) { found |= words[i + 1] < words[i]; });
      return u32{found};
    };
    return range_sum(block, 0, ceil_div(division_.slices, u32{run}), is_bad) == 0;
  }

  TILE_INLINE Cuts cuts_of([[maybe_unused]] auto block, u32 slice) const {
    const Cut last = Cut{entries()} << 32;
    Cuts cuts{slice * division_.slice_length, (slice + 1) * division_.slice_length};
    if constexpr (layout != KvLayout::dense) {
      if (!is_uniform() && has_schedule(block)) {
        cuts = {uniform(block, division_.schedule(slice)),
                uniform(block, division_.schedule(tile::min(slice + 1, division_.slices - 1)))};
      } else if (!is_uniform() && division_.slices > 1) {
        cuts = find_cuts(block, slice);
      }
    }
    return {slice == 0 ? 0 : cuts.begin, slice + 1 == division_.slices ? last : cuts.end};
  }

  /// With an odd number of tiles, every other head goes backwards, so that the middle tiles of two make a pair.
  TILE_INLINE u32 row_of(u32 head_tile, u32 within, u32 tiles) const {
    if (!division_.paired) return within * tiling.queries;
    return long_and_short((head_tile & tiles & 1) == 0 ? within : tiles - 1 - within, tiles) * tiling.queries;
  }

  static constexpr u32 key_unit = tiling.aligned_steps ? tiling.keys : layout == KvLayout::paged ? 16 : 1;

  TILE_INLINE WorkTile<tiling> work_tile(u32 entry, u32 item, Worker worker) const {
    const u32 tiles = tiles_of(sequence(entry));
    const u32 number = item / tiles;
    const u32 later = is_uniform() ? number / batch_.head_tiles : 0;
    const u32 head_tile = number - later * batch_.head_tiles;
    WorkTile<tiling> work{.sequence = sequence(entry + later),
                          .head = static_cast<int>(head_tile * packed_heads()),
                          .kv_head = tiling.pack_gqa ? head_tile : head_tile / batch_.gqa_ratio,
                          .gqa_ratio = batch_.gqa_ratio,
                          .row = row_of(number, item - number * tiles, tiles),
                          .worker = worker};
    work.find_keys(key_unit);
    return work;
  }

  /// So that it takes no registers from the main loop.
  TILE_INLINE static WorkTile<tiling> made_uniform(auto block, WorkTile<tiling> work) {
    const auto make = [&](auto&... values) { ((values = uniform(block, values)), ...); };
    Sequence& one = work.sequence;
    make(one.index, work.head, work.row);
    if constexpr (layout == KvLayout::dense) {
      one.queries.batch = one.keys.batch = one.index;
    } else {
      make(one.queries.batch, one.queries.first, one.queries.count, one.keys.count, one.padding, one.first_position,
           one.was_cut);
    }
    return work;
  }

  /// Leaves a work tile the steps that lie between two fractions of its round. False if it falls to another slice.
  /// A tile's fixed cost counts as one more step, before the others, so that even one with no steps has a place.
  TILE_INLINE bool cut_to(WorkTile<tiling>& work, u32 item, u32 first, u32 last) const {
    const int own = work.step_count + 1;
    int other = 0;
    if (is_paired(work.sequence)) {
      const u32 tiles = tiles_of(work.sequence);
      WorkTile<tiling> partner = work;
      partner.row = row_of((item ^ 1) / tiles, (item ^ 1) % tiles, tiles);
      partner.find_keys(key_unit);
      other = partner.step_count + 1;
    }
    const auto place_of = [&](u32 fraction) {
      const auto in_round = static_cast<int>((u64{fraction} * static_cast<u32>(own + other) + (1U << 31)) >> 32);
      const int place = meta::clamp(in_round - (item % 2 == 1 ? other : 0), 0, own);
      if (!tiling.can_split() || !division_.splits) return 2 * place > own ? own : 0;
      return place == 1 && own > 1 ? 0 : place;
    };
    const int begin = place_of(first);
    const int end = place_of(last);
    if (end == 0 || begin == own) return false;
    if constexpr (tiling.can_split()) {
      const int skipped = tile::max(begin - 1, 0);
      work.top_key -= skipped * tiling.keys;
      work.step_count = end - 1 - skipped;
      work.is_first_part = begin == 0;
      work.is_last_part = end == own;
    }
    return true;
  }

  const Batch& batch_;
  const WorkDivision& division_;
};

}  // namespace tilemint::kernels
