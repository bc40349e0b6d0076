#pragma once

#include <array>
#include <cstdint>

#include "tilemint/dtype.hpp"

namespace tilemint::driver {

/// A tensor and a box as TMA sees them, from the contiguous dimension outwards.
struct TensorMapShape {
  void* data = nullptr;
  DType dtype = DType::u8;
  unsigned rank = 0;
  bool rounds_to_tf32 = false;
  std::array<std::uint64_t, 5> extents{1, 1, 1, 1, 1};
  std::array<std::uint64_t, 5> stride_bytes{};  ///< The first is not used.
  std::array<std::uint32_t, 5> box{1, 1, 1, 1, 1};
};

/// Writes a CUtensorMap of 128 bytes, swizzled to the width of the box.
void encode_tensor_map(void* map, const TensorMapShape& shape);

/// Points an encoded map at another tensor of the same shape and strides.
void replace_tensor_map_address(void* map, void* data);

}  // namespace tilemint::driver
