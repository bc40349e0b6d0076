/* Errors, settings, the log and interrupts. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_LIBRARY_H
#define TILEMINT_C_LIBRARY_H

/* NOLINTBEGIN(modernize-*): this is C */
#include <stddef.h>
#include <stdint.h>

#include "tilemint/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tilemint_status {
  TILEMINT_OK = 0,
  TILEMINT_INVALID_ARGUMENT = 1,
  TILEMINT_NO_DEVICE = 2,
  TILEMINT_NO_COMPILER = 3,
  TILEMINT_COMPILE_FAILED = 4,
  TILEMINT_OUT_OF_MEMORY = 5,
  TILEMINT_DRIVER_ERROR = 6,
  TILEMINT_DEADLOCK = 7,
  TILEMINT_INTERNAL = 8,
  TILEMINT_NOT_CACHED = 9,
  TILEMINT_FILE_ERROR = 10,
  TILEMINT_INTERRUPTED = 11,
  TILEMINT_BAD_MATRIX = 12
} tilemint_status;

/* The message of this thread's last failure, valid until its next one. */
TILEMINT_API const char* tilemint_last_error(void);
TILEMINT_API const char* tilemint_version(void);

/* `name` is "cache_dir" for TILEMINT_CACHE_DIR, and so on. A null value goes back to the variable. */
TILEMINT_API tilemint_status tilemint_setting_set(const char* name, const char* value);
/* A folder in which NVRTC and nvJitLink are looked for after all the usual ones. */
TILEMINT_API tilemint_status tilemint_toolkit_add_folder(const char* folder);

enum { TILEMINT_LOG_DEBUG = 0, TILEMINT_LOG_INFO = 1, TILEMINT_LOG_WARN = 2, TILEMINT_LOG_ERROR = 3 };
typedef void (*tilemint_log_callback)(int32_t level, const char* message, void* user);
/* A null callback restores stderr. */
TILEMINT_API tilemint_status tilemint_log_set_callback(tilemint_log_callback callback, void* user);

typedef int32_t (*tilemint_interrupt_check)(void* user);
/* While a call on this thread compiles, tunes, or waits for another's compile, it calls `check` on this thread many
 * times a second. If that gives other than 0, the call fails with TILEMINT_INTERRUPTED. Null removes the check. */
TILEMINT_API tilemint_status tilemint_interrupt_set_check(tilemint_interrupt_check check, void* user);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
