#include "driver/function.hpp"

#include <algorithm>
#include <array>

#include "driver/context.hpp"
#include "tilemint/info.hpp"

namespace tilemint::driver {
namespace {

struct Configuration : CUlaunchConfig {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): add() fills the attributes
  Configuration(const LaunchShape& shape, CUstream stream) : CUlaunchConfig{} {
    gridDimX = shape.grid.x;
    gridDimY = shape.grid.y;
    gridDimZ = shape.grid.z;
    blockDimX = shape.block.x;
    blockDimY = shape.block.y;
    blockDimZ = shape.block.z;
    sharedMemBytes = shape.shared_bytes;
    hStream = stream;
    attrs = attributes.data();
    if (shape.cluster_blocks() > 1)
      add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {shape.cluster.x, shape.cluster.y, shape.cluster.z};
    if (shape.cooperative) add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
    if (shape.dependent_launch) {
      add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION).programmaticStreamSerializationAllowed = 1;
    }
  }
  Configuration(const Configuration&) = delete;
  Configuration& operator=(const Configuration&) = delete;

  CUlaunchAttributeValue& add(CUlaunchAttributeID id) {
    attributes[numAttrs] = {id, {}, {}};
    return attributes[numAttrs++].value;
  }

  std::array<CUlaunchAttribute, 3> attributes;
};

CUfunction in_current_context(CUkernel kernel) {
  CUfunction function = nullptr;
  const CUresult result = api().cuKernelGetFunction(&function, kernel);
  check(result, "load a kernel");
  return function;
}

std::string text_of(Dim3 sizes) { return fmt::format("{}x{}x{}", sizes.x, sizes.y, sizes.z); }

std::uint64_t volume_of(Dim3 sizes) { return std::uint64_t{sizes.x} * sizes.y * sizes.z; }

}  // namespace

void Function::find_kernel(const std::string& symbol, bool takes_shared_bytes) {
  check(api().cuLibraryGetKernel(&kernel_, library_, symbol.c_str()), "find the kernel in its cubin");
  in_primary_ = in_current_context(kernel_);  // otherwise the first launch would do the loading
  if (!takes_shared_bytes) return;
  const int dynamic_bytes = device_.target().shared_bytes - attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  check(api().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, dynamic_bytes, kernel_,
                                   handle_of(device_)),
        "raise a kernel's shared memory limit");
  if (device_.target().capability >= 90) {
    check(
        api().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, kernel_, handle_of(device_)),
        "raise a kernel's cluster size limit");
  }
}

Function::Function(Device device, std::string_view cubin, const std::string& symbol, bool takes_shared_bytes)
    : device_(device), cubin_(cubin) {
  const ContextGuard guard(primary_context(device));
  const RelaxedCapture relaxed;
  try {
    check(api().cuLibraryLoadData(&library_, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), "load a cubin");
    find_kernel(symbol, takes_shared_bytes);
    check(api().cuCtxGetId(primary_context(device), &primary_id_), "identify the primary context");
  } catch (const Error& error) {
    if (library_ != nullptr) api().cuLibraryUnload(library_);
    if (error.status() != Status::driver_error) throw;
    if (std::string_view(error.what()).find("JIT_COMPILER_NOT_FOUND") != std::string_view::npos)
      fail(error.status(), "{}; a CUDA Tile kernel needs libnvidia-tileiras, a part of driver 580 and newer",
           error.what());
    fail(error.status(), "{}; the driver is for CUDA {}, and takes no cubin from an NVRTC of a later major version",
         error.what(), driver_info().version);
  }
}

Function Function::sibling(const std::string& symbol) const {
  const ContextGuard guard(primary_context(device_));
  const RelaxedCapture relaxed;
  Function other = *this;
  other.find_kernel(symbol, true);
  return other;
}

void* Function::variable(StreamRef stream, const std::string& symbol) const {
  const ContextGuard guard(context_of(stream.handle()));
  const RelaxedCapture relaxed;
  CUdeviceptr address = 0;
  if (api().cuLibraryGetManaged(&address, nullptr, library_, symbol.c_str()) != CUDA_SUCCESS)
    check(api().cuLibraryGetGlobal(&address, nullptr, library_, symbol.c_str()), "find a variable in its cubin");
  return pointer_to(address);
}

int Function::attribute(int which) const {
  int value = 0;
  check(api().cuKernelGetAttribute(&value, static_cast<CUfunction_attribute>(which), kernel_, handle_of(device_)),
        "read a kernel's attributes");
  return value;
}

KernelAttributes Function::attributes() const {
  const auto blocks = [&](int which) {
    return device_.target().capability >= 90 ? static_cast<unsigned>(attribute(which)) : 0;
  };
  return {.registers = attribute(CU_FUNC_ATTRIBUTE_NUM_REGS),
          .local_bytes = attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),
          .constant_bytes = attribute(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES),
          .static_shared_bytes = attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
          .max_shared_bytes = attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
          .max_block_size = attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
          .shared_carveout = attribute(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT),
          .cluster = {blocks(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                      std::max(blocks(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT), 1U),
                      std::max(blocks(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH), 1U)}};
}

void Function::set_shared_carveout(int percent) const {
  const RelaxedCapture relaxed;
  check(api().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, percent, kernel_,
                                   handle_of(device_)),
        "set a kernel's shared memory carveout");
}

