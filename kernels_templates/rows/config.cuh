// The configuration of a softmax or normalisation kernel. The library includes this header too.
#pragma once

namespace tilemint::kernels {

enum class RowKind : unsigned char { softmax, rms_norm, layer_norm };

/// The tile configuration, which a plan chooses.
struct RowTiling {
  int rows = 1;
  int cols = 1024;
  int warps = 4;
  int resident = 1;        ///< Blocks on a multiprocessor.
  bool splits = false;     ///< The blocks of a cluster share a row.
  bool loops = false;      ///< Two passes: a block's part of a row may be wider than its tile, and is read twice.
  bool unaligned = false;  ///< Rows need not be dense, nor start and end at multiples of 16 bytes.
  bool repeats = false;    ///< Persistent: a block takes several rows in turn, and loads their weights once.

  bool operator==(const RowTiling&) const = default;
};

}  // namespace tilemint::kernels
