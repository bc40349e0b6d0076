#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "mock.hpp"

struct CUctx_st {
  int device;
  int sm_count;
  CUcontext parent = nullptr;  ///< The primary context, if this is a green one.
  int widest_cluster = 16;
  unsigned long long id = ++last_id;

  static inline std::atomic<unsigned long long> last_id = 0;

  [[nodiscard]] CUcontext owner_of_events() { return parent != nullptr ? parent : this; }
};

struct CUstream_st {
  CUcontext context;
  cuuint64_t capture = 0;
  std::vector<CUgraphNode> frontier{};
};

namespace mock {

inline constexpr int device_count = 2;
inline constexpr int sm_count = 132;
inline constexpr int shared_bytes = 227 * 1024;
inline constexpr std::size_t memory_bytes = std::size_t{80} << 30;

struct Allocation {
  static constexpr int on_host = -1;

  std::size_t bytes;
  int device;
  std::shared_ptr<CUmemPoolHandle_st> pool{};  ///< Null if it is pinned, or a graph's.
};

struct State {
  std::mutex mutex;
  Counts counts;
  Launch last_launch;
  std::string_view last_copy;
  std::function<void(void**)> inspect;
  std::optional<std::vector<std::string>> launched;
  std::map<std::string, CUresult, std::less<>> failures;
  std::map<CUdeviceptr, Allocation> allocations;
  std::string leaked;  ///< It grows where the driver leaks.
};

State& state();
std::vector<CUcontext>& context_stack();

inline bool is_created(CUstream stream) {
  return stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD;
}
CUstream new_stream(CUcontext context);
CUcontext primary_context(int device);
inline CUcontext context_of(CUstream stream) { return is_created(stream) ? stream->context : context_stack().back(); }

/// One call of the driver. It holds the lock, and `result` says whether the call may go on.
struct Call {
  enum Needs { nothing, context };

  /// A stream, if any, must be of the current context's device.
  Call(std::string_view symbol, Needs needs, CUstream stream = nullptr);

  std::lock_guard<std::mutex> lock{state().mutex};
  CUresult result = CUDA_SUCCESS;
};

}  // namespace mock

#define ENTER(...)                                          \
  const mock::Call call(__func__, mock::Call::__VA_ARGS__); \
  if (call.result != CUDA_SUCCESS) return call.result

#define TRY(expression) \
  if (const CUresult tried = (expression); tried != CUDA_SUCCESS) return tried
