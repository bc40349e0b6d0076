/* The C API. It mirrors the C++ headers beside it, which say more about each call; docs/c-api.md has the conventions.
 *
 * A function that fails returns its status, sets this thread's tilemint_last_error(), and leaves its outputs alone.
 * A struct that begins with struct_size is zeroed by the caller, who then sets that member to its sizeof. Zero means
 * the default for every other member, and a null pointer to such a struct means all the defaults. */
#ifndef TILEMINT_H
#define TILEMINT_H

#include "tilemint/c/cache.h"
#include "tilemint/c/code.h"
#include "tilemint/c/copies.h"
#include "tilemint/c/devices.h"
#include "tilemint/c/graphs.h"
#include "tilemint/c/kernels.h"
#include "tilemint/c/library.h"
#include "tilemint/c/memory.h"
#include "tilemint/c/operations.h"
#include "tilemint/c/problems.h"
#include "tilemint/c/streams.h"
#include "tilemint/c/tensor.h"
#include "tilemint/c/tune.h"
#include "tilemint/c/weight_layout.h"

#endif
