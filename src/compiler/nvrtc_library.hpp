// NVRTC in this process. It is loaded at first use.
#pragma once

#include "compiler/request.hpp"

namespace tilemint::compiler {

Output compile_here(const CompileRequest& request, const ReadFile& read);

Version nvrtc_version_here(const NvrtcFiles& files);

}  // namespace tilemint::compiler
