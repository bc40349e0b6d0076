#include "runtime/arguments.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/integers.hpp"
#include "base/tensor/dtype.hpp"
#include "driver/memory.hpp"
#include "driver/tensor_map.hpp"

namespace tilemint::runtime {
namespace {

using tile::abi::Kind;
using tile::abi::Parameter;
using tile::abi::Type;

static_assert(static_cast<int>(Type::f64) == static_cast<int>(DType::f64) + 1 &&
              static_cast<int>(Type::e8m0) == static_cast<int>(DType::e8m0) + 1);

DType dtype_of(const Parameter& parameter) {
  return parameter.type == Type::tf32 ? DType::f32 : static_cast<DType>(static_cast<int>(parameter.type) - 1);
}

bool is_contiguous(const Tensor& tensor) {
  std::int64_t step = 1;
  for (int d = tensor.rank() - 1; d >= 0; step *= tensor.extent(d--)) {
    if (tensor.extent(d) != 1 && tensor.stride(d) != step) return tensor.size() == 0;
  }
  return true;
}

std::string describe(const Argument& argument) {
  if (argument.is_address && std::holds_alternative<Bytes>(argument.value)) return "a null pointer";
  return std::visit(
      []<class Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, const Tensor*>) {
          return fmt::format("a tensor of {} {}", value->shape_text(), name_of(value->dtype()));
        } else if constexpr (std::is_same_v<Value, Bytes>) {
          return fmt::format("{} raw bytes", value.size);
        } else {
          return fmt::format(fmt::runtime(std::is_same_v<Value, double> ? "the float {}" : "the integer {}"), value);
        }
      },
      argument.value);
}

std::string describe(const Parameter& parameter) {
  if (parameter.type == Type::other) {
    return parameter.kind == Kind::pointer ? "a tensor" : fmt::format("a value of {} bytes", parameter.bytes);
  }
  const std::string_view type = name_of(dtype_of(parameter));
  if (is_scalar(parameter)) return fmt::format("a number that fits {}", type);
  if (parameter.kind == Kind::pointer) return fmt::format("a tensor of {}", type);
  return fmt::format("a tensor of {} with {} dimension{}", type, parameter.rank, parameter.rank == 1 ? "" : "s");
}

bool holds_integer(const Parameter& parameter, const Argument& argument) {
  const DType dtype = dtype_of(parameter);
  const bool is_signed = name_of(dtype).starts_with('i');
  const int bits = dtype == DType::boolean ? 1 : 8 * parameter.bytes - (is_signed ? 1 : 0);
  const std::uint64_t greatest = ~std::uint64_t{0} >> (64 - bits);
  if (const auto* value = std::get_if<std::int64_t>(&argument.value)) {
    return *value < 0 ? is_signed && ~static_cast<std::uint64_t>(*value) <= greatest
                      : static_cast<std::uint64_t>(*value) <= greatest;
  }
  const auto* value = std::get_if<std::uint64_t>(&argument.value);
  return value != nullptr && *value <= greatest;
}

bool holds_real(const Parameter& parameter, const Argument& argument) {
  const auto is_held = [&]<class Value>(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) return is_in_range(dtype_of(parameter), static_cast<double>(value));
    return false;
  };
  return std::visit(is_held, argument.value);
}

bool fits(const Parameter& parameter, const Argument& argument) {
  const auto* const* tensor = std::get_if<const Tensor*>(&argument.value);
  if (const auto* bytes = std::get_if<Bytes>(&argument.value)) {
    if (argument.is_address) return parameter.kind == Kind::pointer;
    const bool takes_bytes = parameter.kind == Kind::pointer || parameter.kind == Kind::enumeration ||
                             (parameter.kind == Kind::scalar && parameter.type == Type::other);
    return takes_bytes && bytes->data != nullptr && bytes->size == static_cast<std::size_t>(parameter.bytes);
  }
  if (is_scalar(parameter)) {
    return tensor == nullptr && parameter.type != Type::other &&
           (takes_real(parameter) ? holds_real(parameter, argument) : holds_integer(parameter, argument));
  }
  return tensor != nullptr && (parameter.type == Type::other || (*tensor)->dtype() == dtype_of(parameter)) &&
         (parameter.kind == Kind::pointer || (*tensor)->rank() == parameter.rank);
}

