#include "driver/lease.hpp"

#include "base/immortal.hpp"

namespace tilemint::driver {
namespace {

/// Takes the user object off a graph until it leaves scope.
class Untied {
 public:
  Untied(CUgraph graph, std::shared_ptr<GraphMemory> memory) : graph_(graph), memory_(std::move(memory)) {
    if (memory_->tie != nullptr) check(api().cuGraphReleaseUserObject(graph, memory_->tie, 1), "read the graph");
    memory_->tie = nullptr;
  }
  Untied(const Untied&) = delete;
  Untied& operator=(const Untied&) = delete;

  ~Untied() {
    release_quietly(memory_->device, [&](const Api&) { memory_->tie = attach(memory_, graph_); });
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

void give_memory(CUgraph graph, const std::shared_ptr<GraphMemory>& memory) {
  if (memory->held().blocks.empty()) return;
  try {
    memory->tie = attach(memory, graph);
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
    free_what_graphs_left();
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
  const driver::Untied untied(graph, memory);
  copy();
  return lease;
}

void Lease::launch_in_turn(StreamRef stream, const std::function<void()>& launch) {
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
