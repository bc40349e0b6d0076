#pragma once

#include "compiler/nvrtc.hpp"
#include "tilemint/template.hpp"

namespace tilemint::compiler {

/// The input with its text cleaned, if it is text. Throws if it is empty or not text; `user` is for messages.
LinkInput cleaned(LinkInput input, std::string_view user);

/// Links LTO-IR and PTX into one cubin, with link-time optimisation. It takes over the job's options for ptxas.
Output link(const Job& job, const std::vector<LinkInput>& inputs);

/// The same inputs as modules of PTX: those that were PTX, and then one for all the others.
std::vector<LinkInput> linked_ptx(const Job& job, const std::vector<LinkInput>& inputs);

/// Assembles the modules of PTX that the job compiled to, after a change to them.
Output reassemble(const Job& job, const std::vector<LinkInput>& modules);

}  // namespace tilemint::compiler
