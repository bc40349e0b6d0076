// Lets long work and waits end early: see set_interrupt_check.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>

#include "tilemint/error.hpp"
#include "tilemint/interrupt.hpp"

namespace tilemint {

/// The longest that a wait goes without a check.
inline constexpr std::chrono::milliseconds poll_interval{20};

/// What this thread's check says. False if it has none, or is inside it.
bool is_interrupted();

/// Throws if is_interrupted().
void check_interrupt();

/// The same at most once in a poll_interval, for loops of many short steps.
void check_interrupt_in_loop();

/// For a handler that goes on after a failure. An interrupt says nothing about the work, and must reach the caller.
void rethrow_if_interrupt(const Error& error);

/// A mutex for work that takes seconds. The wait for it can be interrupted. It is recursive, since an interrupt check
/// may call the library, and a forked child does not wait for a thread that only its parent has.
class InterruptibleMutex {
 public:
  void lock();
  void unlock();

 private:
  struct alignas(8) Owner {
    pid_t process;
    pid_t thread;
  };

  std::atomic<Owner> owner_{Owner{0, 0}};
  int depth_ = 0;
};

}  // namespace tilemint
