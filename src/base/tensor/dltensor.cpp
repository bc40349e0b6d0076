#include "base/tensor/dltensor.hpp"

#include <bit>
#include <optional>

#include "base/fail.hpp"

namespace tilemint {
namespace {

/// By DLPack's code, and then for 8, 16, 32 and 64 bits.
constexpr auto dtypes = [] {
  std::array<std::array<std::optional<DType>, 4>, TILEMINT_DTYPE_E8M0 + 1> all{};
  all[TILEMINT_DTYPE_INT] = {DType::i8, DType::i16, DType::i32, DType::i64};
  all[TILEMINT_DTYPE_UINT] = {DType::u8, DType::u16, DType::u32, DType::u64};
  all[TILEMINT_DTYPE_FLOAT] = {std::nullopt, DType::f16, DType::f32, DType::f64};
  all[TILEMINT_DTYPE_BFLOAT] = {std::nullopt, DType::bf16};
  all[TILEMINT_DTYPE_BOOL] = {DType::boolean};
  all[TILEMINT_DTYPE_E4M3] = {DType::e4m3};
  all[TILEMINT_DTYPE_E5M2] = {DType::e5m2};
  all[TILEMINT_DTYPE_E8M0] = {DType::e8m0};
  return all;
}();

std::optional<DType> dtype_from(tilemint_dtype dtype) {
  const unsigned width = std::countr_zero(dtype.bits) - 3;
  if (dtype.lanes != 1 || dtype.code >= dtypes.size() || width > 3 || dtype.bits != 8 << width) return std::nullopt;
  return dtypes[dtype.code][width];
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
