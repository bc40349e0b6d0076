#include "base/framework_allocator.hpp"

#include <mutex>

#include "base/immortal.hpp"

namespace tilemint {
namespace {

struct FrameworkHook {
  std::mutex mutex;
  std::shared_ptr<const FrameworkAllocator> allocator;
};

thread_local bool is_served_by_framework = false;

}  // namespace

void set_framework_allocator(std::shared_ptr<const FrameworkAllocator> allocator) {
  is_served_by_framework = allocator != nullptr;
  const std::lock_guard lock(immortal<FrameworkHook>().mutex);
  immortal<FrameworkHook>().allocator.swap(allocator);
}

std::shared_ptr<const FrameworkAllocator> framework_allocator() {
  if (!is_served_by_framework) return nullptr;
  const std::lock_guard lock(immortal<FrameworkHook>().mutex);
  return immortal<FrameworkHook>().allocator;
}

}  // namespace tilemint
