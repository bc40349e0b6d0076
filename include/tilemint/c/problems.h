/* Problem lines. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_PROBLEMS_H
#define TILEMINT_C_PROBLEMS_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The lines of a list in any encoding, or of a bundle. They are valid until this thread's next such call. */
TILEMINT_API tilemint_status tilemint_problems_read(const char* path, const char** lines);

/* Compiles and loads what these problem lines need. `scratch_bytes`, unless null, gets the most that any one needs. */
TILEMINT_API tilemint_status tilemint_prepare(tilemint_stream stream, const char* lines, size_t* scratch_bytes);

typedef void (*tilemint_progress_callback)(size_t done, size_t total, void* user);
/* The same, and calls `progress`, unless null, on this thread after each distinct kernel. */
TILEMINT_API tilemint_status tilemint_prepare_with_progress(tilemint_stream stream, const char* lines,
                                                            size_t* scratch_bytes, tilemint_progress_callback progress,
                                                            void* user);

typedef void (*tilemint_line_callback)(const char* line, void* user);
/* Until it is set to null, this thread's tilemint_<operation>_prepare calls compile nothing, and give `each` their
 * problem line instead. */
TILEMINT_API tilemint_status tilemint_problems_collect(tilemint_line_callback each, void* user);

typedef void (*tilemint_binary_callback)(const tilemint_binary* binary, size_t done, size_t total, void* user);
/* Compiles them into the cache on all the allowed cores, with no need of a GPU. It calls `each`, unless null, on this
 * thread for every distinct kernel. */
TILEMINT_API tilemint_status tilemint_compile(const char* lines, const char* target, tilemint_binary_callback each,
                                              void* user);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
