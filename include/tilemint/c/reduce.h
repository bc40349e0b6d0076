/* Reductions and scans. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_REDUCE_H
#define TILEMINT_C_REDUCE_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_operator_s* tilemint_operator;

/* `combine` is the name of a built-in operator, or an expression of a and b. `identity` and `transform` may be null. */
TILEMINT_API tilemint_status tilemint_operator_create(const char* combine, const char* identity, const char* transform,
                                                      const tilemint_code_options* options, tilemint_operator* op);
TILEMINT_API void tilemint_operator_destroy(tilemint_operator op);

typedef struct tilemint_reduce_options {
  size_t struct_size;
  tilemint_operator op; /* null for a sum */
  const tilemint_argument* extras;
  size_t extra_count;
  const tilemint_tensor* offsets;
  void* scratch;
  size_t scratch_bytes;
  int64_t refuse_narrowing; /* of a transform's floats, into an out of integers */
} tilemint_reduce_options;

TILEMINT_API tilemint_status tilemint_reduce(tilemint_stream stream, const tilemint_tensor* x,
                                             const tilemint_tensor* out, const tilemint_reduce_options* options);

typedef struct tilemint_scan_options {
  size_t struct_size;
  tilemint_operator op; /* null for a sum */
  int64_t exclusive;
  const tilemint_argument* extras;
  size_t extra_count;
  const tilemint_tensor* offsets;
  void* scratch;
  size_t scratch_bytes;
  int64_t refuse_narrowing;
} tilemint_scan_options;

TILEMINT_API tilemint_status tilemint_scan(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                           const tilemint_scan_options* options);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
