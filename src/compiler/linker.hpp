#pragma once

#include "compiler/nvrtc.hpp"
#include "tilemint/template.hpp"

namespace tilemint::compiler {

/// The input with its text cleaned, if it is text. Throws if it is empty or not text; `user` is for messages.
LinkInput cleaned(LinkInput input, std::string_view user);

/// Links LTO-IR and PTX into one cubin, with link-time optimisation. It takes over the job's options for ptxas.
Output link(const Job& job, const std::vector<LinkInput>& inputs);

/// Assembles the PTX that the job compiled to, after a change to it.
Output reassemble(const Job& job, const std::string& ptx);

/// The PTX of the same inputs.
std::string linked_ptx(const Job& job, const std::vector<LinkInput>& inputs);

}  // namespace tilemint::compiler
