// The caching allocator of a framework that shares the process; see tilemint_framework_allocator_set.
#pragma once

#include <functional>
#include <memory>

#include "tilemint/allocator.hpp"

namespace tilemint {

struct FrameworkAllocator : Allocator {
  /// Gives the framework's unused memory back to the driver.
  std::function<void(Device device)> reclaim;
};

/// Replaces the process's, and lets it serve the calling thread. Null removes it for every thread.
void set_framework_allocator(std::shared_ptr<const FrameworkAllocator> allocator);

/// Null on a thread that never set one: there, its functions might wait forever for an interpreter's lock.
std::shared_ptr<const FrameworkAllocator> framework_allocator();

}  // namespace tilemint
