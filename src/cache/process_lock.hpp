#pragma once

#include <memory>
#include <thread>

#include "base/os/file_handle.hpp"

namespace tilemint::cache {

using Seconds = std::chrono::duration<double>;

/// Holds one of a file's locks while it lives, unless the wait for it was given up or the file system has no locks.
///
/// The system releases the locks of a process that ends, but not of one that is stopped. So a holder shows a heartbeat,
/// by lengthening its range a few times a second, and a waiter gives up on one that stands still.
class ProcessLock {
 public:
  ProcessLock() = default;
  /// The wait can be interrupted.
  ProcessLock(std::unique_ptr<File> locks, std::uint64_t slot, Seconds timeout);
  ProcessLock(ProcessLock&&) = default;
  ProcessLock& operator=(ProcessLock&&) = delete;
  ~ProcessLock() = default;

  std::unique_ptr<File> file;
  File::Lock state = File::Lock::unsupported;
  bool is_holder_stopped = false;  ///< It may be so only if the lock is busy.

 private:
  std::jthread heartbeat_;
};

}  // namespace tilemint::cache
