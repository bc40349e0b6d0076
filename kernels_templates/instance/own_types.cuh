// Our narrow floats, under names that no macro of the user's has.
#pragma once

#include "tile/core/types.cuh"

using tilemint_own_f16 = tile::f16;
using tilemint_own_bf16 = tile::bf16;
using tilemint_own_e4m3 = tile::e4m3;
using tilemint_own_e5m2 = tile::e5m2;
using tilemint_own_e8m0 = tile::e8m0;
