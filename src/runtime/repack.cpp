#include "runtime/repack.hpp"

#include <utility>

#include "base/immortal.hpp"
#include "base/integers.hpp"
#include "base/once_table.hpp"
#include "base/tensor/dtype.hpp"
#include "runtime/repack_warning.hpp"

namespace tilemint::runtime {
namespace {

using Sizes = std::array<std::int64_t, Tensor::max_rank>;

/// Rows start at multiples of 128 bytes, so that each piece of a tile is one whole cache line.
std::int64_t padded_length(std::int64_t length, DType dtype) {
  const auto element_bytes = static_cast<std::int64_t>(size_of(dtype));
  return round_up(length, (length * element_bytes > 512 ? 128 : 16) / element_bytes);
}

Dims first(const Sizes& sizes, int count) { return std::span(sizes.data(), static_cast<std::size_t>(count)); }

/// The tensor as raw bits with the contiguous dimension last, and with one copy of each matrix that `model` broadcasts.
Tensor distinct_rows(const Tensor& tensor, const Tensor& model, bool column_major) {
  Sizes extents{};
  for (int d = 0; d < tensor.rank(); ++d)
    extents[d] = d < tensor.rank() - 2 && model.stride(d) == 0 ? 1 : tensor.extent(d);
  const Tensor rows(tensor.data(), unsigned_of(size_of(tensor.dtype())), first(extents, tensor.rank()),
                    tensor.strides());
  return column_major ? rows.transposed() : rows;
}

void copy_operand(StreamRef stream, const Tensor& from, const Tensor& to, bool column_major, bool crosswise) {
  const auto [source, destination] = copy_operands(from, to, column_major);
  const Loaded& kernel = load(copy_kernel(from.dtype(), from.rank(), crosswise), stream.device());
  const std::array<Argument, 2> arguments{source, destination};
  launch(kernel, stream, arguments, shape_for(kernel, stream, arguments, {}));
}

const Tensor* unaligned_operand(const tile::abi::Parameter& parameter, const Argument& argument) {
  if (parameter.kind != tile::abi::Kind::operand) return nullptr;
  const Tensor* const tensor = std::get<const Tensor*>(argument.value);
  return is_aligned_operand(*tensor, parameter.column_major != 0, parameter.writable != 0) ? nullptr : tensor;
}

void warn_of_copies(const Loaded& kernel, std::span<const Argument> arguments) {
  std::string problem = kernel.name;
  std::vector<RepackedOperand> operands;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const bool column_major = kernel.description.parameters[i].column_major != 0;
    if (const Tensor* tensor = unaligned_operand(kernel.description.parameters[i], arguments[i])) {
      problem += (operands.empty() ? " with " : " and ") + tensor->shape_text();
      operands.push_back({fmt::format("argument {}", i + 1), packed_bytes(*tensor, column_major), column_major,
                          kernel.description.parameters[i].writable != 0});
    }
  }
  warn_of_repacking(problem, operands);
}

}  // namespace

bool is_aligned_operand(const Tensor& tensor, bool column_major, bool written) {
  if (tensor.size() == 0) return true;
  const auto element_bytes = static_cast<std::int64_t>(size_of(tensor.dtype()));
  const std::size_t contiguous = tensor.extents().size() - (column_major ? 2 : 1);
  // TMA clips its stores only to whole pieces of 16 bytes, and would write into the gap after a row.
  if (written && tensor.extents()[contiguous] * element_bytes % 16 != 0) return false;
  for (std::size_t d = 0; d < tensor.extents().size(); ++d) {
    if (tensor.extents()[d] == 1) continue;
    const std::int64_t bytes = tensor.strides()[d] * element_bytes;
    if (d == contiguous ? bytes != element_bytes : bytes % 16 != 0 || bytes < 0 || bytes >> 40 != 0) return false;
  }
  return is_aligned(tensor.data(), 16);
}

std::size_t packed_bytes(const Tensor& tensor, bool column_major) {
  if (tensor.size() == 0) return 0;
  const Tensor rows = distinct_rows(tensor, tensor, column_major);
  const std::int64_t bytes = rows.size() / rows.extent(-1) * padded_length(rows.extent(-1), rows.dtype()) *
                             static_cast<std::int64_t>(size_of(rows.dtype()));
  return static_cast<std::size_t>(round_up(bytes, scratch_alignment));
}

