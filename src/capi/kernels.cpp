// Templates and kernels.
#include <algorithm>

#include "capi/boundary.hpp"
#include "tile/core/description.cuh"

using namespace tilemint;
using namespace tilemint::capi;

struct tilemint_template_s {
  Template source;
};

struct tilemint_kernel_s {
  Kernel kernel;
};

namespace {

using KernelArguments = ArgumentList<tile::abi::max_parameters>;

TemplateOptions read_template_options(const tilemint_template_options* given) {
  const auto options = read_options(given, "tilemint_template_options");
  const auto folders = read_strings(options.include_folders, options.include_folder_count, "include_folders");
  TemplateOptions result{.include_folders = {folders.begin(), folders.end()}};
  if (options.name != nullptr) result.name = options.name;
  return result;
}

Dim3 read_dim3(const uint32_t* sizes) { return {sizes[0], std::max(sizes[1], 1U), std::max(sizes[2], 1U)}; }

std::vector<TemplateArgument> read_template_arguments(const tilemint_template_argument* arguments, std::size_t count) {
  std::vector<TemplateArgument> list;
  for (const tilemint_template_argument& argument : list_of(arguments, count, "arguments")) {
    list.emplace_back(std::string(text_of(argument.name, "arguments[].name")),
                      std::string(text_of(argument.value, "arguments[].value")));
  }
  return list;
}

KernelOptions read_kernel_options(const tilemint_kernel_options* options) {
  const auto given = read_options(options, "tilemint_kernel_options");
  const auto controls = list_of(static_cast<const char*>(given.controls), given.controls_bytes, "controls");
  return {.link = read_link_inputs(given.link, given.link_count),
          .compiler_options = read_strings(given.compiler_options, given.compiler_option_count, "compiler_options"),
          .controls = {controls.begin(), controls.end()},
          .debug = given.debug != 0};
}

LaunchOptions read_launch_options(const tilemint_launch_options* options) {
  const auto given = read_options(options, "tilemint_launch_options");
  return {.grid = read_dim3(given.grid),
          .block = read_dim3(given.block),
          .shared_bytes = given.shared_bytes,
          .split = given.split == 0 ? 1 : static_cast<int>(std::clamp<int64_t>(given.split, INT32_MIN, INT32_MAX)),
          .scratch = {given.scratch, given.scratch_bytes},
          .cluster = read_dim3(given.cluster),
          .cooperative = given.cooperative == 0 ? std::nullopt : std::optional(given.cooperative > 0),
          .dependent_launch = given.dependent_launch != 0};
}

}  // namespace

tilemint_status tilemint_template_from_file(const char* path, const tilemint_template_options* options,
                                            tilemint_template* source) {
  return guarded([&] {
    tilemint_template& result = required(source, "source");
    result = new tilemint_template_s{Template::from_file(text_of(path, "path"), read_template_options(options))};
  });
}

tilemint_status tilemint_template_from_source(const char* text, const tilemint_template_options* options,
                                              tilemint_template* source) {
  return guarded([&] {
    tilemint_template& result = required(source, "source");
    result = new tilemint_template_s{Template::from_source(text_of(text, "text"), read_template_options(options))};
  });
}

void tilemint_template_destroy(tilemint_template source) { delete source; }

tilemint_status tilemint_template_instantiate(tilemint_template source, const char* name,
                                              const tilemint_template_argument* arguments, size_t count,
                                              const tilemint_kernel_options* options, tilemint_kernel* kernel) {
  return guarded([&] {
    tilemint_kernel& result = required(kernel, "kernel");
    result =
        new tilemint_kernel_s{required(source, "source")
                                  .source.instantiate(text_of(name, "name"), read_template_arguments(arguments, count),
                                                      read_kernel_options(options))};
  });
}

tilemint_status tilemint_template_tune(tilemint_template source, const char* name, tilemint_stream stream,
                                       const tilemint_configuration* space, size_t space_count,
                                       const tilemint_argument* arguments, size_t count,
                                       const tilemint_tune_options* options, tilemint_kernel* kernel, size_t* position,
                                       tilemint_tuning* tuning) {
  return guarded([&] {
    thread_local Tuning last;
    tilemint_kernel& result = required(kernel, "kernel");
    size_t& chosen = required(position, "position");
    const StreamRef& on = required(stream, "stream").stream;
    std::vector<Configuration> configurations;
    for (const tilemint_configuration& one : list_of(space, space_count, "space"))
      configurations.push_back({read_template_arguments(one.arguments, one.argument_count),
                                read_launch_options(one.launch), read_kernel_options(one.options)});
    const KernelArguments list(arguments, count, on.device(), text_of(name, "name"));
    TunedKernel tuned =
        tune(on, required(source, "source").source, name, configurations, list.list(), read_tune_options(options));
    if (tuning != nullptr) write_result(*tuning, view_of(last = std::move(tuned.tuning)), "tilemint_tuning");
    result = new tilemint_kernel_s{tuned.kernel};
    chosen = tuned.configuration;
  });
}

void tilemint_kernel_destroy(tilemint_kernel kernel) { delete kernel; }

