#include "runtime/scratch.hpp"

#include <atomic>
#include <mutex>
#include <utility>

#include "base/framework_allocator.hpp"
#include "base/immortal.hpp"
#include "base/integers.hpp"
#include "driver/memory.hpp"

namespace tilemint {
namespace {

struct Hook {
  std::mutex mutex;
  std::shared_ptr<const Allocator> allocator;
};

std::atomic<bool> has_hook = false;

std::shared_ptr<const Allocator> present_allocator() {
  if (!has_hook.load(std::memory_order_acquire)) return framework_allocator();
  const std::lock_guard lock(immortal<Hook>().mutex);
  return immortal<Hook>().allocator;
}

void replace_allocator(std::shared_ptr<const Allocator> allocator) {
  const std::lock_guard lock(immortal<Hook>().mutex);
  has_hook = allocator != nullptr;
  immortal<Hook>().allocator.swap(allocator);
}

}  // namespace

void set_allocator(Allocator allocator) {
  if (!allocator.allocate || !allocator.release) refuse("an allocator needs both its functions, allocate and release");
  replace_allocator(std::make_shared<const Allocator>(std::move(allocator)));
}

void reset_allocator() { replace_allocator(nullptr); }

namespace runtime {

// Delegating makes the destructor run if the Allocator's memory is refused.
CallScratch::CallScratch(StreamRef stream, Scratch given, std::size_t bytes, std::string_view user)
    : CallScratch(stream) {
  bytes_ = bytes;
  if (bytes == 0) return;
  if (given.data != nullptr || given.bytes != 0) {
    if (given.bytes < bytes) refuse("{}: the scratch has {} bytes, but this call needs {}", user, given.bytes, bytes);
    data_ = given.data;
    check(user, "the scratch");
    return;
  }
  if (driver::has_capture_session()) {
    if (const driver::CaptureState capture(stream); capture.is_own()) {
      data_ = capture.take_scratch(bytes);
      capture_ = capture;
      return;
    }
  }
  if (auto allocator = present_allocator()) {
    data_ = allocator->allocate(stream, bytes);
    if (data_ != nullptr) {
      allocator_ = std::move(allocator);
      check(user, "the allocator's memory");
      return;
    }
  }
  data_ = owned_.emplace(stream, bytes).data();
}

CallScratch::~CallScratch() {
  if (capture_) capture_->return_scratch(data_);
  if (allocator_) allocator_->release(stream_, data_, bytes_);
}

void CallScratch::check(std::string_view user, std::string_view what) const {
  if (const auto why = driver::why_unusable(stream_, data_)) refuse("{}: {} {}", user, what, *why);
  if (!is_aligned(data_, scratch_alignment))
    refuse("{}: {}, at {}, is not aligned to {} bytes", user, what, data_, scratch_alignment);
}

}  // namespace runtime
}  // namespace tilemint
