// Work on problem lines.
#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

tilemint_status tilemint_prepare(tilemint_stream stream, const char* lines, size_t* scratch_bytes) {
  return guarded([&] {
    const StreamRef& on = required(stream, "stream").stream;
    std::size_t most = 0;
    for (const Problem& problem : Problem::parse(text_of(lines, "lines"))) {
      problem.prepare(on);
      most = std::max(most, problem.scratch_bytes(on.target()));
    }
    if (scratch_bytes != nullptr) *scratch_bytes = most;
  });
}

tilemint_status tilemint_compile(const char* lines, const char* target, tilemint_binary_callback each, void* user) {
  return guarded([&] {
    const std::vector<Problem> problems = Problem::parse(text_of(lines, "lines"));
    const Target chosen = read_target(target);
    for (const Kernel& kernel : distinct_kernels(problems, chosen)) {
      const Binary binary = kernel.compile(chosen);
      const tilemint_binary view = view_of(binary);
      if (each != nullptr) each(&view, user);
    }
  });
}