unsigned Function::best_block_size(std::size_t shared_bytes) const {
  const ContextGuard guard(primary_context(device_));
  const RelaxedCapture relaxed;
  int grid = 0;
  int block = 0;
  check(api().cuOccupancyMaxPotentialBlockSize(&grid, &block, in_current_context(kernel_), nullptr, shared_bytes, 0),
        "compute a kernel's occupancy");
  return static_cast<unsigned>(std::max(block, 1));
}

Occupancy Function::occupancy_in_context(const LaunchShape& shape, int multiprocessors) const {
  const RelaxedCapture relaxed;
  constexpr std::string_view action = "compute a kernel's occupancy";
  CUfunction function = in_current_context(kernel_);
  Occupancy found{.block_size = static_cast<int>(volume_of(shape.block))};
  check(api().cuOccupancyMaxActiveBlocksPerMultiprocessor(&found.blocks_per_multiprocessor, function, found.block_size,
                                                          shape.shared_bytes),
        action);
  found.resident_blocks = found.blocks_per_multiprocessor * multiprocessors;
  if (shape.cluster_blocks() > 1) {
    const Configuration configuration(shape, nullptr);
    check(api().cuOccupancyMaxActiveClusters(&found.resident_blocks, function, &configuration), action);
    found.resident_blocks *= static_cast<int>(shape.cluster_blocks());
  }
  return found;
}

int Function::resident_blocks(const LaunchShape& shape) const {
  const ContextGuard guard(primary_context(device_));
  return occupancy_in_context(shape, device_.target().sm_count).resident_blocks;
}

Occupancy Function::occupancy(StreamRef stream, LaunchShape shape, std::string_view name) const {
  if (const Dim3 required = attributes().cluster; required.x > 0 && shape.cluster_blocks() == 1)
    shape.cluster = required;
  shape.grid = shape.cluster;
  shape.cooperative = false;
  check_shape(shape, name);
  const ContextGuard guard(context_of(stream.handle()));
  return occupancy_in_context(shape, stream.target().sm_count);
}

void Function::check_shape(const LaunchShape& shape, std::string_view name) const {
  if (shape.grid.x > INT32_MAX || std::max(shape.grid.y, shape.grid.z) > 65535 || shape.block.z > 64) {
    refuse("{}: the grid is {} and the block {}, but their limits are 2147483647x65535x65535 and 1024x1024x64", name,
           text_of(shape.grid), text_of(shape.block));
  }
  const KernelAttributes limits = attributes();
  if (volume_of(shape.block) > static_cast<std::uint64_t>(limits.max_block_size)) {
    refuse("{}: a block of {} has more than the {} threads that the kernel's registers and __launch_bounds__ allow",
           name, text_of(shape.block), limits.max_block_size);
  }
  if (shape.shared_bytes > static_cast<unsigned>(limits.max_shared_bytes)) {
    refuse("{}: {} bytes of shared memory are more than the {} that its own {} leave", name, shape.shared_bytes,
           limits.max_shared_bytes, limits.static_shared_bytes);
  }
  const Dim3 cluster = limits.cluster.x > 0 ? limits.cluster : shape.cluster;
  if (shape.cluster_blocks() > 1 && text_of(cluster) != text_of(shape.cluster))
    refuse("{} has __cluster_dims__ of {}, not {}", name, text_of(cluster), text_of(shape.cluster));
  if (shape.grid.x % cluster.x != 0 || shape.grid.y % cluster.y != 0 || shape.grid.z % cluster.z != 0)
    refuse("{}: a grid of {} is not made of whole clusters of {}", name, text_of(shape.grid), text_of(cluster));
}

// A CUkernel serves every context, but the driver then takes up to 0.3 us to find its function.
CUfunction Function::handle_for(StreamRef stream) const {
  CUcontext current = nullptr;
  CUcontext of_stream = nullptr;
  unsigned long long id = 0;
  const bool is_primary = api().cuCtxGetCurrent(&current) == CUDA_SUCCESS &&
                          api().cuStreamGetCtx(stream.handle(), &of_stream) == CUDA_SUCCESS && of_stream == current &&
                          api().cuCtxGetId(current, &id) == CUDA_SUCCESS && id == primary_id_;
  return is_primary ? in_primary_ : reinterpret_cast<CUfunction>(kernel_);
}

void Function::launch(StreamRef stream, const LaunchShape& shape, void** parameters, std::string_view name) const {
  const Configuration configuration(shape, stream.handle());
  const CUresult result = api().cuLaunchKernelEx(&configuration, handle_for(stream), parameters, nullptr);
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) {
    refuse(
        "{}: in a cooperative launch, which grid_group::sync() needs, all blocks run at one time. {} of these fit, "
        "but the grid has {}; ask occupancy() for its size",
        name, occupancy(stream, shape, name).resident_blocks, volume_of(shape.grid));
  }
  if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_CLUSTER_SIZE ||
      result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)
    check_shape(shape, name);
  if (const Target& target = stream.target(); shape.cluster_blocks() > static_cast<unsigned>(target.cluster_blocks)) {
    refuse(
        "{} needs clusters of {} blocks, for its split, Multicast or cluster, but the stream's {} multiprocessors fit "
        "only {}",
        name, shape.cluster_blocks(), target.sm_count, target.cluster_blocks);
  }
  fail_in_driver(result, fmt::format("launch {} on {} blocks of {} threads with {} bytes of shared memory", name,
                                     text_of(shape.grid), text_of(shape.block), shape.shared_bytes));
}

}  // namespace tilemint::driver
