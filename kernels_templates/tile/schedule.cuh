// Static tile schedulers for persistent kernels, as ranges. Any number of blocks covers all the work, so the
// library is free to choose the grid.
#pragma once

#include "tile/core/raster.cuh"
#include "tile/tensor.cuh"

namespace tile {

/// One of the parts into which an item of work is cut.
struct Part {
  u32 item;
  u32 part;
};

namespace detail {

/// Walks the numbers of a range that turns each number into a piece of work.
template <class Range>
struct Cursor {
  const Range& range;
  u32 number;
  u32 stride;

  TILE_INLINE auto operator*() const { return range[number]; }
  TILE_INLINE void operator++() { number += stride; }
  TILE_INLINE bool operator!=(u32 end) const { return number < end; }
};

/// Hopper gives consecutive blocks to one GPC, but deals clusters out to its 8 GPCs in turn. This numbers clusters by
/// GPC too. Neighbouring tiles then read their operand through the same half of L2, and it crosses to the other less.
TILE_INLINE u32 numbered_by_gpc(u32 cluster, u32 count) {
  constexpr u32 gpcs = 8;
  return cluster % gpcs * (count / gpcs) + min(cluster % gpcs, count % gpcs) + cluster / gpcs;
}

template <class Block>
inline constexpr bool checks_ping_pong =
    !TILE_ON_GPU && Block::computes && Block::Signature::overlap == Overlap::ping_pong;

/// The number of a block's first tile, and the distance to its next. A cluster of so many `members` counts as one.
template <class Block>
TILE_INLINE u32 first_tile(u32 members) {
  if constexpr (checks_ping_pong<Block>) Block::Plan::ping_pong().begin_tiles();
  u32 first = Block::Plan::block_index() / members;
  if (!Block::streaming && (members > 1 || Block::Plan::parts() > 1))
    first = numbered_by_gpc(first, Block::Plan::block_count() / members);
  if constexpr (Block::takes_turns) return first + Block::Plan::turn() * (Block::Plan::block_count() / members);
  return first;
}
template <class Block>
TILE_INLINE u32 tile_stride(u32 members) {
  return Block::Plan::block_count() / members * (Block::takes_turns ? 2 : 1);
}

template <class Block>
struct TileScheduler {
  static constexpr int down = Block::Plan::cluster.rows;
  static constexpr int across = Block::Plan::cluster.cols;
  static constexpr int height = Block::shape.rows * down;
  static constexpr int width = Block::shape.cols * across;
  static constexpr u32 band = Block::streaming ? 1 : max(band_extent / height, 1);

  u32 batches;
  u32 rows;
  u32 cols;

  TILE_INLINE Position operator[](u32 number) const {
    if constexpr (checks_ping_pong<Block>) Block::Plan::ping_pong().begin_tile();
    const u32 batch = batches == 1 ? 0 : number / (rows * cols);
    const u32 within = number - batch * rows * cols;
    const bool is_narrow = band > 1 && goes_along_rows(rows * height, cols * width);
    const u32 tall = is_narrow ? 1 : band;
    const u32 top = rows <= tall ? 0 : within / (tall * cols) * tall;
    const u32 band_rows = band == 1 ? 1 : min(tall, rows - top);
    const u32 rest = within - top * cols;
    const u32 rank = Block::Plan::block_index() % (down * across);
    const u32 col = band_rows == 1 ? rest : rest / band_rows;
    return {batch, Index{top + rest - col * band_rows} * height + Index{rank % down} * Block::shape.rows,
            Index{col} * width + Index{rank / down} * Block::shape.cols};
  }

  TILE_INLINE Cursor<TileScheduler> begin() const {
    return {*this, first_tile<Block>(down * across), tile_stride<Block>(down * across)};
  }
  TILE_INLINE u32 end() const { return batches * rows * cols; }
};

template <class Block>
struct ItemScheduler {
  u32 count;

  TILE_INLINE Index operator[](u32 number) const { return number; }
  TILE_INLINE Cursor<ItemScheduler> begin() const {
    return {*this, Block::Plan::block_index(), Block::Plan::block_count()};
  }
  TILE_INLINE u32 end() const { return count; }
};

/// In each round a block takes two neighbours, unless what is left gives no block more than one.
template <class Block>
struct PairScheduler {
  u32 count;
  u32 round = 0;  ///< Its first number.
  u32 number = 0;

  TILE_INLINE bool has_pairs() const { return count - round > Block::Plan::block_count(); }
  TILE_INLINE PairScheduler at(u32 first) const {
    PairScheduler next{count, first};
    next.number = first + Block::Plan::block_index() * (next.has_pairs() ? 2 : 1);
    return next;
  }

  TILE_INLINE PairScheduler begin() const { return at(0); }
  TILE_INLINE u32 end() const { return count; }
  TILE_INLINE Index operator*() const { return number; }
  TILE_INLINE bool operator!=(u32 end) const { return number < end; }
  TILE_INLINE void operator++() {
    if (has_pairs() && number % 2 == 0) {
      ++number;
    } else {
      *this = at(round + 2 * Block::Plan::block_count());
    }
  }
};

/// The first `usual` parts of all items are dealt out as one sequence, which loads the blocks evenly. Each further set
/// of as many starts at a block of its own, so that an item which uses them all does not fall to a few blocks.
template <class Block>
struct PartScheduler {
  u32 count;
  u32 usual;
  u32 parts;
  Part at{};

