// The sm_90a lowering: TMA loads, wgmma products, and warp specialization into a loader and math warps.
#pragma once

#include "tile/hopper/chain.cuh"
#include "tile/hopper/combine.cuh"
#include "tile/hopper/multiply.cuh"
#include "tile/hopper/promote.cuh"
#include "tile/hopper/store.cuh"
