/* Written by scripts/generate from src/ops/map/schema.toml. Do not edit. */
/* A user's expression over the elements of tensors. See docs/map.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_MAP_H
#define TILEMINT_C_MAP_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_map_options {
  size_t struct_size;
  /* For an `out` whose type nobody chose: if that is an integer or bool, refuses an expression that gives a float or a
   * wider integer. Otherwise the value is converted. */
  int64_t refuse_narrowing;
} tilemint_map_options;

/* Queues out = expression, with a number or a tensor for each of its names. The tensors broadcast to out. */
TILEMINT_API tilemint_status tilemint_map_with_options(tilemint_stream stream, tilemint_expression expression,
                                                       const tilemint_argument* operands, size_t count,
                                                       const tilemint_tensor* out, const tilemint_map_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_map_with_options_prepare(tilemint_stream stream, tilemint_expression expression,
                                                               const tilemint_argument* operands, size_t count,
                                                               const tilemint_tensor* out,
                                                               const tilemint_map_options* options,
                                                               size_t* scratch_bytes);
/* The same two, with the default options. */
TILEMINT_API tilemint_status tilemint_map(tilemint_stream stream, tilemint_expression expression,
                                          const tilemint_argument* operands, size_t count, const tilemint_tensor* out);
TILEMINT_API tilemint_status tilemint_map_prepare(tilemint_stream stream, tilemint_expression expression,
                                                  const tilemint_argument* operands, size_t count,
                                                  const tilemint_tensor* out, size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
