#include <mutex>
#include <thread>

#include "base/access.hpp"
#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/os/exit_gate.hpp"
#include "base/profiler.hpp"
#include "base/settings.hpp"
#include "base/stopwatch.hpp"
#include "driver/device_fault.hpp"
#include "runtime/kernel_line.hpp"
#include "runtime/launch.hpp"
#include "runtime/repack.hpp"
#include "runtime/variables.hpp"

namespace tilemint {
namespace runtime {
namespace {

Loaded load_cubin(const std::string& name, const CompiledKernel& kernel_code, Device device) {
  const ProfilerRange range("load " + name);
  const tile::abi::Description& description = kernel_code.description;
  if (description.argument_bytes > max_argument_bytes) {
    refuse("{} has {} bytes of parameters; the limit is {}", name, description.argument_bytes, max_argument_bytes);
  }
  const ExitGate gate;
  Loaded loaded =
      kernel_code.variables.empty()
          ? Loaded{name,
                   kernel_code,
                   description,
                   driver::Function(device, kernel_code.cubin, kernel_code.symbol, !kernel_code.is_cuda_tile),
                   {}}
          : load_into_program(name, kernel_code, device);
  loaded.shape = {.grid = {static_cast<unsigned>(description.cluster)},
                  .block = {static_cast<unsigned>(description.threads)},
                  .shared_bytes = static_cast<unsigned>(description.shared_bytes),
                  .cluster = {static_cast<unsigned>(description.cluster)},
                  .dependent_launch = description.overlaps_launch != 0};
  if (description.threads > 0) {
    loaded.shape.grid.x =
        static_cast<unsigned>(std::max(loaded.function.resident_blocks(loaded.shape), description.cluster));
  }
  return loaded;
}

/// A launch waits while the driver loads a cubin. In the background they are loaded one at a time and with a pause
/// between, so that it never waits for more than one.
std::unique_lock<std::mutex> throttle_background_load() {
  if (!ExitGate::is_background_thread()) return {};
  struct LoadMutex : std::mutex {};
  std::unique_lock<std::mutex> lock(immortal<LoadMutex>());
  std::this_thread::sleep_for(std::chrono::milliseconds(3));
  return lock;
}

auto& slot_of(const detail::KernelState& state, Device device, Variant variant) {
  return state.loaded[variant_count * static_cast<std::size_t>(device.index()) + variant.index()];
}

}  // namespace

bool is_loaded(const Kernel& kernel, Device device) {
  return slot_of(state_of(kernel), device, variant_of(state_of(kernel))).load() != nullptr;
}

const Loaded& load(const Kernel& kernel, Device device) {
  const detail::KernelState& state = state_of(kernel);
  const Variant variant = variant_of(state);
  auto& slot = slot_of(state, device, variant);
  if (const Loaded* known = slot.load(std::memory_order_acquire)) return *known;

  bool compiled = false;
  const CompiledKernel& kernel_code =
      get_or_compile(state, target_to_load(state, device.target(), variant), variant, compiled);
  const std::unique_lock lock = throttle_background_load();
  const Loaded& loaded = immortal<OnceTable<std::pair<const CompiledKernel*, int>, Loaded>>().get(
      {&kernel_code, device.index()}, [&] { return load_cubin(state.shown_name, kernel_code, device); });
  slot = &loaded;
  return loaded;
}

const Loaded& launch_unrecorded(const Kernel& kernel, StreamRef stream, std::span<const Argument> arguments,
                                const LaunchOptions& options) {
  const ProfilerRange range(kernel.name());
  const Loaded& loaded = load(kernel, stream.device());
  const driver::CallScope call(stream.device());
  check_arguments(loaded, arguments);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (const auto* tensor = std::get_if<const Tensor*>(&arguments[i].value)) {
      if (const auto why = why_unusable(stream, **tensor)) refuse("{}: argument {} {}", kernel.name(), i + 1, *why);
    }
  }
  const driver::LaunchShape shape = shape_for(loaded, stream, arguments, options);
  VariableAccess variables(loaded, stream);
  variables.fill_mirrors();
  launch_repacking(loaded, stream, arguments, shape, options.scratch);
  variables.write_back_mirrors();
  variables.finish();
  return loaded;
}

}  // namespace runtime

const std::string& Kernel::name() const { return state_->shown_name; }

Binary Kernel::compile(const Target& target) const {
  const Stopwatch stopwatch;
  bool compiled = false;
  const runtime::CompiledKernel& kernel_code =
      runtime::get_or_compile(*state_, target, runtime::variant_of(*state_), compiled);
  return {.kernel = name(),
          .target = target.name(),
          .key = kernel_code.key.text(),
          .from_cache = !compiled,
          .milliseconds = stopwatch.milliseconds(),
          .registers = kernel_code.usage.registers,
          .spill_bytes = kernel_code.usage.spill_bytes,
          .shared_bytes = kernel_code.description.shared_bytes,
          .log = kernel_code.log,
          .cubin = kernel_code.cubin};
}

void Kernel::prepare(Device device) const { runtime::load(*this, device); }

void Kernel::launch(StreamRef stream, std::span<const Argument> arguments, const LaunchOptions& options) const {
  const runtime::Loaded& loaded = runtime::launch_unrecorded(*this, stream, arguments, options);
  if (!settings().record.empty())
    runtime::record_launch(*this, stream.device(), runtime::repacks_for(loaded.description, arguments));
}

std::size_t Kernel::scratch_bytes(Device device, std::span<const Argument> arguments) const {
  const runtime::Loaded& loaded = runtime::load(*this, device);
  runtime::check_arguments(loaded, arguments);
  return runtime::repacking_bytes(loaded.description, arguments);
}

}  // namespace tilemint
