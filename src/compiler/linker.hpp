#pragma once

#include "compiler/nvrtc.hpp"
#include "tilemint/template.hpp"

namespace tilemint::compiler {

/// The input with its text cleaned, if it is text. Throws if it is empty or not text; `user` is for messages.
LinkInput cleaned(LinkInput input, std::string_view user);

/// Links LTO-IR and PTX into one cubin, with link-time optimisation. It takes over the job's options for ptxas.
Output link(const Job& job, const std::vector<LinkInput>& inputs);

/// The PTX of the same inputs.
std::string linked_ptx(const Job& job, const std::vector<LinkInput>& inputs);

}  // namespace tilemint::compiler
