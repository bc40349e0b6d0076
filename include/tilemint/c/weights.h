/* Written by scripts/generate from src/ops/weights/schema.toml. Do not edit. */
/* Makes the packed weights of weight-only products. `layout` is the code of a WeightLayout, and the packed tensor is of
 * u8: [bytes], or [experts, bytes] if the other tensors have the experts as their first dimension. See docs/weights.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_WEIGHTS_H
#define TILEMINT_C_WEIGHTS_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whose layout the tensors have. */
enum {
  TILEMINT_CHECKPOINT_GPTQ = 0,
  TILEMINT_CHECKPOINT_GPTQ_V2 = 1,
  TILEMINT_CHECKPOINT_AWQ = 2,
  TILEMINT_CHECKPOINT_COMPRESSED_TENSORS = 3,
  TILEMINT_CHECKPOINT_MODELOPT = 4,
  TILEMINT_CHECKPOINT_GPT_OSS = 5
};

typedef struct tilemint_pack_weights_options {
  size_t struct_size;
  int64_t layout;
  /* If the layout has them. */
  const tilemint_tensor* zeros;
  /* g_idx, if the layout is permuted. */
  const tilemint_tensor* group_indices;
  /* That of nvfp4. */
  const tilemint_tensor* global_scale;
} tilemint_pack_weights_options;

typedef struct tilemint_layout_options {
  size_t struct_size;
  int64_t layout;
} tilemint_layout_options;

/* Queues the packing of a checkpoint's tensors, as they are stored. */
TILEMINT_API tilemint_status tilemint_pack_weights(tilemint_stream stream, const tilemint_tensor* values,
                                                   const tilemint_tensor* scales, const tilemint_tensor* out,
                                                   int32_t checkpoint, const tilemint_pack_weights_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_pack_weights_prepare(tilemint_stream stream, const tilemint_tensor* values,
                                                           const tilemint_tensor* scales, const tilemint_tensor* out,
                                                           int32_t checkpoint,
                                                           const tilemint_pack_weights_options* options,
                                                           size_t* scratch_bytes);

/* Queues the rounding to nearest of weights, [n, k] or [experts, n, k], and their packing. */
TILEMINT_API tilemint_status tilemint_quantize_weights(tilemint_stream stream, const tilemint_tensor* weights,
                                                       const tilemint_tensor* out,
                                                       const tilemint_layout_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_quantize_weights_prepare(tilemint_stream stream, const tilemint_tensor* weights,
                                                               const tilemint_tensor* out,
                                                               const tilemint_layout_options* options,
                                                               size_t* scratch_bytes);

/* Queues the filling of out, [n, k] or [experts, n, k], with what packed weights stand for. */
TILEMINT_API tilemint_status tilemint_dequantize_weights(tilemint_stream stream, const tilemint_tensor* packed,
                                                         const tilemint_tensor* out,
                                                         const tilemint_layout_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_dequantize_weights_prepare(tilemint_stream stream, const tilemint_tensor* packed,
                                                                 const tilemint_tensor* out,
                                                                 const tilemint_layout_options* options,
                                                                 size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
