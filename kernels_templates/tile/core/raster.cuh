// The order in which a product's tiles are numbered. The library includes this header too, for its cost model.
#pragma once

namespace tile::detail {

/// Swizzled rasterization: tiles are numbered down the columns of a band of so many rows. The blocks that run at one
/// time then cover a near square, which needs the fewest bytes of the two operands in L2.
inline constexpr int band_extent = 2048;

/// A tall and narrow product is numbered along its rows instead, so that neighbours share the larger operand.
template <class Integer>
constexpr bool goes_along_rows(Integer rows, Integer cols) {
  return cols <= band_extent && cols < rows;
}

}  // namespace tile::detail
