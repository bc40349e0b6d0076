#include "driver/function.hpp"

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
    if (shape.cluster > 1) add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {shape.cluster, 1, 1};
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

  std::array<CUlaunchAttribute, 2> attributes;
};

CUfunction in_current_context(CUkernel kernel) {
  CUfunction function = nullptr;
  const CUresult result = api().cuKernelGetFunction(&function, kernel);
  check(result, "load a kernel");
  return function;
}

void allow_all_shared_bytes(CUkernel kernel, Device device) {
  int static_bytes = 0;
  check(api().cuKernelGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel, handle_of(device)),
        "read a kernel's attributes");
  check(api().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   device.target().shared_bytes - static_bytes, kernel, handle_of(device)),
        "raise a kernel's shared memory limit");
}

}  // namespace

Function::Function(Device device, std::string_view cubin, const std::string& symbol, bool takes_shared_bytes)
    : device_(device) {
  const ContextGuard guard(primary_context(device));
  const RelaxedCapture relaxed;
  CUlibrary library = nullptr;
  try {
    check(api().cuLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), "load a cubin");
    check(api().cuLibraryGetKernel(&kernel_, library, symbol.c_str()), "find the kernel in its cubin");
    in_primary_ = in_current_context(kernel_);  // otherwise the first launch would do the loading
    check(api().cuCtxGetId(primary_context(device), &primary_id_), "identify the primary context");
    if (takes_shared_bytes) allow_all_shared_bytes(kernel_, device);
  } catch (const Error& error) {
    if (library != nullptr) api().cuLibraryUnload(library);
    if (error.status() != Status::driver_error) throw;
    if (std::string_view(error.what()).find("JIT_COMPILER_NOT_FOUND") != std::string_view::npos)
      fail(error.status(), "{}; a CUDA Tile kernel needs libnvidia-tileiras, a part of driver 580 and newer",
           error.what());
    fail(error.status(), "{}; the driver is for CUDA {}, and takes no cubin from an NVRTC of a later major version",
         error.what(), driver_info().version);
  }
}

int Function::resident_blocks(const LaunchShape& shape) const {
  const ContextGuard guard(primary_context(device_));
  const RelaxedCapture relaxed;
  constexpr std::string_view action = "compute a kernel's occupancy";
  CUfunction function = in_current_context(kernel_);
  int count = 0;
  if (shape.cluster > 1) {
    const Configuration configuration(shape, nullptr);
    check(api().cuOccupancyMaxActiveClusters(&count, function, &configuration), action);
    return count * static_cast<int>(shape.cluster);
  }
  check(api().cuOccupancyMaxActiveBlocksPerMultiprocessor(&count, function, static_cast<int>(shape.block.x),
                                                          shape.shared_bytes),
        action);
  return count * device_.target().sm_count;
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
  if (const Target& target = stream.target(); shape.cluster > static_cast<unsigned>(target.cluster_blocks)) {
    refuse(
        "{} needs clusters of {} blocks, for its split or Multicast, but the stream's {} multiprocessors fit only {}",
        name, shape.cluster, target.sm_count, target.cluster_blocks);
  }
  fail_in_driver(result, fmt::format("launch {} on {}x{}x{} blocks of {}x{}x{} threads with {} bytes of shared memory",
                                     name, shape.grid.x, shape.grid.y, shape.grid.z, shape.block.x, shape.block.y,
                                     shape.block.z, shape.shared_bytes));
}

}  // namespace tilemint::driver
