// The __global__ function and the description of the tile kernel TilemintKernel.
#pragma once

// This comes last, after any macros of the user's.
#undef Description
#undef Entry
#undef Plan
#undef abi
#undef description
#undef detail
#undef resident_blocks
#undef start
#undef threads
#undef tile

using TilemintEntry = ::tile::detail::Entry<TilemintKernel>;

extern "C" __constant__ ::tile::abi::Description tilemint_description = TilemintEntry::description;

extern "C" __global__ void __launch_bounds__(TilemintEntry::Plan::threads, TilemintEntry::Plan::resident_blocks)
    TILE_ENTRY_SYMBOL(const __grid_constant__ TilemintEntry tilemint_entry) {
  tilemint_entry.start();
}
