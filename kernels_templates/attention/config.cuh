// The configuration of an attention kernel. The library includes this header too.
#pragma once

namespace tilemint::kernels {

/// The tile configuration, which a plan chooses.
struct AttentionTiling {
  int queries = 128;
  int keys = 128;
  int dim = 128;
  bool pack_gqa =
      false;           ///< GQA packing: a tile's rows run through all query heads of one KV head. It allows split-KV.
  bool staged = true;  ///< The output goes through shared memory.
  int query_stages = 1;
  int resident = 1;  ///< Blocks on a multiprocessor.

  bool operator==(const AttentionTiling&) const = default;
};

/// Where the keys and values of a sequence lie.
enum class KvLayout {
  dense,   ///< In a whole entry of the batch.
  varlen,  ///< Lengths or offsets on the device bound them, or the queries.
  paged,   ///< In the pages of a KV cache that a page table lists, up to a length.
};

}  // namespace tilemint::kernels
