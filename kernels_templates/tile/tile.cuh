// The tile language: see docs/language.md. Compiled by the library it targets a GPU; included in an ordinary C++20
// program it runs on the host, through tile::host::launch.
#pragma once

#include "tile/lowering.cuh"
// The rest needs a lowering.
#include "tile/accumulate.cuh"
#include "tile/argument_names.cuh"
#include "tile/async_product.cuh"
#include "tile/atomics.cuh"
#include "tile/batched.cuh"
#include "tile/chain.cuh"
#include "tile/debug.cuh"
#include "tile/dynamic_schedule.cuh"
#include "tile/groups.cuh"
#include "tile/hints.cuh"
#include "tile/indexed.cuh"
#include "tile/math.cuh"
#include "tile/meta.cuh"
#include "tile/ordered_sums.cuh"
#include "tile/packed.cuh"
#include "tile/pairs.cuh"
#include "tile/product.cuh"
#include "tile/random.cuh"
#include "tile/ranges.cuh"
#include "tile/reduce.cuh"
#include "tile/relay.cuh"
#include "tile/reshape.cuh"
#include "tile/scale_tensors.cuh"
#include "tile/softmax.cuh"
#include "tile/sort.cuh"
#include "tile/unpack.cuh"
#include "tile/wide_chain.cuh"
#include "tile/work_queue.cuh"

#if TILE_ON_GPU
#include "tile/gpu/entry.cuh"
#endif
