// nvJitLink in this process. It is loaded at first use.
#pragma once

#include "compiler/request.hpp"

namespace tilemint::compiler {

Output link_here(const LinkRequest& request);

Version linker_version_here(const fs::path& library);

}  // namespace tilemint::compiler
