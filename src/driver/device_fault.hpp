// Bad lengths, offsets and pages, which only a kernel can see. It reports one through a word of pinned memory, so the
// host learns of it with no synchronisation, from a graph's replay too.
#pragma once

#include "driver/context.hpp"
#include "tilemint/tensor.hpp"

namespace tilemint::driver {

/// One u64, in which a kernel stores the word of a kernels::Fault. Works during a capture.
Tensor fault_word(Device device);

/// Begins one of the user's calls: makes a context of the device current, and throws the fault that a kernel has
/// reported since the last call, if any. Calls that the library makes within it leave faults for the user's next.
class CallScope {
 public:
  /// A call that waits does so first, and then calls raise_fault().
  enum Kind { queues, waits };

  explicit CallScope(Device device, Kind kind = queues);
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();

  void raise_fault() const;

 private:
  Device device_;
  ContextGuard guard_;
  bool is_outermost_;
};

}  // namespace tilemint::driver
