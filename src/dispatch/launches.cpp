#include "dispatch/launches.hpp"

#include "base/integers.hpp"
#include "driver/device_fault.hpp"
#include "runtime/repack.hpp"

namespace tilemint::dispatch {
namespace {

constexpr std::size_t max_recorded_steps = 256;

}  // namespace

void* placeholder() {
  return reinterpret_cast<void*>(runtime::scratch_alignment);
}  // NOLINT(performance-no-int-to-ptr)

std::vector<Kernel> Footprint::kernels() const {
  std::vector<Kernel> distinct;
  if (!named.empty()) distinct.push_back(named[main]);
  for (const Kernel& kernel : named) {
    if (std::ranges::none_of(distinct, [&](const Kernel& other) { return &state_of(other) == &state_of(kernel); }))
      distinct.push_back(kernel);
  }
  return distinct;
}

Launches::Launches(const Target& target, Footprint& footprint)
    : target_(target), footprint_(&footprint), scratch_{placeholder(), SIZE_MAX} {}

Launches::Launches(StreamRef stream, std::span<const runtime::Loaded* const> kernels, Scratch scratch, Replay& replay,
                   bool streams)
    : target_(stream.target()),
      stream_(stream),
      kernels_(kernels),
      scratch_(scratch),
      replay_(&replay),
      streams_(streams) {}

void* Launches::take(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  const auto padded = static_cast<std::size_t>(round_up(static_cast<std::int64_t>(bytes), runtime::scratch_alignment));
  if (padded > scratch_.bytes - scratch_taken_)
    fail(Status::internal, "a call asked for {} bytes of scratch with {} left", padded,
         scratch_.bytes - scratch_taken_);
  void* const data = static_cast<std::byte*>(scratch_.data) + std::exchange(scratch_taken_, scratch_taken_ + padded);
  if (is_dry()) footprint_->scratch_bytes = std::max(footprint_->scratch_bytes, scratch_taken_);
  return data;
}

Tensor Launches::scratch(DType dtype, Dims extents) {
  return {take(static_cast<std::size_t>(Tensor(nullptr, dtype, extents).size()) * size_of(dtype)), dtype, extents};
}

Tensor Launches::packed_like(const Tensor& tensor, bool column_major) {
  return runtime::packed_like(tensor, column_major, take(runtime::packed_bytes(tensor, column_major)));
}

Tensor Launches::fault_word() const {
  return is_dry() ? Tensor(placeholder(), DType::u64, {1}) : driver::fault_word(stream_->device());
}

void Launches::add(const runtime::Loaded& kernel, const driver::LaunchShape& shape, std::span<const Argument> arguments,
                   std::span<const Argument> more) {
  if (streams_ && replay_->size() >= max_recorded_steps) {
    replay_->queue(*stream_);
    replay_->clear();
    is_whole_ = false;
  }
  std::array<Argument, tile::abi::max_parameters> all;
  std::ranges::copy(more, std::ranges::copy(arguments, all.begin()).out);
  replay_->add_launch(kernel, shape, std::span(all).first(arguments.size() + more.size()));
}

void Launches::launch(KernelRef kernel, Grid grid, std::initializer_list<Argument> arguments,
                      std::span<const Argument> more) {
  if (is_dry()) return;
  if (grid.blocks > INT32_MAX)
    refuse("{} would need {} blocks, more than a launch has", kernel.loaded->name, grid.blocks);
  add(*kernel.loaded,
      {.grid = {static_cast<unsigned>(grid.blocks)},
       .block = {static_cast<unsigned>(grid.threads)},
       .shared_bytes = static_cast<unsigned>(grid.shared_bytes),
       .cluster = {static_cast<unsigned>(grid.cluster)},
       .dependent_launch = target_.capability >= 90 && !grid.is_cooperative && !kernel.loaded->code.is_cuda_tile,
       .cooperative = grid.is_cooperative},
      arguments, more);
}

void Launches::launch(KernelRef kernel, Tiles tiles, std::initializer_list<Argument> arguments,
                      std::span<const Argument> more) {
  if (is_dry()) return;
  add(*kernel.loaded, runtime::shape_with(*kernel.loaded, *stream_, tiles.count, tiles.split, tiles.is_persistent),
      arguments, more);
}

void Launches::launch(KernelRef kernel, std::initializer_list<Argument> arguments) {
  if (!is_dry()) add(*kernel.loaded, runtime::shape_for(*kernel.loaded, *stream_, arguments, {}), arguments, {});
}

void Launches::clear(const Tensor& tensor) {
  if (!is_dry()) replay_->add_clear(tensor);
}

void Launches::repack(std::string_view name, const Tensor& from, const Tensor& to, bool column_major, bool crosswise) {
  if (is_dry() && !name.empty())
    footprint_->repacked.push_back({std::string(name), runtime::packed_bytes(to, column_major), column_major});
  const auto [source, destination] = runtime::copy_operands(from, to, column_major);
  launch(kernel([&] { return runtime::copy_kernel(from.dtype(), from.rank(), crosswise); }), {source, destination});
}

}  // namespace tilemint::dispatch
