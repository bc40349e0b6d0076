// The public calls that ask about a loaded kernel.
#include "driver/device_fault.hpp"
#include "runtime/launch.hpp"

namespace tilemint {

std::vector<KernelParameter> Kernel::parameters(Device device) const {
  using Kind = KernelParameter::Kind;
  const tile::abi::Description& description = runtime::load(*this, device).description;
  std::vector<KernelParameter> all;
  for (const auto& one : std::span(description.parameters, static_cast<std::size_t>(description.parameter_count))) {
    const Kind kind = !runtime::is_scalar(one)             ? Kind::tensor
                      : one.type == tile::abi::Type::other ? Kind::bytes
                      : runtime::takes_real(one)           ? Kind::real
                                                           : Kind::integer;
    all.push_back({kind, one.writable != 0});
  }
  return all;
}

std::vector<bool> Kernel::writable_parameters(Device device) const {
  std::vector<bool> writable;
  for (const KernelParameter& parameter : parameters(device)) writable.push_back(parameter.is_writable);
  return writable;
}

KernelAttributes Kernel::attributes(Device device) const {
  const runtime::Loaded& loaded = runtime::load(*this, device);
  KernelAttributes attributes = loaded.function.attributes();
  attributes.synchronizes_grid = loaded.code.synchronizes_grid;
  return attributes;
}

void Kernel::set_shared_carveout(Device device, int percent) const {
  if (percent < -1 || percent > 100) refuse("{}: a carveout of {} is not a percentage, or -1", name(), percent);
  runtime::load(*this, device).function.set_shared_carveout(percent);
}

Occupancy Kernel::occupancy(StreamRef stream, const LaunchOptions& options) const {
  const runtime::Loaded& loaded = runtime::load(*this, stream.device());
  const driver::CallScope call(stream.device());
  if (loaded.code.is_cuda_tile) refuse("{} is a CUDA Tile kernel, whose block only the driver knows", name());
  LaunchOptions asked = options;
  asked.grid = {};
  if (loaded.description.threads == 0) {
    asked.grid = options.cluster.x > 0 ? options.cluster : Dim3{1};
    if (asked.block.x == 0) asked.block = {loaded.function.best_block_size(options.shared_bytes)};
  }
  return loaded.function.occupancy(stream, runtime::shape_for(loaded, stream, {}, asked), name());
}

}  // namespace tilemint
