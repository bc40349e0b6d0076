#include "driver/pre_capture_work.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>

#include "base/immortal.hpp"

namespace tilemint::driver {
namespace {

struct Unmarked {
  std::mutex mutex;
  std::atomic<bool> are_any = false;
  std::vector<std::shared_ptr<PreCaptureWork>> work;
  std::set<CUstream> own_streams;
  std::set<CUstream> orphaned;  ///< Those of the own streams that wait to be destroyed.

  [[nodiscard]] bool has_work_on(CUstream stream) const {
    return std::ranges::any_of(work, [&](const auto& one) { return one->stream() == stream; });
  }

  void destroy_orphaned() {
    std::erase_if(orphaned, [&](CUstream stream) {
      if (has_work_on(stream)) return false;
      api().cuStreamDestroy(stream);
      own_streams.erase(stream);
      return true;
    });
  }
};

}  // namespace

std::shared_ptr<PreCaptureWork> PreCaptureWork::of(StreamRef stream) {
  auto work = std::make_shared<PreCaptureWork>(stream);
  if (work->mark()) return work;
  auto& unmarked = immortal<Unmarked>();
  const std::lock_guard lock(unmarked.mutex);
  unmarked.are_any = true;
  return unmarked.work.emplace_back(std::move(work));
}

bool PreCaptureWork::mark() {
  if (is_marked_) return true;
  if (stream_.is_capturing()) return false;
  end_.emplace(stream_.device(), EventOptions{.timing = false}).record(stream_);
  return is_marked_ = true;
}

template <class Wanted>
void PreCaptureWork::mark_each(Wanted is_wanted) {
  auto& unmarked = immortal<Unmarked>();
  if (!unmarked.are_any.load(std::memory_order_relaxed)) return;
  const std::lock_guard lock(unmarked.mutex);
  const RelaxedCapture relaxed;
  std::erase_if(unmarked.work, [&](const auto& one) { return one->is_marked_ || (is_wanted(*one) && one->mark()); });
  unmarked.are_any = !unmarked.work.empty();
  unmarked.destroy_orphaned();
}

void PreCaptureWork::mark_on(StreamRef stream) {
  mark_each([&](const PreCaptureWork& work) { return work.stream() == stream.handle(); });
}

void PreCaptureWork::mark_on_own_streams() {
  mark_each([](const PreCaptureWork& work) { return immortal<Unmarked>().own_streams.contains(work.stream()); });
}

std::vector<std::shared_ptr<PreCaptureWork>> PreCaptureWork::unmarked_in(CUcontext context) {
  auto& unmarked = immortal<Unmarked>();
  const std::lock_guard lock(unmarked.mutex);
  auto found = unmarked.work;
  std::erase_if(found, [&](const auto& one) { return one->context_ != context; });
  return found;
}

void PreCaptureWork::set_done() {
  const std::lock_guard lock(immortal<Unmarked>().mutex);
  is_marked_ = true;
}

bool PreCaptureWork::is_done() const {
  const std::lock_guard lock(immortal<Unmarked>().mutex);
  return is_marked_ && (!end_ || has_ended(*end_));
}

void PreCaptureWork::add_own_stream(CUstream stream) {
  auto& unmarked = immortal<Unmarked>();
  const std::lock_guard lock(unmarked.mutex);
  unmarked.own_streams.insert(stream);
}

void PreCaptureWork::destroy_own_stream(StreamRef stream) {
  mark_on(stream);
  auto& unmarked = immortal<Unmarked>();
  const std::lock_guard lock(unmarked.mutex);
  unmarked.orphaned.insert(stream.handle());
  unmarked.destroy_orphaned();
}

bool has_ended(const Event& event) {
  const RelaxedCapture relaxed;
  return api().cuEventQuery(event.handle()) != CUDA_ERROR_NOT_READY;
}

}  // namespace tilemint::driver
