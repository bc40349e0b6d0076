// The headers of C and C++ that device code commonly includes, and NVRTC lacks. They are in kernels_templates/std.
#pragma once

#include "compiler/source_tree.hpp"

namespace tilemint::compiler {

/// What stands in for a standard header, such as "cstdint" or "stdint.h". It counts as a part of the toolkit. Null if
/// there is none, or if it needs libcu++ and that is absent.
const SourceFile* find_standard(std::string_view name, bool has_libcudacxx);

/// Lines of source that declare the standard names which a compiler's log has missed. nvcc declares those by itself.
std::vector<std::string> lines_for_undefined_names(std::string_view log, bool has_libcudacxx);

/// What to do about a header that could not be opened, at the place that the compiler gives. Empty if there is nothing
/// to say.
std::string advice_for_missing_header(std::string_view name, std::string_view place);

}  // namespace tilemint::compiler
