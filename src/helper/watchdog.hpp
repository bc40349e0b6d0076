#pragma once

#include <sys/types.h>

#include <mutex>

#include "compiler/request.hpp"

namespace tilemint::helper {

/// Ends this process, and the programs that it runs, when the host program is gone or a request takes too much memory.
/// The host program watches the time itself, but cannot be relied on for the memory: it may be stopped.
class Watchdog {
 public:
  Watchdog(const Channel& channel, pid_t host) : channel_(channel), host_(host) {}

  void begin(const compiler::Request& request, compiler::MemoryLimit limit);
  void finish();

  /// For a thread of its own.
  [[noreturn]] void watch();
  [[noreturn]] void end_process();

 private:
  const Channel& channel_;
  pid_t host_;
  std::mutex mutex_;
  std::optional<compiler::MemoryLimit> limit_;  ///< Of the request that is under way.
  fs::path temporary_folder_;                   ///< Of the last request, if it runs a program.
};

}  // namespace tilemint::helper
