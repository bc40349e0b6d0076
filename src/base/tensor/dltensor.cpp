#include "base/tensor/dltensor.hpp"

#include <bit>
#include <optional>

#include "base/fail.hpp"

namespace tilemint {
namespace {

std::optional<DType> dtype_from(tilemint_dtype dtype) {
  if (dtype.lanes != 1 || !std::has_single_bit(dtype.bits) || dtype.bits < 8 || dtype.bits > 64) return std::nullopt;
  const auto width = static_cast<std::size_t>(std::countr_zero(dtype.bits) - 3);
  using Widths = std::array<std::optional<DType>, 4>;
  switch (dtype.code) {
    case TILEMINT_DTYPE_INT: return Widths{DType::i8, DType::i16, DType::i32, DType::i64}[width];
    case TILEMINT_DTYPE_UINT: return Widths{DType::u8, DType::u16, DType::u32, DType::u64}[width];
    case TILEMINT_DTYPE_FLOAT: return Widths{std::nullopt, DType::f16, DType::f32, DType::f64}[width];
    case TILEMINT_DTYPE_BFLOAT: return Widths{std::nullopt, DType::bf16}[width];
    case TILEMINT_DTYPE_BOOL: return Widths{DType::boolean}[width];
    case TILEMINT_DTYPE_E4M3: return Widths{DType::e4m3}[width];
    case TILEMINT_DTYPE_E5M2: return Widths{DType::e5m2}[width];
    case TILEMINT_DTYPE_E8M0: return Widths{DType::e8m0}[width];
    default: return std::nullopt;
  }
}

}  // namespace

Tensor read_dltensor(const tilemint_tensor& tensor, std::string_view call, std::string_view name) {
  const int where = tensor.device.type;
  if (where != TILEMINT_DEVICE_CUDA && where != TILEMINT_DEVICE_CUDA_MANAGED) {
    refuse("{}: {} is {} (device type {}); copy it to the GPU", call, name,
           where == TILEMINT_DEVICE_HOST || where == 3 ? "in host memory" : "not on a CUDA device", where);
  }
  const auto dtype = dtype_from(tensor.dtype);
  if (!dtype) {
    refuse("{}: {} has an unknown type (code {}, {} bits, {} lanes)", call, name, tensor.dtype.code, tensor.dtype.bits,
           tensor.dtype.lanes);
  }
  if (tensor.ndim < 0 || tensor.ndim > Tensor::max_rank) {
    refuse("{}: {} has {} dimensions, but may have 0 to {}", call, name, tensor.ndim, Tensor::max_rank);
  }
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  if (rank > 0 && tensor.shape == nullptr) refuse("{}: the shape of {} is null", call, name);
  const char* const data =
      tensor.data == nullptr ? nullptr : static_cast<const char*>(tensor.data) + tensor.byte_offset;
  try {
    return {data, *dtype, std::span(tensor.shape, rank),
            std::span(tensor.strides, tensor.strides == nullptr ? 0 : rank)};
  } catch (const Error& error) {
    refuse("{}: {}: {}", call, name, error.what());
  }
}

tilemint_tensor dltensor_of(const Tensor& tensor, int device) {
  tilemint_dtype dtype{0, static_cast<std::uint8_t>(8 * size_of(tensor.dtype())), 1};
  while (dtype_from(dtype) != tensor.dtype()) ++dtype.code;
  return {tensor.data(),
          {TILEMINT_DEVICE_CUDA, device},
          tensor.rank(),
          dtype,
          tensor.extents().data(),
          tensor.strides().data(),
          0};
}

}  // namespace tilemint