  TILE_INLINE PartScheduler begin() const {
    PartScheduler first{count, usual, parts};
    first.seek(Block::Plan::block_index());
    return first;
  }
  TILE_INLINE u32 end() const { return parts; }
  TILE_INLINE Part operator*() const { return at; }
  TILE_INLINE bool operator!=(u32 end) const { return at.part < end; }
  TILE_INLINE void operator++() { seek(number + Block::Plan::block_count()); }

  u32 set = 0;  ///< Its first part.
  u32 number = 0;
  u32 spacing = Block::Plan::block_count() / parts;

  TILE_INLINE void seek(u32 first_number) {
    const u32 blocks = Block::Plan::block_count();
    number = first_number;
    while (number >= count * usual && (set += usual) < parts) {
      const u32 first_block = set * spacing;
      number = Block::Plan::block_index() + (Block::Plan::block_index() < first_block ? blocks : 0) - first_block;
    }
    const u32 within = usual == 1 || set >= parts ? 0 : number / count;
    at = {number - within * count, set + within};
  }
};

TILE_INLINE u32 count_of(Index extent, Index unit) {
  return extent > 0 ? static_cast<u32>(static_cast<u64>(extent + unit - 1) / static_cast<u64>(unit)) : 0;
}

}  // namespace detail

/// The coordinates first, first + stride, ... that one block walks through by itself.
struct Steps {
  Index first;
  Index stride;
  int count;

  TILE_INLINE Index operator[](u32 number) const { return first + number * stride; }
  TILE_INLINE detail::Cursor<Steps> begin() const { return {*this, 0, 1}; }
  TILE_INLINE u32 end() const { return count; }
};

TILE_INLINE Steps steps(Index begin, Index end, Index stride) {
  detail::expect(stride > 0, "steps() needs a positive stride");
  return {begin, stride, static_cast<int>(detail::count_of(end - begin, stride))};
}
TILE_INLINE Steps steps(Index end, Index stride) { return steps(0, end, stride); }

/// Number `index` of `count` nearly equal parts of some steps.
TILE_INLINE Steps part_of(const Steps& all, u32 index, u32 count) {
  if (count == 1) return all;
  const u32 each = all.count / count;
  const u32 longer = all.count % count;
  return {all[index * each + detail::min(index, longer)], all.stride,
          static_cast<int>(each + (index < longer ? 1 : 0))};
}

/// In a kernel that splits, this block's part of the steps; otherwise all of them. See combine().
template <class Block>
TILE_INLINE Steps part_of(Block /*block*/, const Steps& all) {
  return part_of(all, Block::Plan::part(), Block::Plan::parts());
}

/// This block's share of the Positions at which the kernel's tile covers `batches` matrices of rows x cols.
/// With Multicast, a block may get a Position beyond the edge, where loads give zeros and stores do nothing.
template <class Block>
TILE_INLINE auto tiles(Block /*block*/, Index rows, Index cols, Index batches = 1) {
  using Range = detail::TileScheduler<Block>;
  return Range{detail::count_of(batches, 1), detail::count_of(rows, Range::height),
               detail::count_of(cols, Range::width)};
}

template <class Block, class Covered>
TILE_INLINE auto tiles(Block block, const Covered& tensor) {
  return tiles(block, tensor.rows(), tensor.cols(), tensor.batches());
}

/// This block's share of the numbers below `count`, for kernels that map numbers to work themselves.
template <class Block>
TILE_INLINE auto items(Block /*block*/, Index count) {
  static_assert(!Block::multicasts, "Multicast needs tiles(), which keeps the blocks of a cluster side by side");
  static_assert(Block::Signature::overlap != Overlap::ping_pong, "a ping-pong needs tiles() or grouped_tiles()");
  return detail::ItemScheduler<Block>{detail::count_of(count, 1)};
}

/// Like items(), but a block gets 2i and 2i + 1 together. With long_and_short(), that evens out a triangle of work.
template <class Block>
TILE_INLINE auto paired_items(Block block, Index count) {
  return detail::PairScheduler<Block>{items(block, count).count};
}

/// The numbers below `count` in the order last, first, last but one, second, and so on.
TILE_INLINE u32 long_and_short(u32 number, u32 count) { return number % 2 == 0 ? count - 1 - number / 2 : number / 2; }

/// This block's share of the Parts of `count` items that have `parts` each, a multiple of `usual`. The load is even if
/// most items have work for only the first `usual` of them.
template <class Block>
TILE_INLINE auto parts_of_items(Block block, Index count, u32 parts, u32 usual) {
  detail::expect(usual > 0 && parts % usual == 0, "parts_of_items() needs a multiple of the usual number of parts");
  return detail::PartScheduler<Block>{items(block, count).count, usual, parts};
}

}  // namespace tile
