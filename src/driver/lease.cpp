#include "driver/lease.hpp"

#include "base/immortal.hpp"

namespace tilemint::driver {
namespace {

/// Takes the user object off a graph until it leaves scope.
class DetachedUserObject {
 public:
  DetachedUserObject(CUgraph graph, std::shared_ptr<GraphMemory> memory) : graph_(graph), memory_(std::move(memory)) {
    if (memory_->user_object != nullptr)
      check(api().cuGraphReleaseUserObject(graph, memory_->user_object, 1), "read the graph");
    memory_->user_object = nullptr;
  }
  DetachedUserObject(const DetachedUserObject&) = delete;
  DetachedUserObject& operator=(const DetachedUserObject&) = delete;

  ~DetachedUserObject() {
    release_quietly(memory_->device, [&](const Api&) { memory_->user_object = attach(memory_, graph_); });
  }

 private:
  CUgraph graph_;
  std::shared_ptr<GraphMemory> memory_;
  std::lock_guard<std::mutex> lock_{memory_->mutex};
};

std::shared_ptr<GraphMemory> memory_of(CUgraph graph) {
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.by_graph.find(graph);
  return found == registry.by_graph.end() ? nullptr : found->second;
}

}  // namespace

void attach_to_new_graph(CUgraph graph, const std::shared_ptr<GraphMemory>& memory) {
  if (memory->held().blocks.empty()) return;
  try {
    memory->user_object = attach(memory, graph);
    auto& registry = immortal<Registry>();
    const std::lock_guard lock(registry.mutex);
    registry.by_graph[graph] = memory;
  } catch (...) {
    destroy_graph(memory->device, graph);
    throw;
  }
}

void destroy_graph(Device device, CUgraph graph) noexcept {
  release_quietly(device, [&](const Api& cuda) {
    auto& registry = immortal<Registry>();
    std::unique_lock lock(registry.mutex);
    registry.by_graph.erase(graph);
    lock.unlock();
    cuda.cuGraphDestroy(graph);
    run_deferred_frees();
  });
}

}  // namespace tilemint::driver

namespace tilemint::detail {

std::unique_ptr<Lease> Lease::take(CUgraph graph, const std::function<void()>& copy) {
  const auto memory = driver::memory_of(graph);
  if (memory == nullptr) {
    copy();
    return nullptr;
  }
  auto lease = std::make_unique<Lease>(memory);
  const driver::DetachedUserObject detached(graph, memory);
  copy();
  return lease;
}

void Lease::launch_serialized(StreamRef stream, const std::function<void()>& launch) {
  const std::lock_guard lock(memory_->mutex);
  auto& last = memory_->held().last_launch;
  // The driver orders the launches of one executable by itself.
  if (last && memory_->last_launcher != this)
    driver::check(driver::api().cuStreamWaitEvent(stream.handle(), last->handle(), 0), "order the graph's launches");
  if (!last) last.emplace(memory_->device, EventOptions{.timing = false});
  launch();
  last->record(stream);
  memory_->last_launcher = this;
}

Lease::~Lease() {
  const std::lock_guard lock(memory_->mutex);
  if (memory_->last_launcher == this) memory_->last_launcher = nullptr;
}

}  // namespace tilemint::detail
