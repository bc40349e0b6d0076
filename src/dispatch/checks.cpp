#include "dispatch/checks.hpp"

#include <algorithm>

namespace tilemint::dispatch {

void Refusals::keep(std::string_view message) {
  if (message.starts_with(call_) && message.substr(call_.size()).starts_with(": "))
    message.remove_prefix(call_.size() + 2);
  messages_.append(messages_.empty() ? "" : ". Also, ").append(message);
}

void Refusals::raise() const {
  if (!messages_.empty()) refuse("{}: {}", call_, messages_);
}

void check_rank(std::string_view call, const Named& tensor, int rank, std::string_view layout) {
  if (tensor.tensor->rank() == rank) return;
  refuse("{}: {} has {} dimensions ({}), but must be {}", call, tensor.name, tensor.tensor->rank(),
         tensor.tensor->shape_text(), layout);
}

void check_type(std::string_view call, const Named& tensor, DType dtype) {
  if (tensor.tensor->dtype() == dtype) return;
  refuse("{}: {} is {}, but must be {}", call, tensor.name, name_of(tensor.tensor->dtype()), name_of(dtype));
}

void check_extents(std::string_view call, const Named& tensor, const Named& model, int dropped_first,
                   int dropped_last) {
  const auto wanted =
      model.tensor->extents().subspan(dropped_first, model.tensor->rank() - dropped_first - dropped_last);
  if (std::ranges::equal(tensor.tensor->extents(), wanted)) return;
  refuse("{}: {} is {}, so {} must be {}, but it is {}", call, model.name, model.tensor->shape_text(), tensor.name,
         Tensor(nullptr, DType::u8, wanted).shape_text(), tensor.tensor->shape_text());
}

void check_has_rows(std::string_view call, const Named& tensor) {
  if (tensor.tensor->rank() == 0) refuse("{}: {} has no dimensions, but needs at least one", call, tensor.name);
}

void check_same_rows(std::string_view call, const Named& first, const Named& second) {
  const auto leading = [](const Named& one) { return one.tensor->extents().first(one.tensor->rank() - 1); };
  if (first.tensor->rank() == second.tensor->rank() && std::ranges::equal(leading(first), leading(second))) return;
  refuse("{}: {} is {}, and {} is {}; all but their last extents must match", call, first.name,
         first.tensor->shape_text(), second.name, second.tensor->shape_text());
}

void check_gradient(std::string_view call, const Named& gradient, const Named& of) {
  if (gradient.tensor == nullptr) return;
  if (of.tensor == nullptr) refuse("{}: there is a {}, but no {}", call, gradient.name, of.name);
  check_extents(call, gradient, of);
  check_type(call, gradient, of.tensor->dtype());
}

void check_size(std::string_view call, std::int64_t rows, std::int64_t cols) {
  if (std::max<double>(static_cast<double>(rows), 1) * std::max<double>(static_cast<double>(cols), 1) > 0x1p40)
    refuse("{}: {} rows of {} elements are larger than any memory", call, rows, cols);
}

void check_number_type(std::string_view call, std::string_view name, DType dtype) {
  if (is_float(dtype) || is_integer(dtype) || dtype == DType::boolean) return;
  refuse("{}: {} is {}, but must be bf16, f16, f32, f64, an integer or bool", call, name, name_of(dtype));
}

void check_index_type(std::string_view call, std::string_view name, DType dtype, std::int64_t greatest) {
  if (dtype != DType::i64 && dtype != DType::i32)
    refuse("{}: {} is {}, but must be i64 or i32", call, name, name_of(dtype));
  if (dtype == DType::i32 && greatest > INT32_MAX)
    refuse("{}: {} is i32, which cannot hold {}; use i64", call, name, greatest);
}

void check_f32(std::string_view call, std::string_view name, double value) {
  if (is_in_range(DType::f32, value)) return;
  refuse("{}: {} is {}, but the work is in f32, whose magnitudes range from 1.2e-38 to 3.4e+38", call, name, value);
}

Tensor unsqueezed(const Tensor& tensor, int dimension) {
  std::array<std::int64_t, Tensor::max_rank> extents{};
  std::array<std::int64_t, Tensor::max_rank> strides{};
  extents.fill(1);
  for (int d = 0; d < tensor.rank(); ++d) {
    extents.at(d < dimension ? d : d + 1) = tensor.extent(d);
    strides.at(d < dimension ? d : d + 1) = tensor.stride(d);
  }
  const std::size_t rank = tensor.extents().size() + 1;
  return {tensor.data(), tensor.dtype(), std::span<const std::int64_t>(extents.data(), rank),
          std::span<const std::int64_t>(strides.data(), rank)};
}

Tensor broadcast_to(const Tensor& tensor, Dims extents) {
  std::array<std::int64_t, Tensor::max_rank> sizes{};
  std::array<std::int64_t, Tensor::max_rank> strides{};
  const auto rank = static_cast<int>(extents.size());
  for (int back = 1; back <= rank; ++back) {
    const bool repeats = extent_from_end(tensor, back) == 1;
    sizes.at(rank - back) = repeats ? extents[rank - back] : tensor.extent(-back);
    strides.at(rank - back) = repeats ? 0 : tensor.stride(-back);
  }
  return {tensor.data(), tensor.dtype(), std::span<const std::int64_t>(sizes.data(), rank),
          std::span<const std::int64_t>(strides.data(), rank)};
}

const Tensor& absent(int rank) {
  static const std::array<Tensor, 5> tensors{{{nullptr, DType::i32, {0}},
                                              {nullptr, DType::i32, {0, 0}},
                                              {nullptr, DType::i32, {0, 0, 0}},
                                              {nullptr, DType::i32, {0, 0, 0, 0}},
                                              {nullptr, DType::i32, {0, 0, 0, 0, 0}}}};
  return tensors.at(rank - 1);
}

void aligned_field(Fields& fields, bool& aligned, std::int64_t rows, std::int64_t cols, DType dtype) {
  bool unaligned = !aligned;
  fields.optional("unaligned", unaligned, rows != 1 && cols % static_cast<std::int64_t>(16 / size_of(dtype)) != 0);
  aligned = !unaligned;
}

std::int64_t count_segments(std::string_view call, const Named& elements, const Tensor& offsets) {
  check_rank(call, elements, 1, "[elements], since there are offsets");
  check_rank(call, {"offsets", offsets}, 1, "[segments + 1]");
  if (offsets.size() == 0) refuse("{}: offsets is empty, but must have segments + 1 entries", call);
  return offsets.size() - 1;
}

void segment_fields(Fields& line, std::int64_t& rows, std::int64_t& cols, std::int64_t& segments, DType& offsets) {
  segments >= 0 ? line.optional("rows", rows, 1) : line.shown("rows", rows, 1);
  line.required("cols", cols);
  line.optional("segments", segments, -1);
  line.optional("offsets", offsets, DType::i32);
  if (segments >= 0 && rows != 1) refuse("with segments there is one row, whose cols are all the elements");
  if (segments < 0 && !line.peek("offsets").empty())
    refuse("offsets is the type of the offsets, and needs the field segments");
}

}  // namespace tilemint::dispatch
