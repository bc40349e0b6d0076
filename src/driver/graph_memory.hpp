// Graph-owned memory, and which captures are under way. Only capture.cpp, lease.cpp and capture_session.cpp need it.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "driver/capture.hpp"
#include "driver/memory.hpp"
#include "driver/pre_capture_work.hpp"

namespace tilemint::driver {

/// A graph's blocks of memory, and the work that may still be using them.
struct DeferredFree {
  struct Block {
    void* data;
    std::size_t bytes = 0;   ///< 0 unless it is scratch.
    cuuint64_t capture = 0;  ///< 0 unless the capture's first stream may use it again.
    bool is_taken = true;
  };

  Device device;
  std::vector<Block> blocks{};
  std::vector<std::shared_ptr<PreCaptureWork>> earlier{};
  std::optional<Event> last_launch{};  ///< Of the library's executables. The driver follows those of the host program.
};

/// The memory of one graph, the bodies of its conditional nodes included. Its last owner may be a thread of the
/// driver's, which may not call the driver, so the destructor leaves the memory to run_deferred_frees().
class GraphMemory {
 public:
  explicit GraphMemory(Device device) : device(device) { held_.push_back({device}); }
  GraphMemory(const GraphMemory&) = delete;
  GraphMemory& operator=(const GraphMemory&) = delete;
  ~GraphMemory();

  DeferredFree& held() { return held_.front(); }

  Device device;
  std::atomic<bool> has_failed_body = false;
  std::atomic<bool> must_stay_open = false;
  std::mutex mutex;
  CUuserObject user_object = nullptr;  ///< Attached to the library's own graph, if any.
  const void* last_launcher = nullptr;

 private:
  std::list<DeferredFree> held_;  ///< A list, so that it can be passed on without allocating.
};

struct OwnCapture {
  std::shared_ptr<GraphMemory> memory;
  CUstream first_stream = nullptr;
};

struct Registry {
  std::mutex mutex;
  std::map<cuuint64_t, OwnCapture> by_capture;               ///< Stranded ones stay for good.
  std::map<detail::CaptureSession*, cuuint64_t> bodies;      ///< The open ones, with the capture around each.
  std::map<CUgraph, std::shared_ptr<GraphMemory>> by_graph;  ///< The library's own graphs that have memory.
};

inline std::atomic<int> capture_sessions = 0;

/// The driver counts the graph, its executables and their launches as owners.
CUuserObject attach(const std::shared_ptr<GraphMemory>& memory, CUgraph graph);

}  // namespace tilemint::driver
