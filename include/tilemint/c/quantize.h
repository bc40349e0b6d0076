/* Written by scripts/generate from src/ops/quantize/schema.toml. Do not edit. */
/* Makes the 8-bit inputs of a product.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_QUANTIZE_H
#define TILEMINT_C_QUANTIZE_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The elements of x[..., rows, cols] that share a scale, and the last two extents of the scales. */
enum {
  TILEMINT_SCALE_TENSOR = 0,
  TILEMINT_SCALE_ROW = 1,
  TILEMINT_SCALE_COLUMN = 2,
  TILEMINT_SCALE_BLOCK_1X128 = 3,
  TILEMINT_SCALE_BLOCK_128X128 = 4,
  TILEMINT_SCALE_MX = 5
};

/* Queues the filling of `out` (e4m3, e5m2 or i8) and `scales`, so that x is near out * scales. See docs/eight-bit.md.
 */
TILEMINT_API tilemint_status tilemint_quantize(tilemint_stream stream, const tilemint_tensor* x, int32_t format,
                                               const tilemint_tensor* out, const tilemint_tensor* scales);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_quantize_prepare(tilemint_stream stream, const tilemint_tensor* x, int32_t format,
                                                       const tilemint_tensor* out, const tilemint_tensor* scales,
                                                       size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
