// Green contexts, which are contexts with fewer multiprocessors. Parts are multiples of 8, as on sm_90, unless
// they ignore co-scheduling. Those are multiples of 2, and have room for clusters of 6.
#include <cstdint>

#include "state.hpp"

using namespace mock;

namespace {

CUresult describe(CUdevResource* resource, int count) {
  *resource = {};
  resource->type = CU_DEV_RESOURCE_TYPE_SM;
  resource->sm.smCount = static_cast<unsigned>(count);
  return CUDA_SUCCESS;
}

CUcontext as_context(CUgreenCtx green) { return reinterpret_cast<CUcontext>(green); }

}  // namespace

CUresult cuDeviceGetDevResource(CUdevice, CUdevResource* resource, CUdevResourceType) {
  ENTER(nothing);
  return describe(resource, sm_count);
}

CUresult cuCtxGetDevResource(CUcontext context, CUdevResource* resource, CUdevResourceType) {
  ENTER(nothing);
  return describe(resource, context->sm_count);
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx green, CUdevResource* resource, CUdevResourceType type) {
  return cuCtxGetDevResource(as_context(green), resource, type);
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* part, unsigned* parts, const CUdevResource* whole,
                                     CUdevResource* rest, unsigned flags, unsigned least) {
  ENTER(nothing);
  const int unit = (flags & CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING) != 0 ? 2 : 8;
  const int count = (static_cast<int>(least) + unit - 1) / unit * unit;
  const int left = static_cast<int>(whole->sm.smCount) - count;
  if (*parts != 1 || left < 0) return CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
  if (rest != nullptr) describe(rest, left);
  return describe(part, count);
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* description, CUdevResource* resources, unsigned) {
  ENTER(nothing);
  *description = reinterpret_cast<CUdevResourceDesc>(std::uintptr_t{resources->sm.smCount});
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc description, CUdevice device, unsigned flags) {
  ENTER(nothing);
  if (flags != CU_GREEN_CTX_DEFAULT_STREAM) return CUDA_ERROR_INVALID_VALUE;
  const auto count = static_cast<int>(reinterpret_cast<std::uintptr_t>(description));
  *green = reinterpret_cast<CUgreenCtx>(new CUctx_st{device, count, primary_context(device), count % 4 == 0 ? 8 : 6});
  ++state().counts.partitions;
  return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  *context = as_context(green);
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx green, unsigned flags, int) {
  ENTER(nothing);
  if (flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  *stream = new_stream(as_context(green));
  return CUDA_SUCCESS;
}
