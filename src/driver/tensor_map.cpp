#include "driver/tensor_map.hpp"

#include <cstring>

#include "driver/api.hpp"

namespace tilemint::driver {
namespace {

/// Only a reducing store looks at more than the size, and it adds integers alike with and without a sign.
CUtensorMapDataType map_type_of(DType dtype) {
  if (dtype == DType::f32) return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  if (dtype == DType::f16) return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  if (dtype == DType::bf16) return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  switch (size_of(dtype)) {
    case 1: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2: return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4: return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  }
}

/// Drivers up to CUDA 13.1 set a bit for tensors of under 128 KiB with which Blackwell may fault. Hopper ignores it.
void clear_bit_of_small_tensor(CUtensorMap& map, const TensorMapShape& shape) {
  std::uint64_t bytes = shape.extents[0] * size_of(shape.dtype);
  for (unsigned d = 1; d < shape.rank; ++d) bytes += (shape.extents[d] - 1) * shape.stride_bytes[d];
  if (api().version <= 13010 && bytes < 128 * 1024) map.opaque[85 / 64] &= ~(std::uint64_t{1} << 85 % 64);
}

}  // namespace

void encode_tensor_map(void* map, const TensorMapShape& shape) {
  constexpr std::array<cuuint32_t, 5> every_element{1, 1, 1, 1, 1};
  const std::size_t width = shape.box[0] * size_of(shape.dtype);
  const CUtensorMapSwizzle swizzle = width > 128    ? CU_TENSOR_MAP_SWIZZLE_NONE
                                     : width == 128 ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : width == 64  ? CU_TENSOR_MAP_SWIZZLE_64B
                                                    : CU_TENSOR_MAP_SWIZZLE_32B;
  const CUtensorMapDataType type = shape.rounds_to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : map_type_of(shape.dtype);
  CUtensorMap aligned;
  check(api().cuTensorMapEncodeTiled(&aligned, type, shape.rank, shape.data, shape.extents.data(),
                                     shape.stride_bytes.data() + 1, shape.box.data(), every_element.data(),
                                     CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                     CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a tensor to TMA");
  clear_bit_of_small_tensor(aligned, shape);
  std::memcpy(map, &aligned, sizeof aligned);
}

void replace_tensor_map_address(void* map, void* data) {
  CUtensorMap aligned;
  std::memcpy(&aligned, map, sizeof aligned);
  check(api().cuTensorMapReplaceAddress(&aligned, data), "describe a tensor to TMA");
  std::memcpy(map, &aligned, sizeof aligned);
}

}  // namespace tilemint::driver
