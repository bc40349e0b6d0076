// tileiras, which makes a cubin from the Tile IR of NVIDIA's CUDA Tile C++.
#pragma once

#include "compiler/nvrtc.hpp"

namespace tilemint::compiler {

/// A compiler option that starts with this goes to tileiras.
inline constexpr std::string_view assembler_prefix = "--tileiras-options=";

/// Throws for one that would bring in a file or a target behind the cache key's back.
void check_assembler_option(std::string_view option);

/// Its cubins hold host code for the driver, so they serve only machines like this one.
std::string host_option();

/// Returns the code and the log.
Output assemble(const Job& job, std::string_view tile_ir);

}  // namespace tilemint::compiler
