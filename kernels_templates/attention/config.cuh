// The configuration of an attention kernel. The library includes this header too.
#pragma once

namespace tilemint::kernels {

/// Each has a kernel of its own.
enum class AttentionLoop {
  chained,       ///< Each warpgroup has 64 rows.
  side_by_side,  ///< For heads of over 256: two warpgroups share the 64 rows of the result.
  by_warps,      ///< For 16 rows: each of four warps has its own keys.
};

/// The tile configuration, which a plan chooses.
struct AttentionTiling {
  int queries = 128;
  int keys = 128;
  int dim = 128;
  bool pack_gqa = false;  ///< GQA packing: a tile's rows run through all query heads of one KV head.
  bool staged = true;     ///< The output goes through shared memory.
  int query_stages = 1;
  int resident = 1;  ///< Blocks on a multiprocessor.
  AttentionLoop loop = AttentionLoop::chained;
  int value_dim = dim;
  int key_stages = 0;           ///< With 0, as many as fit.
  bool values_in_keys = false;  ///< V is the first columns of K, and is not read again.
  bool aligned_steps = false;   ///< Tiles of keys start at multiples of their size.
  bool chunked = false;
  bool whole_heads = false;      ///< With GQA packing: q and out are aligned, and their heads have the sizes above.
  bool gathers_queries = false;  ///< With GQA packing: the loader copies them, and not the math warps.
  int warps = 0;                 ///< With 0, each has 16 rows; see `warps` of a kernel.

  /// With any strides and alignment.
  [[nodiscard]] constexpr bool takes_any_queries() const { return pack_gqa && !gathers_queries; }

  /// Split-KV takes registers that the tallest tiles, and those that share a multiprocessor, cannot spare.
  [[nodiscard]] constexpr bool can_split() const { return pack_gqa || queries == 128; }

  bool operator==(const AttentionTiling&) const = default;
};

/// The members by which a kernel tells the language of it.
template <AttentionTiling tiling>
struct OccupancyOf {
  static constexpr int warps = tiling.warps;
  static constexpr int resident_blocks = tiling.resident;
};

/// In the short decode, each warp has two stages of 16 keys and their values, whose rows are padded so that they meet
/// in no bank. Two blocks fit in a multiprocessor's shared memory, and with more `rows` of queries in its registers.
constexpr int short_decode_warps(int dim, int rows) { return (rows > 8 ? 512 : 768) / dim; }
constexpr int short_decode_pitch(int dim) { return 2 * dim + 16; }
constexpr int short_decode_shared_bytes(int dim, int rows) {
  return short_decode_warps(dim, rows) * 64 * short_decode_pitch(dim);
}

/// Where the keys and values of a sequence lie.
enum class KvLayout {
  dense,     ///< In a whole entry of the batch.
  varlen,    ///< In a part of one, which numbers on the device may bound, as they may the queries.
  paged,     ///< In the pages of a KV cache that a page table lists, up to a length.
  gathered,  ///< The same, with pages that TMA cannot take.
};

constexpr bool has_pages(KvLayout layout) { return layout == KvLayout::paged || layout == KvLayout::gathered; }

/// What a kernel does to its scores, besides a user's expressions.
struct ScoreOptions {
  bool capped = false;
  bool alibi = false;
  bool has_mask = false;
  bool has_block_mask = false;
  bool skips_tiles = false;
  bool mask_of_keys = false;  ///< The mask is the same for all queries and heads.
  bool drops = false;         ///< Dropout of the weights.
};

/// Dropout keeps a weight if its hash is at least a threshold. The hash depends only on the seed, the sequence, the
/// head, the query and the key, and costs the same whether a thread holds a row of weights or a column. Philox, which
/// makes four neighbours at once, would take the backward pass four times as long as its matmuls.
struct DropoutHash {
  unsigned long long of_head;

  /// The finaliser of SplitMix64.
  static constexpr unsigned long long mixed(unsigned long long x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  }
  static constexpr DropoutHash of(unsigned long long seed, unsigned long long sequence, unsigned head) {
    constexpr unsigned long long step = 0x9E3779B97F4A7C15;
    return {mixed(mixed(seed + step) + ((sequence << 32 | head) + 1) * step)};
  }

  [[nodiscard]] constexpr unsigned of_query(unsigned query) const {
    return folded(query + static_cast<unsigned>(of_head));
  }
  [[nodiscard]] constexpr unsigned of_key(unsigned key) const {
    return folded(key + static_cast<unsigned>(of_head >> 32));
  }
  /// An odd factor on one side keeps it from being symmetric.
  static constexpr unsigned of_weight(unsigned of_query, unsigned of_key) {
    return scrambled(of_query * 0x9E3779B9 + of_key);
  }

 private:
  static constexpr unsigned scrambled(unsigned x) {
    x *= 0x7FEB352D;
    return (x ^ x >> 15) * 0x846CA68B;
  }
  static constexpr unsigned folded(unsigned x) {
    x = scrambled(x ^ x >> 16);
    return x ^ x >> 16;
  }
};

/// The fields that each block of split-KV leaves for the merge.
struct SplitRecord {
  enum Field {
    ends,  ///< Its first work tile ends one that an earlier slice began.
    rows,  ///< Of the work tile that it began and did not end; 0 if there is none. The rest say where they lie.
    batch,
    head,
    first_token,
    first_row,
    fields = 8
  };
};

}  // namespace tilemint::kernels
