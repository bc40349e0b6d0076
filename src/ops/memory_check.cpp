#include "ops/memory_check.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/tensor/overlap.hpp"
#include "runtime/arguments.hpp"

namespace tilemint::ops {
namespace {

bool is_exactly(const Tensor& a, const Tensor& b) {
  bool is_same = a.data() == b.data() && size_of(a.dtype()) == size_of(b.dtype()) && a.rank() == b.rank();
  for (int d = 0; is_same && d < a.rank(); ++d)
    is_same = a.extent(d) == b.extent(d) && (a.extent(d) == 1 || a.stride(d) == b.stride(d));
  return is_same;
}

}  // namespace

void check_writable(std::string_view call, const Named& written) {
  if (written.tensor->is_read_only()) refuse("{}: {} is written by this call, but it is read-only", call, written.name);
}

void check_memory(std::string_view call, StreamRef stream, std::span<const Named> tensors, std::size_t written,
                  InPlace in_place) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto& [name, tensor] = tensors[i];
    if (tensor == nullptr) continue;
    if (const auto why = runtime::why_unusable(stream, *tensor)) refuse("{}: {} {}", call, name, *why);
    if (i < written) check_writable(call, tensors[i]);
    if (i < written && overlaps_itself(*tensor))
      refuse("{}: the strides of {}, {}, make some of its elements share memory", call, name, tensor->shape_text());
    for (const Named& result : tensors.first(std::min(i, written))) {
      const bool may_be_it = in_place == InPlace::allowed && i >= written;
      if (result.tensor == nullptr || (may_be_it && is_exactly(*tensor, *result.tensor))) continue;
      if (overlap(*tensor, *result.tensor)) {
        refuse("{}: {} is written, but shares memory with {}{}", call, result.name, name,
               may_be_it ? ", without being exactly that tensor" : "");
      }
    }
  }
}

void check_scratch(std::string_view call, Scratch scratch, std::span<const Named> tensors) {
  if (scratch.data == nullptr) return;
  const auto bytes = static_cast<std::int64_t>(std::min<std::size_t>(scratch.bytes, std::size_t{1} << 48));
  const Tensor lent(scratch.data, DType::u8, {bytes});
  for (const auto& [name, tensor] : tensors) {
    if (tensor != nullptr && overlap(lent, *tensor)) {
      refuse("{}: the scratch, {} bytes at {}, shares memory with {}, at {}", call, scratch.bytes, scratch.data, name,
             tensor->data());
    }
  }
}

}  // namespace tilemint::ops
