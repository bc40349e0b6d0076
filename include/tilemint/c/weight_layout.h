/* What a tensor of packed weights holds; see docs/weights.md. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_WEIGHT_LAYOUT_H
#define TILEMINT_C_WEIGHT_LAYOUT_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/library.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  TILEMINT_WEIGHTS_INT4 = 0,
  TILEMINT_WEIGHTS_INT8 = 1,
  TILEMINT_WEIGHTS_FP8 = 2,
  TILEMINT_WEIGHTS_MXFP4 = 3,
  TILEMINT_WEIGHTS_NVFP4 = 4
};

typedef struct tilemint_weight_layout {
  size_t struct_size;
  int64_t format;
  int64_t n;
  int64_t k;
  int64_t group;
  int64_t has_zeros;
  int64_t permuted;
} tilemint_weight_layout;

/* Gives the number by which calls take the layout, and the bytes of one matrix. */
TILEMINT_API tilemint_status tilemint_weight_layout_encode(const tilemint_weight_layout* layout, int64_t* code,
                                                           int64_t* bytes);
TILEMINT_API tilemint_status tilemint_weight_layout_decode(int64_t code, tilemint_weight_layout* layout);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
