// A few names from the standard library, whose own headers would add a second to each compile, and traits of types.
#pragma once

#include "tile/register_tile.cuh"

namespace tile::meta {

using detail::bit_width, detail::clamp, detail::index_sequence, detail::make_index_sequence, detail::static_for;
using detail::conditional_t, detail::declval, detail::is_same_v, detail::remove_cvref_t;
using detail::is_integer, detail::is_tile, detail::Widened;
using detail::popcount;

}  // namespace tile::meta
