/* Written by scripts/generate from the schemas in src/ops. Do not edit. */
#ifndef TILEMINT_C_OPERATIONS_H
#define TILEMINT_C_OPERATIONS_H

#include "tilemint/c/append_kv.h"
#include "tilemint/c/attention.h"
#include "tilemint/c/bounds.h"
#include "tilemint/c/cross_entropy.h"
#include "tilemint/c/find_if.h"
#include "tilemint/c/gemm.h"
#include "tilemint/c/gemm_backward.h"
#include "tilemint/c/linalg.h"
#include "tilemint/c/map.h"
#include "tilemint/c/merge_attention.h"
#include "tilemint/c/moe.h"
#include "tilemint/c/quantize.h"
#include "tilemint/c/reduce.h"
#include "tilemint/c/rope.h"
#include "tilemint/c/rows.h"
#include "tilemint/c/rows_backward.h"
#include "tilemint/c/sample.h"
#include "tilemint/c/scan.h"
#include "tilemint/c/sort.h"
#include "tilemint/c/top_k.h"
#include "tilemint/c/weights.h"

#endif
