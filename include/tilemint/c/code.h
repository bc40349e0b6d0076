/* A user's C++ expressions inside the built-in operations. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_CODE_H
#define TILEMINT_C_CODE_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_code_options {
  size_t struct_size;
  const char* const* extra_names;
  size_t extra_count;
  const char* definitions;
  const tilemint_link_input* link;
  size_t link_count;
} tilemint_code_options;

typedef struct tilemint_epilogue_s* tilemint_epilogue;

TILEMINT_API tilemint_status tilemint_epilogue_create(const char* expression, const tilemint_code_options* options,
                                                      tilemint_epilogue* epilogue);
TILEMINT_API void tilemint_epilogue_destroy(tilemint_epilogue epilogue);

typedef struct tilemint_scoring_s* tilemint_scoring;

/* One of `score` and `mask` may be null. */
TILEMINT_API tilemint_status tilemint_scoring_create(const char* score, const char* mask,
                                                     const tilemint_code_options* options, tilemint_scoring* scoring);
TILEMINT_API void tilemint_scoring_destroy(tilemint_scoring scoring);

typedef struct tilemint_operator_s* tilemint_operator;

/* `combine` is the name of a built-in operator, or an expression of a and b. `identity` and `transform` may be null. */
TILEMINT_API tilemint_status tilemint_operator_create(const char* combine, const char* identity, const char* transform,
                                                      const tilemint_code_options* options, tilemint_operator* op);
TILEMINT_API void tilemint_operator_destroy(tilemint_operator op);

typedef struct tilemint_expression_s* tilemint_expression;

TILEMINT_API tilemint_status tilemint_expression_create(const char* text, const tilemint_code_options* options,
                                                        tilemint_expression* expression);
TILEMINT_API void tilemint_expression_destroy(tilemint_expression expression);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
