// Chooses the lowering. One for a GPU is a way to load, from load/, and a way to multiply, from mma/.
#pragma once

#include "tile/core/config.cuh"

#if !TILE_ON_GPU
#include "tile/host/launch.hpp"
#elif !TILE_HAS_TMA
#include "tile/arch/sm80.cuh"
#elif !TILE_HAS_WGMMA
#include "tile/arch/sm120.cuh"
#else
#include "tile/arch/sm90.cuh"
#endif
