#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "standin.hpp"

struct CUctx_st {
  int device;
};

struct CUstream_st {
  CUcontext context;
};

namespace standin {

inline constexpr int device_count = 2;
inline constexpr int sm_count = 132;
inline constexpr int shared_bytes = 227 * 1024;

struct Allocation {
  std::size_t bytes;
  int device;
};

struct State {
  std::mutex mutex;
  Counts counts;
  Launch last_launch;
  std::function<void(void**)> inspect;
  std::map<std::string, CUresult, std::less<>> failures;
  std::map<CUdeviceptr, Allocation> allocations;
};

State& state();
std::vector<CUcontext>& context_stack();

/// One call of the driver. It holds the lock, and `result` says whether the call may go on.
struct Call {
  enum Needs { nothing, context };

  /// A stream, if any, must be of the current context.
  Call(std::string_view symbol, Needs needs, CUstream stream = nullptr);

  std::lock_guard<std::mutex> lock{state().mutex};
  CUresult result = CUDA_SUCCESS;
};

}  // namespace standin

#define ENTER(...)                                                \
  const standin::Call call(__func__, standin::Call::__VA_ARGS__); \
  if (call.result != CUDA_SUCCESS) return call.result
