#include "runtime/tuner/testbed.hpp"

#include <algorithm>

#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/stopwatch.hpp"
#include "base/tensor/dtype.hpp"
#include "base/tensor/overlap.hpp"
#include "driver/context.hpp"
#include "runtime/state.hpp"
#include "tilemint/event.hpp"
#include "tilemint/template.hpp"

namespace tilemint::runtime {
namespace {

const Kernel& own_kernel(const std::string& name) {
  struct Own : Kernel {};
  return immortal<OnceTable<std::string, Own>>().get(
      name, [&] { return Own{builtin_template("#include \"tuning.cuh\"").instantiate(name)}; });
}

/// Anything but floats is compared as bytes.
DType compared_as(DType dtype) { return is_float(dtype) ? dtype : DType::u8; }
const Kernel& compare_kernel(DType dtype) {
  return own_kernel(fmt::format("compare<{}>", device_name_of(compared_as(dtype))));
}

double default_tolerance(DType dtype) {
  return dtype == DType::bf16 ? 0x1p-6 : dtype == DType::f16 ? 0x1p-9 : dtype == DType::f32 ? 0x1p-12 : 0x1p-36;
}

std::size_t l2_bytes(Device device) {
  int bytes = 0;
  driver::check(
      driver::api().cuDeviceGetAttribute(&bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, driver::handle_of(device)),
      "read the size of L2");
  return static_cast<std::size_t>(bytes);
}

std::span<const std::byte> bytes_of(const Tensor& tensor) {
  const ByteRange range = byte_range(tensor);
  return {static_cast<const std::byte*>(tensor.data()) + range.begin,
          static_cast<std::size_t>(range.end - range.begin)};
}

LaunchOptions whole_gpu_launch(StreamRef stream) {
  return {.grid = {static_cast<unsigned>(4 * stream.target().sm_count)}, .block = {512}};
}

}  // namespace

void Testbed::prepare(Device device, std::optional<DType> written) {
  (written ? compare_kernel(*written) : own_kernel("flush_l2")).prepare(device);
}

Testbed::Testbed(StreamRef stream, std::vector<Slot> slots, std::optional<double> tolerance)
    : stream_(stream),
      slots_(std::move(slots)),
      tolerance_(tolerance),
      flush_buffer_(stream, l2_bytes(stream.device()) / 4) {
  flush_buffer_.fill(0);
  find_regions();
  std::size_t bytes = 1;
  for (const Region& region : regions_) bytes += static_cast<std::size_t>(region.end - region.begin);
  // Each call of a timed batch has its own tensors. A long call is timed alone, and needs no copy of its inputs.
  sets_.resize(std::clamp<std::size_t>((std::size_t{512} << 20) / bytes, 1, 16));
  for (Region& region : regions_) {
    for (std::size_t copy = 0; copy < sets_.size(); ++copy) {
      const bool is_copied = region.is_written || copy > 0;
      region.copies.push_back(is_copied ? allocate_like(region) : const_cast<std::byte*>(region.begin));
      if (is_copied) copy_bytes(stream_, region.copies.back(), region.begin, region.end - region.begin);
    }
    if (region.is_written) region.references = {allocate_like(region), allocate_like(region)};
  }
  for (std::size_t copy = 0; copy < sets_.size(); ++copy) {
    for (const Slot& slot : slots_) {
      const Tensor& tensor = slot.tensor;
      const void* data = tensor.data();
      if (tensor.size() > 0)
        data = region_of(slot).copies[copy] + (static_cast<const std::byte*>(data) - region_of(slot).begin);
      sets_[copy].emplace_back(data, tensor.dtype(), tensor.extents(), tensor.strides());
    }
  }
}

void Testbed::find_regions() {
  std::vector<Region> own;
  for (const auto& [tensor, is_written] : slots_) {
    if (tensor.size() > 0)
      own.push_back({bytes_of(tensor).data(), bytes_of(tensor).data() + bytes_of(tensor).size(), is_written});
  }
  std::ranges::sort(own, {}, &Region::begin);
  for (Region& region : own) {
    if (regions_.empty() || region.begin >= regions_.back().end) {
      regions_.push_back(std::move(region));
      continue;
    }
    regions_.back().end = std::max(regions_.back().end, region.end);
    regions_.back().is_written |= region.is_written;
    ++regions_.back().slot_count;
  }
}

/// With the same alignment, which may choose a kernel's path.
std::byte* Testbed::allocate_like(const Region& region) {
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(region.begin) % 256;
  return static_cast<std::byte*>(memory_.emplace_back(stream_, region.end - region.begin + offset).data()) + offset;
}

const Testbed::Region& Testbed::region_of(const Slot& slot) const {
  return *std::ranges::find_if(regions_,
                               [&](const Region& region) { return bytes_of(slot.tensor).data() < region.end; });
}

void Testbed::restore(std::size_t copy) {
  for (const Region& region : regions_) {
    if (region.is_written) copy_bytes(stream_, region.copies[copy], region.begin, region.end - region.begin);
  }
}

void Testbed::run(const Launch& launch, Start start) {
  restore(0);
  for (std::size_t i = 0; i < slots_.size() && start == poisoned; ++i) {
    const Tensor& tensor = sets_[0][i];
    if (!slots_[i].is_written || tensor.size() == 0 || region_of(slots_[i]).slot_count > 1) continue;
    const std::uint8_t poison = is_float(tensor.dtype()) ? 0xFF : 0;  // an integer may be read as an index
    fill_bytes(stream_, const_cast<std::byte*>(bytes_of(tensor).data()), bytes_of(tensor).size(), &poison, 1);
  }
  launch(sets_[0]);
}

void Testbed::record_reference(const Launch& launch) {
  for (const Start start : {as_given, poisoned}) {
    run(launch, start);
    for (const Region& region : regions_) {
      if (region.is_written) copy_bytes(stream_, region.references[start], region.copies[0], region.end - region.begin);
    }
  }
}

double Testbed::count_wrong(const Slot& slot, Start start) {
  const Region& region = region_of(slot);
  const DType dtype = compared_as(slot.tensor.dtype());
  const std::span<const std::byte> given = bytes_of(slot.tensor);
  const auto count = static_cast<std::int64_t>(given.size() / size_of(dtype));
  const Tensor got(region.copies[0] + (given.data() - region.begin), dtype, {count});
  const Tensor reference(region.references[start] + (given.data() - region.begin), dtype, {count});
  const double tolerance = is_float(dtype) ? tolerance_.value_or(default_tolerance(dtype)) : 0;
  Buffer<double> totals(stream_, 3);
  totals.fill(0);
  for (const bool first_pass : {true, false})
    compare_kernel(dtype).launch(stream_, whole_gpu_launch(stream_), got, reference, count, first_pass, tolerance,
                                 totals.view({3}));
  return totals.to_host()[2];
}

std::string Testbed::check(const Launch& launch) {
  for (const Start start : {as_given, poisoned}) {
    run(launch, start);
    for (const Slot& slot : slots_) {
      const double wrong = slot.is_written && slot.tensor.size() > 0 ? count_wrong(slot, start) : 0;
      if (wrong == 0) continue;
      return fmt::format("differs from the default's first run in {:.0f} {} of an output of {}", wrong,
                         is_float(slot.tensor.dtype()) ? "elements" : "bytes", slot.tensor.shape_text());
    }
  }
  return "";
}

double Testbed::time(const Launch& launch) {
  Event start(stream_.device());
  Event end(stream_.device());
  const Tensor buffer = flush_buffer_.view({static_cast<std::int64_t>(flush_buffer_.size())});
  // If the host fell behind, the time would be its own.
  for (int attempt = 0;; ++attempt) {
    for (std::size_t copy = 0; copy < sets_.size(); ++copy) restore(copy);
    const double lead_us = std::min(1.5 * queueing_us_ + 50, 5000.0);
    const Stopwatch stopwatch;
    own_kernel("flush_l2")
        .launch(stream_, whole_gpu_launch(stream_), buffer, buffer.size(), static_cast<std::uint64_t>(1000 * lead_us));
    start.record(stream_);
    for (const std::vector<Tensor>& tensors : sets_) launch(tensors);
    end.record(stream_);
    queueing_us_ = 1000 * stopwatch.milliseconds();
    const double microseconds = 1000 * end.since(start).count() / static_cast<double>(sets_.size());
    if (queueing_us_ <= lead_us || attempt == 1) return microseconds;
  }
}

}  // namespace tilemint::runtime
