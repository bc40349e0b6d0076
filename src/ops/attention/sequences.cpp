#include "ops/attention/sequences.hpp"

#include <cmath>

namespace tilemint::ops {

void check_rows(std::string_view call, std::int64_t batch, std::int64_t heads, std::int64_t tokens) {
  if (static_cast<double>(batch) * static_cast<double>(heads) * static_cast<double>(tokens) > max_length) {
    refuse("{}: a batch of {} with {} heads and {} tokens has more than {} rows", call, batch, heads, tokens,
           max_length);
  }
}

std::int64_t count_sequences(std::string_view call, const Named& offsets) {
  check_rank(call, offsets, 1, "[batch + 1]");
  check_type(call, offsets, DType::i32);
  if (offsets.tensor->size() == 0) refuse("{}: {} is empty, but must have batch + 1 entries", call, offsets.name);
  return offsets.tensor->size() - 1;
}

void check_per_sequence(std::string_view call, const Named& tensor, int rank, std::int64_t batch) {
  if (tensor.tensor == nullptr) return;
  check_rank(call, tensor, rank, rank == 1 ? "[batch]" : "[batch, pages of a sequence]");
  check_type(call, tensor, DType::i32);
  if (batch >= 0 && tensor.tensor->extent(0) != batch)
    refuse("{}: {} is {}, but the batch has {} sequences", call, tensor.name, tensor.tensor->shape_text(), batch);
}

void check_all_but_last(std::string_view call, const Named& tensor, const Named& model, std::int64_t last) {
  std::vector wanted(model.tensor->extents().begin(), model.tensor->extents().end());
  wanted.back() = last;
  if (std::ranges::equal(tensor.tensor->extents(), wanted)) return;
  refuse("{}: {} is {}, so {} must be {}, but it is {}", call, model.name, model.tensor->shape_text(), tensor.name,
         Tensor(nullptr, DType::u8, wanted).shape_text(), tensor.tensor->shape_text());
}

void check_per_head(std::string_view call, const Named& tensor, std::int64_t batch, std::int64_t heads) {
  if (tensor.tensor == nullptr) return;
  check_type(call, tensor, DType::f32);
  const auto fits = [&](int back, std::int64_t extent) {
    return extent_from_end(*tensor.tensor, back) == 1 || extent_from_end(*tensor.tensor, back) == extent;
  };
  if (tensor.tensor->rank() > 2 || !fits(1, heads) || !fits(2, batch))
    refuse("{}: {} is {}, but must broadcast to {}x{}", call, tensor.name, tensor.tensor->shape_text(), batch, heads);
}

void check_scale(std::string_view call, std::string_view name, double value) {
  check_f32(call, name, value);
  if (!(value >= 0 && std::isfinite(value)))
    refuse("{}: {} is {}, but must be finite and not negative", call, name, value);
}

Tensor by_head(const Tensor& tensor) { return tensor.rank() == 4 ? tensor : unsqueezed(tensor.transposed(0, 1), 0); }

}  // namespace tilemint::ops
