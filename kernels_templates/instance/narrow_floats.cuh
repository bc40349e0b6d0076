// Our narrow floats as template arguments of plain CUDA, which may well have a global of its own called `tile`.
#pragma once

#include "instance/plain.cuh"

#if __cplusplus >= 202002L
#define tile tilemint_tile
#include "instance/tile_types.cuh"
#undef tile

#undef TILE_DEBUG
#undef TILE_HAS_TMA
#undef TILE_HAS_WGMMA
#undef TILE_INLINE
#undef TILE_MAY_ALIAS
#undef TILE_NO_UNROLL
#undef TILE_ON_GPU
#undef TILE_OUTLINE
#undef TILE_SHARED_BYTES
#undef TILE_TMA
#undef TILE_UNROLL
#undef TILE_WGMMA
#endif