void write_scalar(const Parameter& parameter, const Argument& argument, std::byte* to) {
  const auto write = [&]<class Value>(const Value& value) {
    if constexpr (std::is_same_v<Value, Bytes>) {
      std::memcpy(to, value.data, value.size);
    } else if constexpr (std::is_arithmetic_v<Value>) {
      if (takes_real(parameter)) return write_number(dtype_of(parameter), to, static_cast<double>(value));
      std::memcpy(to, &value, static_cast<std::size_t>(parameter.bytes));  // the low bytes come first
    }
  };
  std::visit(write, argument.value);
}

/// The lines of the edge map's box; 0 if the tensor needs no such map.
std::uint32_t edge_lines(const Parameter& parameter, const Tensor& tensor) {
  if (parameter.edge_map_offset == 0) return 0;
  return static_cast<std::uint32_t>(tensor.extent(parameter.column_major != 0 ? -1 : -2) % parameter.box_outer);
}

constexpr std::int64_t panel_bytes = 128;

/// Whether its box has several panels; see InOneCopy.
bool copies_panels(const Parameter& parameter) {
  return parameter.box_outer >= 16 &&
         parameter.box_inner * static_cast<std::int64_t>(size_of(dtype_of(parameter))) > panel_bytes;
}

void write_tensor_maps(const Parameter& parameter, const Tensor& tensor, std::byte* block) {
  driver::TensorMapShape shape;
  shape.dtype = tensor.dtype();
  shape.rank = static_cast<unsigned>(tile::abi::map_rank(parameter.rank));
  shape.rounds_to_tf32 = parameter.type == Type::tf32 && parameter.writable == 0;
  shape.box[0] = static_cast<std::uint32_t>(parameter.box_inner);
  shape.box[1] = static_cast<std::uint32_t>(parameter.box_outer);
  // The kernel steers clear of the one element that stands in for an empty tensor.
  shape.data = tensor.size() == 0 ? reinterpret_cast<void*>(256) : tensor.data();  // NOLINT(performance-no-int-to-ptr)
  for (int i = 0; i < parameter.rank && tensor.size() > 0; ++i) {
    const int dimension = -1 - (parameter.column_major != 0 && i < 2 ? 1 - i : i);
    const std::int64_t extent = tensor.extent(dimension);
    shape.extents[i] = static_cast<std::uint64_t>(extent);
    shape.stride_bytes[i] =
        extent == 1 ? 0 : static_cast<std::uint64_t>(tensor.stride(dimension)) * size_of(shape.dtype);
  }
  if (copies_panels(parameter)) {
    const auto panel = static_cast<std::uint32_t>(panel_bytes / size_of(shape.dtype));
    shape.box[2] = std::exchange(shape.box[0], panel) / panel;
    if (tensor.size() > 0) shape.extents[2] = std::exchange(shape.extents[0], panel) / panel;
    shape.stride_bytes[2] = panel_bytes;
  }
  driver::encode_tensor_map(block + parameter.map_offset, shape);
  shape.box[1] = edge_lines(parameter, tensor);
  if (shape.box[1] > 0) driver::encode_tensor_map(block + parameter.edge_map_offset, shape);
}

}  // namespace

bool takes_real(const Parameter& parameter) {
  return is_float(dtype_of(parameter)) || is_storage_only(dtype_of(parameter));
}

