#include "runtime/launch.hpp"

#include <algorithm>
#include <cstring>

#include "base/integers.hpp"

namespace tilemint::runtime {
namespace {

using tile::abi::Description;

constexpr std::int64_t max_blocks = std::int64_t{1} << 30;

/// How many of the kernel's tiles cover its largest tensor.
std::int64_t count_tiles(const Description& description, std::span<const Argument> arguments) {
  std::int64_t most = 0;
  for (const Argument& argument : arguments) {
    const auto* const* given = std::get_if<const Tensor*>(&argument.value);
    if (given == nullptr || (*given)->size() == 0) continue;
    const Tensor& tensor = **given;
    const std::int64_t rows = tensor.rank() > 1 ? tensor.extent(-2) : 1;
    const std::int64_t cols = tensor.extent(-1);
    most = std::max(most, tensor.size() / (rows * cols) * ceil_div(rows, description.tile_rows) *
                              ceil_div(cols, description.tile_cols));
  }
  return most;
}

void launch_block(const Loaded& kernel, StreamRef stream, const driver::LaunchShape& shape, std::byte* block) {
  std::array<void*, tile::abi::max_parameters> parameters;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  parameters[0] = block;
  if (kernel.description.threads == 0) {
    for (int i = 0; i < kernel.description.parameter_count; ++i)
      parameters[i] = block + kernel.description.parameters[i].offset;
  }
  kernel.function.launch(stream, shape, parameters.data(), kernel.name);
}

void launch_and_watch(const Loaded& kernel, StreamRef stream, const driver::LaunchShape& shape, std::byte* block) {
  Buffer<std::uint32_t> fault(stream, 1);
  fault.fill(0);
  const void* const address = fault.data();
  std::memcpy(block + kernel.description.fault_offset, &address, sizeof address);
  launch_block(kernel, stream, shape, block);
  if (!stream.is_capturing() && fault.to_host()[0] != 0) {
    fail(Status::deadlock,
         "{} deadlocked: a load needs a stage of its Ring that is still in use, or the loader and the math role took "
         "different paths. tile::host::launch shows where",
         kernel.name);
  }
}

driver::LaunchShape plain_shape(const Loaded& kernel, StreamRef stream, const LaunchOptions& options) {
  const Target& target = stream.target();
  if (options.grid.x == 0 || options.block.x == 0)
    refuse("{} is a plain CUDA kernel, so its launch needs a grid and a block of at least 1", kernel.name);
  if (options.shared_bytes > static_cast<std::size_t>(target.shared_bytes)) {
    refuse("{}: {} bytes of shared memory are more than the device's {}", kernel.name, options.shared_bytes,
           target.shared_bytes);
  }
  const Dim3 cluster = options.cluster.x > 0 ? options.cluster : Dim3{1};
  const driver::LaunchShape shape{.grid = options.grid,
                                  .block = options.block,
                                  .shared_bytes = static_cast<unsigned>(options.shared_bytes),
                                  .cluster = cluster,
                                  .dependent_launch = options.dependent_launch && target.capability >= 90,
                                  .cooperative = options.cooperative.value_or(kernel.code.synchronizes_grid)};
  if (std::max({cluster.x, cluster.y, cluster.z, shape.cluster_blocks()}) > 16 || shape.cluster_blocks() == 0)
    refuse("{}: a cluster of {}x{}x{} does not have 1 to 16 blocks", kernel.name, cluster.x, cluster.y, cluster.z);
  if (shape.cluster_blocks() > 1 && target.capability < 90)
    refuse("{}: clusters need sm_90 or later, and the GPU is {}", kernel.name, target.name());
  return shape;
}

}  // namespace

driver::LaunchShape shape_with(const Loaded& kernel, StreamRef stream, std::int64_t blocks, int split,
                               bool is_persistent) {
  driver::LaunchShape shape = kernel.shape;
  if (split > 1 && kernel.description.splits != 0) {
    shape.cluster.x = static_cast<unsigned>(split);
    shape.grid.x = static_cast<unsigned>(std::min(blocks, max_blocks / split) * split);
    return shape;
  }
  std::int64_t limit = max_blocks;
  if (is_persistent && kernel.description.streaming == 0) {
    limit = shape.grid.x;
    const int all = stream.device().target().sm_count;
    if (stream.target().sm_count != all) limit = ceil_div(limit, all) * stream.target().sm_count;
  }
  const std::int64_t cluster = shape.cluster.x;
  shape.grid.x =
      static_cast<unsigned>(std::max<std::int64_t>(std::min(ceil_div(blocks, cluster), limit / cluster), 1) * cluster);
  return shape;
}

driver::LaunchShape shape_for(const Loaded& kernel, StreamRef stream, std::span<const Argument> arguments,
                              const LaunchOptions& options) {
  const Description& description = kernel.description;
  if (description.threads == 0 && !kernel.code.is_cuda_tile) return plain_shape(kernel, stream, options);
  if (options.cluster.x != 0 || options.cooperative.value_or(false))
    refuse("{} is a tile kernel; only a plain CUDA kernel takes a cluster or a cooperative launch", kernel.name);
  if (kernel.code.is_cuda_tile) {
    const Dim3& block = options.block;
    if (options.grid.x == 0 || block.x > 1 || block.y != 1 || block.z != 1 || options.shared_bytes != 0)
      refuse("{} is a CUDA Tile kernel, which needs a grid, and chooses its own block and shared memory", kernel.name);
    return {.grid = options.grid,
            .block = {1},  // the driver reads the real one from the cubin
            .dependent_launch = options.dependent_launch && stream.target().capability >= 90};
  }
  if (options.block.x != 0 || options.shared_bytes != 0 || options.grid.y != 1 || options.grid.z != 1) {
    refuse("{} is a tile kernel, which chooses its own block and shared memory, and has a grid of one dimension",
           kernel.name);
  }
  if (options.split < 1 || options.split > tile::abi::max_split) {
    refuse("{}: a split of {} is not from 1 to {}", kernel.name, options.split, tile::abi::max_split);
  }
  if (options.split > 1 && description.splits != 0) {
    const std::int64_t clusters = options.grid.x > 0 ? options.grid.x : kernel.shape.grid.x / options.split;
    return shape_with(kernel, stream, std::max<std::int64_t>(clusters, 1), options.split);
  }
  if (options.grid.x == 0) {
    // Any grid is right. A kernel with products gets all that can run at once; others a block for each tile.
    const std::int64_t tiles = description.streaming != 0 ? count_tiles(description, arguments) : max_blocks;
    return shape_with(kernel, stream, std::max<std::int64_t>(tiles, stream.target().sm_count));
  }
  driver::LaunchShape shape = kernel.shape;
  shape.grid.x = static_cast<unsigned>(round_up(std::min<std::int64_t>(options.grid.x, max_blocks), shape.cluster.x));
  return shape;
}

void queue(const Loaded& kernel, StreamRef stream, const driver::LaunchShape& shape, std::byte* block) {
  (kernel.description.fault_offset < 0 ? launch_block : launch_and_watch)(kernel, stream, shape, block);
}

void launch(const Loaded& kernel, StreamRef stream, std::span<const Argument> arguments,
            const driver::LaunchShape& shape) {
  alignas(64) std::array<std::byte, max_argument_bytes> block;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::memset(block.data(), 0, static_cast<std::size_t>(kernel.description.argument_bytes));
  write_arguments(kernel.description, arguments, block.data());
  queue(kernel, stream, shape, block.data());
}

}  // namespace tilemint::runtime
