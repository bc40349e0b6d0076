// What a compiled kernel tells the library about itself. The library includes this header too: it reads a
// Description out of each cubin, and builds launches and argument checks from that alone.
#pragma once

namespace tile::abi {

inline constexpr int max_parameters = 64;
inline constexpr int max_rank = 5;
inline constexpr int max_split = 8;
/// A streaming kernel with a tile of one row can also run in the largest cluster that is not portable.
inline constexpr int max_row_split = 16;
inline constexpr int tensor_map_bytes = 128;

enum class Type : int {
  other,
  f64,
  f32,
  f16,
  bf16,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  boolean,
  e4m3,
  e5m2,
  e8m0,
  tf32
};

enum class Kind : int {
  scalar,
  pointer,      ///< A plain CUDA kernel's pointer.
  tensor,       ///< Passed as {data, extents[rank], strides[rank]}, with any strides.
  operand,      ///< Passed like a tensor, but moved in aligned 16-byte pieces along its contiguous dimension.
  enumeration,  ///< A plain CUDA kernel's; a scalar of its underlying type.
};

struct Parameter {
  Kind kind;
  Type type;
  int bytes;
  int offset;  ///< In the argument block.
  int rank;
  int writable;
  int column_major;  ///< An operand's contiguous dimension is the one before the last.
  int box_inner;     ///< Elements of the TMA box along the contiguous dimension; 0 if there is no tensor map.
  int box_outer;  ///< With 16 or more, a box of over 128 bytes a line is made of panels, which are one more dimension.
  int map_offset;
  int edge_map_offset;  ///< Of a second map, whose box has the lines that whole boxes leave over; 0 if there is none.
};

struct Description {
  int threads;  ///< 0 for a plain CUDA kernel, whose caller chooses.
  int shared_bytes;
  int cluster;
  int splits;           ///< Any number of blocks up to max_split may be launched as a cluster, to share a tile.
  int streaming;        ///< The kernel has no products, so short-lived blocks cost nothing extra.
  int overlaps_launch;  ///< It waits for its predecessor itself, as programmatic dependent launch needs.
  int tile_rows;
  int tile_cols;
  int argument_bytes;
  int fault_offset;  ///< Where a debug kernel takes the address of its fault word, or -1.
  int parameter_count;
  Parameter parameters[max_parameters];
};

/// Tensor maps have rank 3 or 5, which halves the number of copy instructions to wrap.
constexpr int map_rank(int rank) { return rank <= 3 ? 3 : max_rank; }

}  // namespace tile::abi