Tensor packed_like(const Tensor& tensor, bool column_major, void* data) {
  const int rank = tensor.rank();
  const int inner = rank - (column_major ? 2 : 1);
  const int outer = rank - (column_major ? 1 : 2);
  Sizes strides{};
  strides[inner] = 1;
  strides[outer] = padded_length(tensor.extent(inner), tensor.dtype());
  std::int64_t next = strides[outer] * tensor.extent(outer);
  for (int d = rank - 3; d >= 0; --d) {
    if (tensor.stride(d) != 0) strides[d] = std::exchange(next, next * tensor.extent(d));
  }
  return {data, tensor.dtype(), tensor.extents(), first(strides, rank)};
}

bool leans_column_major(const Tensor& tensor) {
  return tensor.extent(-1) == 1 || (tensor.extent(-2) > 1 && std::abs(tensor.stride(-2)) < std::abs(tensor.stride(-1)));
}

const Kernel& copy_kernel(DType dtype, int rank, bool crosswise) {
  return immortal<OnceTable<std::tuple<DType, int, bool>, Kernel>>().get(
      {unsigned_of(size_of(dtype)), rank, crosswise}, [&] {
        return builtin_template("#include \"copy.cuh\"")
            .instantiate("copy", {{"T", unsigned_of(size_of(dtype))}, {"rank", rank}, {"crosswise", crosswise}});
      });
}

std::array<Tensor, 2> copy_operands(const Tensor& from, const Tensor& to, bool column_major) {
  return {distinct_rows(from, to, column_major), distinct_rows(to, to, column_major)};
}

std::size_t repacking_bytes(const tile::abi::Description& description, std::span<const Argument> arguments) {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const tile::abi::Parameter& parameter = description.parameters[i];
    if (const Tensor* tensor = unaligned_operand(parameter, arguments[i]))
      bytes += packed_bytes(*tensor, parameter.column_major != 0);
  }
  return bytes;
}

std::vector<Repack> repacks_for(const tile::abi::Description& description, std::span<const Argument> arguments) {
  std::vector<Repack> repacks;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const tile::abi::Parameter& parameter = description.parameters[i];
    if (const Tensor* tensor = unaligned_operand(parameter, arguments[i]))
      repacks.push_back(
          {tensor->dtype(), tensor->rank(), leans_column_major(*tensor) != (parameter.column_major != 0)});
  }
  return repacks;
}

void launch_repacking(const Loaded& kernel, StreamRef stream, std::span<const Argument> arguments,
                      const driver::LaunchShape& shape, Scratch scratch) {
  const std::size_t bytes = repacking_bytes(kernel.description, arguments);
  if (bytes == 0) return launch(kernel, stream, arguments, shape);
  if (bytes >= large_operand_bytes) warn_of_copies(kernel, arguments);

  const CallScratch memory(stream, scratch, bytes, kernel.name);
  auto* next = static_cast<std::byte*>(memory.data());
  std::array<std::optional<Tensor>, tile::abi::max_parameters> packed;
  std::array<Argument, tile::abi::max_parameters> passed;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const bool column_major = kernel.description.parameters[i].column_major != 0;
    passed[i] = arguments[i];
    if (const Tensor* tensor = unaligned_operand(kernel.description.parameters[i], arguments[i])) {
      // An Output is copied in too, since the kernel need not write all of it.
      passed[i] = packed[i].emplace(packed_like(*tensor, column_major, next));
      next += packed_bytes(*tensor, column_major);
      copy_operand(stream, *tensor, *packed[i], column_major, leans_column_major(*tensor) != column_major);
    }
  }
  launch(kernel, stream, std::span(passed.data(), arguments.size()), shape);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (packed[i] && kernel.description.parameters[i].writable != 0) {
      const bool column_major = kernel.description.parameters[i].column_major != 0;
      const Tensor& tensor = *std::get<const Tensor*>(arguments[i].value);
      copy_operand(stream, *packed[i], tensor, column_major, leans_column_major(tensor) != column_major);
    }
  }
}

}  // namespace tilemint::runtime
