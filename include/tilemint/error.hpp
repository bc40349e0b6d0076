#pragma once

#include <stdexcept>
#include <string>

#include "tilemint/export.h"

namespace tilemint {

/// The kind of a failure. The values are those of the C API's tilemint_status.
enum class Status {
  ok = 0,
  invalid_argument = 1,  ///< A bad argument, setting, file or problem line.
  no_device = 2,         ///< There is no usable driver or GPU.
  no_compiler = 3,       ///< NVRTC or nvJitLink is missing, or too old.
  compile_failed = 4,    ///< The message holds the compiler's or linker's own.
  out_of_memory = 5,
  driver_error = 6,
  deadlock = 7,  ///< Reported by kernels built with the debug option.
  internal = 8,
  not_cached = 9,    ///< A kernel would have to be compiled, but the setting `jit` is off.
  file_error = 10,   ///< A bundle, or the cache in a call that is about it, cannot be read or written.
  interrupted = 11,  ///< By the check that set_interrupt_check was given.
  bad_matrix = 12,   ///< A matrix that `check` found singular, not positive definite or not finite.
};

/// The library stays usable after any Error, unless the driver itself has given up on the context.
class TILEMINT_API Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}

  [[nodiscard]] Status status() const noexcept { return status_; }

 private:
  Status status_;
};

}  // namespace tilemint
