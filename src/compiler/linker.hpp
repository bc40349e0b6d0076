#pragma once

#include "compiler/nvrtc.hpp"
#include "tilemint/template.hpp"

namespace tilemint::compiler {

/// Links LTO-IR and PTX into one cubin, with link-time optimisation. `name` is for messages.
Output link(const Toolkit& toolkit, std::string_view name, const Target& target, const std::vector<LinkInput>& inputs);

}  // namespace tilemint::compiler