tilemint_status tilemint_kernel_compile(tilemint_kernel kernel, const char* target, tilemint_binary* binary) {
  return guarded([&] {
    thread_local Binary last;
    Binary compiled = required(kernel, "kernel").kernel.compile(read_target(target));
    if (binary != nullptr) write_result(*binary, view_of(last = std::move(compiled)), "tilemint_binary");
  });
}

tilemint_status tilemint_kernel_prepare(tilemint_kernel kernel, int32_t device) {
  return guarded([&] { required(kernel, "kernel").kernel.prepare(Device(device)); });
}

tilemint_status tilemint_kernel_scratch_bytes(tilemint_kernel kernel, int32_t device,
                                              const tilemint_argument* arguments, size_t count, size_t* bytes) {
  return guarded([&] {
    const Kernel& own = required(kernel, "kernel").kernel;
    const KernelArguments list(arguments, count, Device(device), own.name());
    required(bytes, "bytes") = own.scratch_bytes(Device(device), list.list());
  });
}

tilemint_status tilemint_kernel_get_writable(tilemint_kernel kernel, int32_t device, uint64_t* mask) {
  return guarded([&] {
    uint64_t& result = required(mask, "mask");
    const std::vector<bool> writable = required(kernel, "kernel").kernel.writable_parameters(Device(device));
    result = 0;
    for (std::size_t i = 0; i < writable.size(); ++i) result |= static_cast<uint64_t>(writable[i]) << i;
  });
}

tilemint_status tilemint_kernel_get_parameters(tilemint_kernel kernel, int32_t device, int32_t* kinds, size_t capacity,
                                               size_t* count) {
  return guarded([&] {
    size_t& all = required(count, "count");
    const std::vector<KernelParameter> parameters = required(kernel, "kernel").kernel.parameters(Device(device));
    if (capacity > 0) required(kinds, "kinds");
    all = parameters.size();
    for (std::size_t i = 0; i < std::min(all, capacity); ++i) kinds[i] = static_cast<int32_t>(parameters[i].kind);
  });
}

tilemint_status tilemint_kernel_get_occupancy(tilemint_kernel kernel, tilemint_stream stream,
                                              const tilemint_launch_options* options, tilemint_occupancy* occupancy) {
  return guarded([&] {
    tilemint_occupancy& result = required(occupancy, "occupancy");
    const Occupancy found =
        required(kernel, "kernel").kernel.occupancy(required(stream, "stream").stream, read_launch_options(options));
    write_result(result, {sizeof result, found.block_size, found.blocks_per_multiprocessor, found.resident_blocks},
                 "tilemint_occupancy");
  });
}

tilemint_status tilemint_kernel_get_attributes(tilemint_kernel kernel, int32_t device,
                                               tilemint_kernel_attributes* attributes) {
  return guarded([&] {
    tilemint_kernel_attributes& result = required(attributes, "attributes");
    const KernelAttributes found = required(kernel, "kernel").kernel.attributes(Device(device));
    write_result(result,
                 {.struct_size = sizeof result,
                  .registers = found.registers,
                  .local_bytes = found.local_bytes,
                  .constant_bytes = found.constant_bytes,
                  .static_shared_bytes = found.static_shared_bytes,
                  .max_shared_bytes = found.max_shared_bytes,
                  .max_block_size = found.max_block_size,
                  .shared_carveout = found.shared_carveout,
                  .cluster = {found.cluster.x, found.cluster.y, found.cluster.z},
                  .synchronizes_grid = found.synchronizes_grid ? 1 : 0},
                 "tilemint_kernel_attributes");
  });
}

tilemint_status tilemint_kernel_set_shared_carveout(tilemint_kernel kernel, int32_t device, int32_t percent) {
  return guarded([&] { required(kernel, "kernel").kernel.set_shared_carveout(Device(device), percent); });
}

tilemint_status tilemint_kernel_find_variable(tilemint_kernel kernel, tilemint_stream stream, const char* name,
                                              void** data, size_t* bytes) {
  return guarded([&] {
    const DeviceVariable found =
        required(kernel, "kernel").kernel.variable(required(stream, "stream").stream, text_of(name, "name"));
    required(data, "data") = found.data;
    required(bytes, "bytes") = found.bytes;
  });
}

tilemint_status tilemint_kernel_set_variable(tilemint_kernel kernel, tilemint_stream stream, const char* name,
                                             const void* from, size_t bytes) {
  return guarded([&] {
    required(kernel, "kernel")
        .kernel.set_variable(required(stream, "stream").stream, text_of(name, "name"), from, bytes);
  });
}

tilemint_status tilemint_kernel_get_variable(tilemint_kernel kernel, tilemint_stream stream, const char* name, void* to,
                                             size_t bytes) {
  return guarded([&] {
    required(kernel, "kernel").kernel.get_variable(required(stream, "stream").stream, text_of(name, "name"), to, bytes);
  });
}

tilemint_status tilemint_kernel_launch(tilemint_kernel kernel, tilemint_stream stream,
                                       const tilemint_argument* arguments, size_t count,
                                       const tilemint_launch_options* options) {
  return guarded([&] {
    const Kernel& own = required(kernel, "kernel").kernel;
    const StreamRef& on = required(stream, "stream").stream;
    const KernelArguments list(arguments, count, on.device(), own.name());
    own.launch(on, list.list(), read_launch_options(options));
  });
}