void check_arguments(const Loaded& kernel, std::span<const Argument> arguments) {
  const auto count = static_cast<std::size_t>(kernel.description.parameter_count);
  if (arguments.size() != count)
    refuse("{} takes {} arguments, but was given {}", kernel.name, count, arguments.size());
  for (std::size_t i = 0; i < count; ++i) {
    const Parameter& parameter = kernel.description.parameters[i];
    if (!fits(parameter, arguments[i])) {
      refuse("{}: argument {} must be {}, but is {}", kernel.name, i + 1, describe(parameter), describe(arguments[i]));
    }
    const auto* const* given = std::get_if<const Tensor*>(&arguments[i].value);
    if (given != nullptr && parameter.writable != 0 && (*given)->is_read_only()) {
      refuse(
          "{}: argument {} is read-only, but its parameter is writable; declare it const if the kernel only reads it",
          kernel.name, i + 1);
    }
    if (given != nullptr && parameter.kind == Kind::pointer && !arguments[i].is_address && !is_contiguous(**given)) {
      refuse(
          "{}: argument {} is not contiguous, and its parameter is a pointer, which has no strides. Pass a contiguous "
          "copy; or Address(tensor), if the kernel knows the strides",
          kernel.name, i + 1);
    }
    if (parameter.kind != Kind::operand) continue;
    const Tensor& tensor = **given;
    if (std::ranges::max(tensor.extents()) > max_operand_extent) {
      refuse("{}: argument {} is {}, but an extent of an Input or Output is at most {}", kernel.name, i + 1,
             tensor.shape_text(), max_operand_extent);
    }
    const auto line_bytes =
        tensor.extent(parameter.column_major != 0 ? -2 : -1) * static_cast<std::int64_t>(size_of(tensor.dtype()));
    if (copies_panels(parameter) && line_bytes % panel_bytes != 0) {
      refuse("{}: argument {} has lines of {} bytes, but those of an InOneCopy input are a multiple of {}", kernel.name,
             i + 1, line_bytes, panel_bytes);
    }
  }
}

std::optional<std::string> why_unusable(StreamRef stream, const Tensor& tensor) {
  if (tensor.size() == 0) return std::nullopt;
  if (!is_aligned(tensor.data(), size_of(tensor.dtype()))) {
    return fmt::format("is at {}, which is not aligned to its {} elements", tensor.data(), name_of(tensor.dtype()));
  }
  return driver::why_unusable(stream, tensor.data());
}

void write_arguments(const tile::abi::Description& description, std::span<const Argument> arguments, std::byte* block) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& parameter = description.parameters[i];
    std::byte* const to = block + parameter.offset;
    const auto* const* given = std::get_if<const Tensor*>(&arguments[i].value);
    if (given == nullptr) {
      write_scalar(parameter, arguments[i], to);
      continue;
    }
    const Tensor& tensor = **given;
    void* const data = tensor.data();
    std::memcpy(to, &data, sizeof data);
    if (parameter.kind == Kind::pointer) continue;
    const std::size_t list_bytes = tensor.extents().size_bytes();
    std::memcpy(to + sizeof data, tensor.extents().data(), list_bytes);
    std::memcpy(to + sizeof data + list_bytes, tensor.strides().data(), list_bytes);
    if (parameter.box_inner > 0) write_tensor_maps(parameter, tensor, block);
  }
}

void move_argument(const Parameter& parameter, void* data, std::byte* block) {
  std::byte* const stored = block + parameter.offset;
  if (std::memcmp(stored, &data, sizeof data) == 0) return;
  if (parameter.box_inner > 0) driver::replace_tensor_map_address(block + parameter.map_offset, data);
  if (parameter.edge_map_offset != 0) {
    std::int64_t lines = 0;
    const int dimension = parameter.rank - (parameter.column_major != 0 ? 1 : 2);
    std::memcpy(&lines, stored + sizeof data + static_cast<std::size_t>(dimension) * sizeof lines, sizeof lines);
    if (lines % parameter.box_outer != 0) driver::replace_tensor_map_address(block + parameter.edge_map_offset, data);
  }
  std::memcpy(stored, &data, sizeof data);
}

}  // namespace tilemint::runtime
