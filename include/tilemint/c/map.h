/* A user's expression over elements. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_MAP_H
#define TILEMINT_C_MAP_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_expression_s* tilemint_expression;

TILEMINT_API tilemint_status tilemint_expression_create(const char* text, const tilemint_code_options* options,
                                                        tilemint_expression* expression);
TILEMINT_API void tilemint_expression_destroy(tilemint_expression expression);

/* There is a number or a tensor for each name of the expression. */
TILEMINT_API tilemint_status tilemint_map(tilemint_stream stream, tilemint_expression expression,
                                          const tilemint_argument* operands, size_t count, const tilemint_tensor* out);

typedef struct tilemint_map_options {
  size_t struct_size;
  int64_t refuse_narrowing; /* of a float or a wider integer, into an out of integers or bools */
} tilemint_map_options;

TILEMINT_API tilemint_status tilemint_map_with_options(tilemint_stream stream, tilemint_expression expression,
                                                       const tilemint_argument* operands, size_t count,
                                                       const tilemint_tensor* out, const tilemint_map_options* options);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
