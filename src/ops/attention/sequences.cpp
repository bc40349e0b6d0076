#include "ops/attention/sequences.hpp"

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
  if (tensor.tensor->extent(0) != batch)
    refuse("{}: {} is {}, but the batch has {} sequences", call, tensor.name, tensor.tensor->shape_text(), batch);
}

Tensor by_head(const Tensor& tensor) { return tensor.rank() == 4 ? tensor : unsqueezed(tensor.transposed(0, 1), 0); }

}  // namespace tilemint::ops
