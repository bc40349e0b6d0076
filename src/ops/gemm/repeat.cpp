#include "ops/gemm/repeat.hpp"

#include <bit>
#include <utility>

#include "base/settings.hpp"
#include "base/tensor/overlap.hpp"
#include "driver/device_fault.hpp"
#include "driver/memory.hpp"
#include "ops/memo.hpp"

namespace tilemint::ops {

struct RepeatedGemm::Record {
  struct Place {
    const tile::abi::Parameter* parameter;
    ByteRange range;  ///< From the tensor's own address.
    std::intptr_t
        from_out;  ///< A distance from the output at which it is known to be allowed, though their ranges meet.
  };

  const runtime::Loaded* kernel = nullptr;
  driver::LaunchShape shape;
  ByteRange out_range{};
  std::array<Place, max_tensors> places{};
  alignas(64) std::array<std::byte, 1536> block{};
};

namespace {

std::intptr_t address_of(const Tensor& tensor) { return reinterpret_cast<std::intptr_t>(tensor.data()); }

bool meets(Scratch scratch, const Tensor& tensor, ByteRange range) {
  const std::intptr_t distance = address_of(tensor) - reinterpret_cast<std::intptr_t>(scratch.data);
  return distance + range.end > 0 && std::cmp_less(distance + range.begin, scratch.bytes);
}

}  // namespace

RepeatedGemm::RepeatedGemm(const StreamRef& stream, const Tensor& a, const Tensor& b, const Tensor& out,
                           const GemmOptions& options, const Tensor* offsets)
    : stream_(stream), out_(out), scratch_(options.scratch) {
  if (options.epilogue || !options.extras.empty() || options.emulate || options.scratch_limit != 0 || options.moduli)
    return;
  if ((options.c && !options.beta) || out.is_read_only()) return;  // it is to be refused
  const double beta = options.beta.value_or(0);
  key_[words_++] = reinterpret_cast<std::intptr_t>(&settings());
  key_[words_++] = std::bit_cast<std::int64_t>(options.alpha);
  key_[words_++] = std::bit_cast<std::int64_t>(beta);
  const Target& target = stream.target();
  key_[words_++] = std::int64_t{target.sm_count} << 32 | target.cluster_blocks << 24 | stream.device().index() << 16 |
                   static_cast<int>(options.activation) << 4 | (options.zero_outside ? 8 : 0) |
                   (options.fast_sums ? 4 : 0) | (options.tf32 ? 2 : 0) | (options.batch_invariant ? 1 : 0);
  add(a, 1);
  add(b, 2);
  if (options.gate) add(*options.gate, 3);
  add(out, 4);
  if (options.c && beta != 0) add(*options.c, 5);
  if (options.bias) add(*options.bias, 6);
  if (options.gate_bias) add(*options.gate_bias, 7);
  if (options.residual) add(*options.residual, 8);
  first_scale_ = count_;
  if (options.scale_a) add(*options.scale_a, 9);
  if (options.scale_b) add(*options.scale_b, 10);
  if (options.scale_gate) add(*options.scale_gate, 11);
  if (offsets != nullptr) add(*offsets, 12);
  if (words_ <= key_.size()) record_ = &Memo<Key, Record, 7>::at(key_);
}

void RepeatedGemm::add(const Tensor& tensor, std::int64_t tag) {
  tensors_[count_++] = &tensor;
  const std::size_t rank = tensor.extents().size();
  std::size_t at = std::exchange(words_, words_ + 1 + 2 * rank);
  if (words_ > key_.size()) return;
  key_[at++] = tag << 24 | static_cast<int>(tensor.dtype()) << 16 | tensor.rank() << 8 | (address_of(tensor) & 15);
  for (std::size_t d = 0; d < rank; ++d) {
    key_[at++] = tensor.extents()[d];
    key_[at++] = tensor.strides()[d];
  }
}

bool RepeatedGemm::launch() const {
  if (record_ == nullptr || record_->kernel == nullptr) return false;
  Record& record = *record_;
  const driver::CallScope scope(stream_.device());
  for (std::size_t i = 0; i < count_; ++i) {
    const Record::Place& place = record.places[i];
    const std::intptr_t distance = address_of(*tensors_[i]) - address_of(out_);
    const bool apart =
        distance + place.range.end <= record.out_range.begin || record.out_range.end <= distance + place.range.begin;
    void* const data = tensors_[i]->data();
    if ((!apart && distance != place.from_out) || driver::why_unusable(stream_, data)) return false;
    if (scratch_.data != nullptr && meets(scratch_, *tensors_[i], place.range)) return false;
    runtime::move_argument(*place.parameter, data, record.block.data());
  }
  void* parameter = record.block.data();
  record.kernel->function.launch(stream_, record.shape, &parameter, record.kernel->name);
  return true;
}

void RepeatedGemm::remember(const runtime::Loaded& kernel, const driver::LaunchShape& shape,
                            std::span<const Argument> arguments, bool swapped, bool swaps_scales) const {
  const tile::abi::Description& description = kernel.description;
  if (record_ == nullptr || description.fault_offset >= 0 || tensors_[0]->size() == 0) return;
  // A log callback may have called in since the record was found.
  Record& record = Memo<Key, Record, 7>::at(key_);
  if (static_cast<std::size_t>(description.argument_bytes) > record.block.size()) return;
  record.kernel = nullptr;
  runtime::write_arguments(description, arguments, record.block.data());
  std::size_t next = 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!std::holds_alternative<const Tensor*>(arguments[i].value)) continue;
    const std::size_t pair = swaps_scales && next >= first_scale_ ? first_scale_ : 0;
    const std::size_t own = swapped && next < pair + 2 ? 2 * pair + 1 - next : next;
    record.places[own] = {&description.parameters[i], byte_range(*tensors_[own]),
                          address_of(*tensors_[own]) - address_of(out_)};
    ++next;
  }
  record.out_range = byte_range(out_);
  record.shape = shape;
  record.kernel = &kernel;
}

}  // namespace tilemint::ops
