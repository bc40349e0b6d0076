#include "tilemint/info.hpp"

namespace tilemint {

std::string_view version() noexcept { return TILEMINT_VERSION_TEXT; }

}  // namespace tilemint
