// The enums that a kernel's configuration may hold. The library includes this header too.
#pragma once

namespace tile {

/// Which dimension of a matrix is contiguous: in a row-major one, the elements of a row are neighbours.
enum class Order { row_major, column_major };
inline constexpr Order row_major = Order::row_major;
inline constexpr Order column_major = Order::column_major;

/// Tensor cores keep only about 14 bits of a sum of fp8 products. `accurate` promotes it to float every 128 of k.
enum class Summing { accurate, fast };

/// How a kernel on Hopper keeps the tensor cores busy while a warpgroup does other work. Other lowerings ignore it.
enum class Overlap {
  none,           ///< The warpgroups share each tile, and cover only one another's waits.
  ping_pong,      ///< Two warpgroups take alternate tiles, so that one's epilogue runs beside the other's main loop.
  double_buffer,  ///< A warpgroup promotes one partial sum while the tensor cores make its next.
};

}  // namespace tile
