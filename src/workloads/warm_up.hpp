// Compiling many problems at once, and bundles.
#pragma once

#include "cache/bundle.hpp"
#include "tilemint/problem.hpp"

namespace tilemint::workloads {

/// A kernel, and the line of the first problem that needs it.
struct Needed {
  Kernel kernel;
  std::string line;
};

std::vector<Needed> needed_kernels(const std::vector<Problem>& problems, const Target& target);

/// tilemint::compile, for a caller that can do without the cache.
std::vector<Binary> compile_all(const std::vector<Problem>& problems, const Target& target,
                                const CompileCallback& each);

/// Each distinct line, with a newline after it.
std::string lines_of(const std::vector<Problem>& problems);

/// A file that the user named. A failure is an Error.
cache::Bundle open_bundle(const std::filesystem::path& path);

}  // namespace tilemint::workloads
