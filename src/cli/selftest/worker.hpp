// The process that runs a self-test's checks. A kernel that faults or hangs costs only that process.
#pragma once

#include <sys/types.h>

#include <optional>

#include "cli/json.hpp"

namespace tilemint::cli {

/// Its messages each have one of these members:
///
///   machine    What it runs on, with `checks`, their number.
///   compiled   How many kernels are ready, with `of`.
///   starts     The check that it will now run, as the first members of its result.
///   result     The rest of those.
///   failure    Why it cannot run any.
class Worker {
 public:
  /// It runs the checks from number `first` on. This process must not have used the GPU.
  Worker(int device, std::size_t first);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Null once it has ended, or has been silent for too long; then see `end`.
  std::optional<Json> next();

  std::string end;

 private:
  pid_t process_ = 0;
  int pipe_ = -1;
  std::string unread_;
};

}  // namespace tilemint::cli
