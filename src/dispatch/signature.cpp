#include "dispatch/signature.hpp"

#include "base/fail.hpp"
#include "base/tensor/overlap.hpp"
#include "runtime/arguments.hpp"

namespace tilemint::dispatch {
namespace {

/// Whether each element of `out` is the very one that `input` broadcasts to it.
bool is_exactly(const Tensor& input, const Tensor& out) {
  bool is_same = input.data() == out.data() && size_of(input.dtype()) == size_of(out.dtype());
  for (int back = 1; is_same && back <= std::max(input.rank(), out.rank()); ++back) {
    const std::int64_t extent = back <= out.rank() ? out.extent(-back) : 1;
    is_same = extent == (back <= input.rank() ? input.extent(-back) : 1) &&
              (extent == 1 || input.stride(-back) == out.stride(-back));
  }
  return is_same;
}

void check_output(const Signature& call, const CallTensor& out) {
  if (out.tensor->is_read_only()) refuse("{}: {} is written by this call, but it is read-only", call.name(), out.name);
  if (overlaps_itself(*out.tensor)) {
    refuse("{}: the strides of {}, {}, make some of its elements share memory", call.name(), out.name,
           out.tensor->shape_text());
  }
  for (const CallTensor& other : call.tensors()) {
    const bool may_be_it = other.use == Use::in_place;
    if (&other == &out || (may_be_it && is_exactly(*other.tensor, *out.tensor))) continue;
    if (overlap(*other.tensor, *out.tensor)) {
      refuse("{}: {} is written, but shares memory with {}{}", call.name(), out.name, other.name,
             may_be_it ? ", without being exactly that tensor" : "");
    }
  }
}

}  // namespace

void Signature::tensor(std::string_view name, const Tensor& tensor, Use use) {
  // A call that works in place gets another key than the same call on separate tensors, so neither evicts the other.
  std::uint64_t alias = 0;
  while (alias < count_ && addresses_.items[alias] != tensor.data()) ++alias;
  addresses_.items[count_] = tensor.data();
  // Member by member, since GCC copies a temporary with loads that span its stores, which stalls.
  CallTensor& listed = tensors_.items[count_++];
  listed.name = {name.data(), name.size()};
  listed.tensor = &tensor;
  listed.use = use;
  const std::uint64_t alignment = reinterpret_cast<std::uintptr_t>(tensor.data()) % 16;
  key_.add(alias << 32 | alignment << 24 | static_cast<int>(tensor.dtype()) << 16 | tensor.rank() << 8 |
           (tensor.is_read_only() ? 3 : 2));
  key_.add_pairs(tensor.extents(), tensor.strides());
}

void Signature::extras(std::span<const Argument> extras, Use use) {
  key_.add(extras.size());
  if (code_ == nullptr || extras.size() != code_->extra_names.size()) return;  // the operation will refuse any
  for (std::size_t i = 0; i < extras.size(); ++i) {
    key_.add(extras[i].value.index());
    const auto add = [&]<class Value>(const Value& given) {
      if constexpr (std::is_same_v<Value, const Tensor*>) tensor(code_->extra_names[i], *given, use);
      if constexpr (std::is_arithmetic_v<Value>) value(given);
    };
    std::visit(add, extras[i].value);
  }
}

void check_memory(StreamRef stream, const Signature& call) {
  for (const auto& [name, tensor, use] : call.tensors()) {
    if (const auto why = runtime::why_unusable(stream, *tensor)) refuse("{}: {} {}", call.name(), name, *why);
  }
  for (const CallTensor& one : call.tensors()) {
    if (one.use == Use::write) check_output(call, one);
  }
  const Scratch scratch = call.scratch();
  if (scratch.data == nullptr) return;
  const auto bytes = static_cast<std::int64_t>(std::min<std::size_t>(scratch.bytes, std::size_t{1} << 48));
  const Tensor lent(scratch.data, DType::u8, {bytes});
  for (const auto& [name, tensor, use] : call.tensors()) {
    if (overlap(lent, *tensor)) {
      refuse("{}: the scratch, {} bytes at {}, shares memory with {}, at {}", call.name(), scratch.bytes, scratch.data,
             name, tensor->data());
    }
  }
}

}  // namespace tilemint::dispatch
