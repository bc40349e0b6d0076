#include "driver/capture.hpp"

#include <algorithm>

#include "base/immortal.hpp"
#include "driver/graph_memory.hpp"

namespace tilemint::driver {

CaptureState::CaptureState(StreamRef stream) : stream_(stream) {
  if (api().cuStreamGetCaptureInfo_v3(stream.handle(), &status_, &id_, &graph_, nullptr, nullptr, nullptr) !=
      CUDA_SUCCESS) {
    status_ = CU_STREAM_CAPTURE_STATUS_NONE;  // whatever is queued next meets the same fault, and reports it
  }
  if (!is_active()) return;
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  // An invalidated capture has no id.
  const auto own = std::ranges::find_if(registry.by_capture, [&](const auto& one) {
    return status_ == CU_STREAM_CAPTURE_STATUS_ACTIVE ? one.first == id_ : one.second.first_stream == stream.handle();
  });
  if (own == registry.by_capture.end()) return;
  memory_ = own->second.memory;
  began_here_ = own->second.first_stream == stream.handle();
}

bool CaptureState::must_stay_open() const { return is_own() && memory_->must_stay_open; }

void* CaptureState::take_scratch(std::size_t bytes) const {
  const std::lock_guard lock(memory_->mutex);
  auto& blocks = memory_->held().blocks;
  const auto spare = std::ranges::find_if(blocks, [&](const DeferredFree::Block& block) {
    return began_here_ && !block.is_taken && block.capture == id_ && block.bytes >= bytes;
  });
  if (spare != blocks.end()) {
    spare->is_taken = true;
    return spare->data;
  }
  blocks.reserve(blocks.size() + 1);
  blocks.push_back({allocate_now(PoolRef::of_library(stream_.device()), bytes), bytes, began_here_ ? id_ : 0});
  return blocks.back().data;
}

void CaptureState::return_scratch(void* data) const {
  const std::lock_guard lock(memory_->mutex);
  std::ranges::find(memory_->held().blocks, data, &DeferredFree::Block::data)->is_taken = false;
}

void CaptureState::free_with_graph(void* data) const {
  const auto memory = is_own() ? memory_ : std::make_shared<GraphMemory>(stream_.device());
  if (!is_own() && status_ == CU_STREAM_CAPTURE_STATUS_ACTIVE) attach(memory, graph_);
  const std::lock_guard lock(memory->mutex);
  auto& earlier = memory->held().earlier;
  // A conditional's body begins on a new stream.
  if (!began_here_ && std::ranges::count(earlier, stream_.handle(), &PreCaptureWork::stream) == 0)
    earlier.push_back(PreCaptureWork::of(stream_));
  memory->held().blocks.push_back({data});
}

void CaptureState::free_after(std::shared_ptr<PreCaptureWork> work) const {
  if (!is_own()) return;
  const std::lock_guard lock(memory_->mutex);
  memory_->held().earlier.push_back(std::move(work));
}

bool has_capture_session() { return capture_sessions.load(std::memory_order_relaxed) > 0; }

bool has_capture_session_on(Device device) {
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  return std::ranges::any_of(registry.by_capture, [&](const auto& one) {
    return one.second.memory->device == device && !one.second.memory->must_stay_open;
  });
}

}  // namespace tilemint::driver
