// Errors, devices, contexts and streams. All work is done by the time that its call returns.
#include <cstdio>
#include <cstdlib>

#include "work.hpp"

using namespace mock;

namespace {

std::array<CUctx_st, device_count> primary_contexts{{{0, sm_count}, {1, sm_count}}};

struct KnownError {
  CUresult result;
  const char* name;
  const char* meaning;
};

constexpr std::array<KnownError, 9> known_errors{{
    {CUDA_ERROR_INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {CUDA_ERROR_INVALID_IMAGE, "CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"},
    {CUDA_ERROR_INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
    {CUDA_ERROR_INVALID_HANDLE, "CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"},
    {CUDA_ERROR_JIT_COMPILER_NOT_FOUND, "CUDA_ERROR_JIT_COMPILER_NOT_FOUND", "PTX JIT compiler library not found"},
    {CUDA_ERROR_NOT_FOUND, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {CUDA_ERROR_LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
    {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "not permitted in a capture"},
}};

CUresult describe(CUresult result, const char** text, const char* KnownError::*member) {
  *text = nullptr;
  for (const KnownError& error : known_errors) {
    if (error.result == result) *text = error.*member;
  }
  return *text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

}  // namespace

CUcontext mock::primary_context(int device) { return &primary_contexts.at(static_cast<std::size_t>(device)); }

CUresult cuGetErrorName(CUresult result, const char** text) { return describe(result, text, &KnownError::name); }
CUresult cuGetErrorString(CUresult result, const char** text) { return describe(result, text, &KnownError::meaning); }

CUresult cuInit(unsigned) { return Call(__func__, Call::nothing).result; }

CUresult cuDriverGetVersion(int* version) {
  ENTER(nothing);
  *version = mock::version();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  ENTER(nothing);
  *count = device_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  ENTER(nothing);
  *device = index;
  return index >= 0 && index < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  ENTER(nothing);
  std::snprintf(name, static_cast<std::size_t>(size), "Stand-in %d", device);  // as in tests/promises/stored
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  ENTER(nothing);
  const char* const given = std::getenv("MOCK_DRIVER_CAPABILITY");
  const int capability = given == nullptr ? 90 : std::stoi(given);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = sm_count; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = shared_bytes; break;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *value = 1 << 16; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice) {
  ENTER(nothing);
  *bytes = memory_bytes;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER(nothing);
  *context = primary_context(device);
  return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
#else
CUresult cuCtxCreate(CUcontext* context, unsigned, CUdevice device) {
#endif
  ENTER(nothing);
  context_stack().push_back(*context = new CUctx_st{device, sm_count});
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  ENTER(nothing);
  *id = context->id;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  ENTER(nothing);
  *context = context_stack().empty() ? nullptr : context_stack().back();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER(nothing);
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  context_stack().push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  ENTER(context);
  if (context != nullptr) *context = context_stack().back();
  context_stack().pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  ENTER(context);
  *device = context_stack().back()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER(nothing);
  if (!context_stack().empty()) context_stack().pop_back();
  if (context != nullptr) context_stack().push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() { return Call(__func__, Call::context).result; }

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  ENTER(context);
  *stream = new_stream(context_stack().back());
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  ENTER(context, stream);
  if (Capture* const capture = capture_of(stream)) {
    if (capture->streams[0] == stream) std::abort();  // the library ends its captures first
    std::erase(capture->streams, stream);
  }
  delete stream;
  --state().counts.streams;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  ENTER(context);
  *context = context_of(stream);
  return (*context)->sm_count < sm_count && version() < 13000 ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  ENTER(context);
  *context = context_of(stream)->owner_of_events();
  *green = context_of(stream) == *context ? nullptr : reinterpret_cast<CUgreenCtx>(context_of(stream));
  return CUDA_SUCCESS;
}
