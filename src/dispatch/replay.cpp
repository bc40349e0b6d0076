#include "dispatch/replay.hpp"

#include <cstring>

#include "base/integers.hpp"
#include "driver/memory.hpp"
#include "runtime/scratch.hpp"

namespace tilemint::dispatch {
namespace {

std::intptr_t address_of(const void* pointer) { return reinterpret_cast<std::intptr_t>(pointer); }

bool meet(std::intptr_t first, ByteRange of_first, std::intptr_t second, ByteRange of_second) {
  return std::max(first + of_first.begin, second + of_second.begin) <
         std::min(first + of_first.end, second + of_second.end);
}

}  // namespace

Replay::Replay(const Signature& call, Scratch scratch, std::size_t usual_scratch_bytes)
    : tensors_(call.addresses().begin(), call.addresses().end()),
      scratch_(scratch.data),
      usual_scratch_bytes_(usual_scratch_bytes) {
  const std::span<const CallTensor> tensors = call.tensors();
  regions_.reserve(tensors.size() + 1);
  pairs_.reserve(2 * tensors.size());
  relocations_.reserve(2 * tensors.size());
  for (const auto& [name, tensor, use] : tensors) {
    const Region own{address_of(tensor->data()), tensor->size() == 0 ? ByteRange{} : byte_range(*tensor)};
    const auto second = static_cast<std::uint8_t>(regions_.size());
    // Where regions meet, an address does not tell whose it is. That does not matter so long as they move together.
    for (std::uint8_t first = 0; first < second; ++first) {
      const bool meets = meet(regions_[first].address, regions_[first].range, own.address, own.range);
      if (meets || use == Use::write || tensors[first].use == Use::write) pairs_.push_back({first, second, meets});
    }
    regions_.push_back(own);
  }
  regions_.push_back({address_of(scratch.data), {0, static_cast<std::int64_t>(scratch.bytes)}});
}

std::size_t Replay::add_block(std::size_t bytes) {
  const std::size_t first = blocks_.size();
  blocks_.resize(first + static_cast<std::size_t>(ceil_div(static_cast<std::int64_t>(bytes), sizeof(Line))));
  return first;
}

void Replay::add_relocation(const tile::abi::Parameter& parameter, std::size_t block, const Tensor& tensor) {
  // The scratch comes first, since it may lie in the gaps of a tensor.
  for (std::size_t region = regions_.size(); region-- > 0 && tensor.size() > 0;) {
    const auto [address, range] = regions_[region];
    const std::intptr_t offset = address_of(tensor.data()) - address;
    if (offset >= range.begin && offset < range.end) return relocations_.push_back({&parameter, block, region, offset});
  }
}

void Replay::add_launch(const runtime::Loaded& kernel, const driver::LaunchShape& shape,
                        std::span<const Argument> arguments) {
  const tile::abi::Description& description = kernel.description;
  if (arguments.size() != static_cast<std::size_t>(description.parameter_count))
    fail(Status::internal, "{} takes {} arguments, not {}", kernel.name, description.parameter_count, arguments.size());
  const std::size_t block = add_block(static_cast<std::size_t>(description.argument_bytes));
  runtime::write_arguments(description, arguments, block_at(block));
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (const auto* const* tensor = std::get_if<const Tensor*>(&arguments[i].value))
      add_relocation(description.parameters[i], block, **tensor);
  }
  steps_.push_back({&kernel, shape, block, 0});
}

void Replay::add_clear(const Tensor& words) {
  static constexpr tile::abi::Parameter pointer{};
  if (words.size() == 0) return;
  const void* const data = words.data();
  const std::size_t block = add_block(sizeof data);
  std::memcpy(block_at(block), &data, sizeof data);
  add_relocation(pointer, block, words);
  steps_.push_back({nullptr, {}, block, static_cast<std::size_t>(words.size()) * size_of(words.dtype()) / 4});
}

void Replay::clear() {
  relocations_.clear();
  steps_.clear();
  blocks_.clear();
}

void Replay::queue(StreamRef stream) {
  for (const Step& step : steps_) {
    if (step.kernel != nullptr) {
      runtime::queue(*step.kernel, stream, step.shape, block_at(step.block));
      continue;
    }
    constexpr std::uint32_t zero = 0;
    void* data = nullptr;
    std::memcpy(&data, block_at(step.block), sizeof data);
    fill_bytes(stream, data, step.words, &zero, sizeof zero);
  }
}

void Replay::move_to(std::span<void* const> tensors, void* scratch) {
  if (scratch == scratch_ && std::ranges::equal(tensors, tensors_)) return;
  tensors_.clear();  // in case a move fails
  for (const auto& [parameter, block, region, offset] : relocations_) {
    auto* const start = static_cast<std::byte*>(region < tensors.size() ? tensors[region] : scratch);
    runtime::move_argument(*parameter, start + offset, block_at(block));
  }
  tensors_.assign(tensors.begin(), tensors.end());
  scratch_ = scratch;
}

bool Replay::keeps_pairs(std::span<void* const> tensors) const {
  return std::ranges::all_of(pairs_, [&](const Pair& pair) {
    const std::intptr_t first = address_of(tensors[pair.first]);
    const std::intptr_t second = address_of(tensors[pair.second]);
    return pair.meets ? second - first == regions_[pair.second].address - regions_[pair.first].address
                      : !meet(first, regions_[pair.first].range, second, regions_[pair.second].range);
  });
}

bool Replay::suits(StreamRef stream, const Signature& call) const {
  const std::span<void* const> tensors = call.addresses();
  if (!std::ranges::equal(tensors, tensors_) && !keeps_pairs(tensors)) return false;
  const Scratch lent = call.scratch();
  const ByteRange of_lent{0, static_cast<std::int64_t>(std::min<std::size_t>(lent.bytes, std::size_t{1} << 48))};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const ByteRange range = regions_[i].range;
    if (range.begin == range.end) continue;
    if (!driver::is_on_device(stream.device(), tensors[i]) && driver::why_unusable(stream, tensors[i])) return false;
    if (meet(address_of(tensors[i]), range, address_of(lent.data), of_lent)) return false;
  }
  return true;
}

bool Replay::repeat(StreamRef stream, const Signature& call) {
  if (!suits(stream, call)) return false;
  const auto bytes = static_cast<std::size_t>(regions_.back().range.end);
  const runtime::CallScratch scratch(stream, lent_or_own(call.scratch(), bytes, usual_scratch_bytes_), bytes,
                                     call.name());
  move_to(call.addresses(), scratch.data());
  queue(stream);
  return true;
}

}  // namespace tilemint::dispatch
