// libcuda's entry points, opened at first use.
#pragma once

#include <cuda.h>

#include <atomic>
#include <filesystem>

#include "base/fail.hpp"

namespace tilemint::driver {

// cuda.h turns some of these names into versioned ones. Members, types and symbols all follow it alike.
#define TILEMINT_DRIVER_FUNCTIONS(X)             \
  X(cuInit)                                      \
  X(cuDriverGetVersion)                          \
  X(cuGetErrorName)                              \
  X(cuGetErrorString)                            \
  X(cuDeviceGetCount)                            \
  X(cuDeviceGet)                                 \
  X(cuDeviceGetName)                             \
  X(cuDeviceGetAttribute)                        \
  X(cuDeviceTotalMem)                            \
  X(cuDevicePrimaryCtxRetain)                    \
  X(cuCtxGetCurrent)                             \
  X(cuCtxPushCurrent)                            \
  X(cuCtxPopCurrent)                             \
  X(cuCtxGetDevice)                              \
  X(cuCtxGetId)                                  \
  X(cuCtxGetDevResource)                         \
  X(cuCtxSynchronize)                            \
  X(cuStreamCreate)                              \
  X(cuStreamDestroy)                             \
  X(cuStreamGetCtx)                              \
  X(cuStreamSynchronize)                         \
  X(cuStreamWaitEvent)                           \
  X(cuStreamIsCapturing)                         \
  X(cuDeviceGetDevResource)                      \
  X(cuDevSmResourceSplitByCount)                 \
  X(cuDevResourceGenerateDesc)                   \
  X(cuGreenCtxCreate)                            \
  X(cuCtxFromGreenCtx)                           \
  X(cuGreenCtxGetDevResource)                    \
  X(cuStreamBeginCapture)                        \
  X(cuStreamBeginCaptureToGraph)                 \
  X(cuStreamEndCapture)                          \
  X(cuStreamGetCaptureInfo_v3)                   \
  X(cuStreamUpdateCaptureDependencies_v2)        \
  X(cuGraphDestroy)                              \
  X(cuGraphInstantiateWithFlags)                 \
  X(cuGraphLaunch)                               \
  X(cuGraphExecUpdate)                           \
  X(cuGraphExecDestroy)                          \
  X(cuGraphAddNode_v2)                           \
  X(cuGraphConditionalHandleCreate)              \
  X(cuGraphGetNodes)                             \
  X(cuGraphGetEdges_v2)                          \
  X(cuGraphNodeGetType)                          \
  X(cuGraphKernelNodeGetParams)                  \
  X(cuGraphKernelNodeGetAttribute)               \
  X(cuGraphMemcpyNodeGetParams)                  \
  X(cuGraphMemsetNodeGetParams)                  \
  X(cuGraphMemAllocNodeGetParams)                \
  X(cuGraphMemFreeNodeGetParams)                 \
  X(cuGraphRetainUserObject)                     \
  X(cuGraphReleaseUserObject)                    \
  X(cuUserObjectCreate)                          \
  X(cuUserObjectRelease)                         \
  X(cuThreadExchangeStreamCaptureMode)           \
  X(cuEventCreate)                               \
  X(cuEventDestroy)                              \
  X(cuEventRecord)                               \
  X(cuEventQuery)                                \
  X(cuEventSynchronize)                          \
  X(cuMemPoolCreate)                             \
  X(cuMemPoolDestroy)                            \
  X(cuMemPoolTrimTo)                             \
  X(cuMemHostAlloc)                              \
  X(cuMemFreeHost)                               \
  X(cuMemPoolGetAttribute)                       \
  X(cuMemPoolSetAttribute)                       \
  X(cuMemAllocFromPoolAsync)                     \
  X(cuMemFreeAsync)                              \
  X(cuMemcpyAsync)                               \
  X(cuMemsetD8Async)                             \
  X(cuMemsetD16Async)                            \
  X(cuMemsetD32Async)                            \
  X(cuMemsetD2D32Async)                          \
  X(cuPointerGetAttributes)                      \
  X(cuLibraryLoadData)                           \
  X(cuLibraryUnload)                             \
  X(cuLibraryGetKernel)                          \
  X(cuLibraryGetGlobal)                          \
  X(cuLibraryGetManaged)                         \
  X(cuFuncGetName)                               \
  X(cuFuncGetParamInfo)                          \
  X(cuKernelGetName)                             \
  X(cuKernelGetParamInfo)                        \
  X(cuKernelGetFunction)                         \
  X(cuKernelGetAttribute)                        \
  X(cuKernelSetAttribute)                        \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
  X(cuOccupancyMaxActiveClusters)                \
  X(cuOccupancyMaxPotentialBlockSize)            \
  X(cuOccupancyMaxPotentialClusterSize)          \
  X(cuTensorMapEncodeTiled)                      \
  X(cuTensorMapReplaceAddress)                   \
  X(cuLaunchKernelEx)

struct Api {
  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TILEMINT_MEMBER(name) decltype(&::name) name = nullptr;
  TILEMINT_DRIVER_FUNCTIONS(TILEMINT_MEMBER)
#undef TILEMINT_MEMBER
  decltype(&::cuEventElapsedTime) elapsed_time = nullptr;  // its first version, since the second needs CUDA 12.8

  // Each of these is null before the version of CUDA beside it. The batch lost a parameter in 13.0.
  decltype(&::cuGreenCtxStreamCreate) cuGreenCtxStreamCreate = nullptr;  // 12.5
  decltype(&::cuStreamGetCtx_v2) cuStreamGetCtx_v2 = nullptr;            // 12.5
  CUresult (*first_copy_batch)(CUdeviceptr*, CUdeviceptr*, std::size_t*, std::size_t, CUmemcpyAttributes*, std::size_t*,
                               std::size_t, std::size_t* failed, CUstream) = nullptr;  // 12.8
  CUresult (*copy_batch)(CUdeviceptr*, CUdeviceptr*, std::size_t*, std::size_t, CUmemcpyAttributes*, std::size_t*,
                         std::size_t, CUstream) = nullptr;  // 13.0
  CUresult (*copy_with_attributes)(CUdeviceptr, CUdeviceptr, std::size_t, CUmemcpyAttributes*,
                                   CUstream) = nullptr;  // 13.2

  int version = 0;
  int device_count = 0;
  std::filesystem::path path;
};

inline std::atomic<const Api*> open_api = nullptr;
const Api& open_driver();

/// Throws if there is no working driver, or in a child that was forked after its parent had used it.
inline const Api& api() {
  const Api* const known = open_api.load(std::memory_order_acquire);
  return known != nullptr ? *known : open_driver();
}

[[noreturn]] void fail_in_driver(CUresult result, std::string_view action);

/// `action` completes "cannot ...".
inline void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) fail_in_driver(result, action);
}

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

inline bool is_legacy(CUstream stream) { return stream == nullptr || stream == CU_STREAM_LEGACY; }
/// Whether the handle means a stream of the current context, whichever that is.
inline bool is_special(CUstream stream) { return is_legacy(stream) || stream == CU_STREAM_PER_THREAD; }

}  // namespace tilemint::driver
