#pragma once

#include <string_view>

namespace tilemint {

/// Makes the shared library that holds the address `inside` call `replacement` wherever it calls the function `name` of
/// another library. All other libraries keep the real one.
void redirect_import(const void* inside, std::string_view name, void* replacement);

}  // namespace tilemint
