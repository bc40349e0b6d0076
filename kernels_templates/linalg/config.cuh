// What the kernels of the factorizations and the library agree on. The library includes this header too.
#pragma once

namespace tilemint::kernels {

/// The order of the largest triangle that one kernel factors, or solves with.
inline constexpr int leaf_order = 128;
/// The right-hand sides that a block solves for.
inline constexpr int sides_in_block = 64;
/// The elements of shared memory that it takes for the triangle, in tiles of 8 x 8.
inline constexpr int triangle_elements = leaf_order * (leaf_order + 8) / 2;

/// The columns of a panel of LU or QR: one for each lane.
inline constexpr int panel_width = 32;
/// The rows of it that a block holds in registers.
inline constexpr int panel_block_rows = 256;
/// The slots of 16 bytes that a block has for its messages to the others, in each of two steps.
inline constexpr int mailbox_slots = 72;
/// The steps of one launch have tags that are less than this far apart.
inline constexpr int tags_in_launch = 64;

/// LAPACKE's status for a matrix with a NaN, which is minus the position of that argument.
inline constexpr int status_not_finite = -4;

/// Which elements copy_matrix takes from its source.
enum class MatrixPart {
  all,
  lower,       ///< The others become zeros.
  lower_only,  ///< The others are not written.
  unit_lower,  ///< Those below the diagonal. That gets ones, and the rest zeros.
};

}  // namespace tilemint::kernels
