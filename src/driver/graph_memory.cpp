#include "driver/graph_memory.hpp"

#include <algorithm>

#include "base/immortal.hpp"

namespace tilemint::driver {
namespace {

struct DeferredFrees {
  std::mutex mutex;
  std::list<DeferredFree> all;
};

void defer(std::list<DeferredFree>& frees) noexcept {
  auto& deferred = immortal<DeferredFrees>();
  const std::lock_guard lock(deferred.mutex);
  deferred.all.splice(deferred.all.end(), frees);
}

/// Returns whether nothing is left to free.
bool free_if_idle(const DeferredFree& held) noexcept {
  bool is_idle = true;
  if (held.blocks.empty()) return true;
  release_quietly(held.device, [&](const Api& cuda) {
    const RelaxedCapture relaxed;
    is_idle = false;
    PreCaptureWork::mark_on_own_streams();
    is_idle = (!held.last_launch || has_ended(*held.last_launch)) &&
              std::ranges::all_of(held.earlier, [](const auto& work) { return work->is_done(); });
    if (!is_idle) return;
    for (const auto& block : held.blocks) cuda.cuMemFreeAsync(address_of(block.data), side_stream(held.device));
  });
  return is_idle;
}

}  // namespace

GraphMemory::~GraphMemory() { defer(held_); }

void run_deferred_frees() noexcept {
  std::list<DeferredFree> left;
  {
    auto& deferred = immortal<DeferredFrees>();
    const std::lock_guard lock(deferred.mutex);
    left.swap(deferred.all);
  }
  left.remove_if(free_if_idle);
  defer(left);
}

CUuserObject attach(const std::shared_ptr<GraphMemory>& memory, CUgraph graph) {
  using Owner = std::shared_ptr<GraphMemory>;
  constexpr std::string_view action = "attach memory to a graph";
  auto owner = std::make_unique<Owner>(memory);
  const auto release = [](void* given) { delete static_cast<Owner*>(given); };
  CUuserObject object = nullptr;
  check(api().cuUserObjectCreate(&object, owner.get(), release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC), action);
  (void)owner.release();  // NOLINT(bugprone-unused-return-value): the object has it now
  const CUresult result = api().cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result != CUDA_SUCCESS) api().cuUserObjectRelease(object, 1);
  check(result, action);
  return object;
}

}  // namespace tilemint::driver
