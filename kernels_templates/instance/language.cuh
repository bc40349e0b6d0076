// The names by which generated code reaches the language.
#pragma once

#include "instance/own_types.cuh"
#include "tile/tile.cuh"

namespace tilemint_argument_names = tile::detail::argument_names;
