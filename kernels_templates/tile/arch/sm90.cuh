// The Hopper lowering: TMA and wgmma, with warp specialization into a loader and math warps.
#pragma once

#include "tile/load/tma/combine.cuh"
#include "tile/load/tma/store.cuh"
#include "tile/mma/wgmma/chain.cuh"
#include "tile/mma/wgmma/promote.cuh"
#include "tile/mma/wgmma/transform.cuh"
