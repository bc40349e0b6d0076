// Work on problem lines.
#include <sstream>

#include "base/os/exit_gate.hpp"
#include "base/os/interrupt.hpp"
#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

namespace {

/// The exit waits for a compile, and by then the interpreter that a callback belongs to may be gone.
bool may_call(auto* callback) { return callback != nullptr && !ExitGate::is_exiting(); }

struct LineCollector {
  tilemint_line_callback each = nullptr;
  void* user = nullptr;
};

thread_local LineCollector collector;

}  // namespace

void capi::prepare(const Problem& problem, StreamRef stream, std::size_t* scratch_bytes) {
  if (collector.each == nullptr) {
    problem.prepare(stream);
  } else if (may_call(collector.each)) {
    std::istringstream lines(problem.line());
    for (std::string line; std::getline(lines, line);) collector.each(line.c_str(), collector.user);
  }
  if (scratch_bytes != nullptr) *scratch_bytes = problem.scratch_bytes(stream.target());
}

tilemint_status tilemint_problems_collect(tilemint_line_callback each, void* user) {
  return guarded([&] { collector = {each, user}; });
}

tilemint_status tilemint_problems_read(const char* path, const char** lines) {
  return guarded([&] {
    thread_local std::string last;
    const char*& result = required(lines, "lines");
    std::string text;
    for (const Problem& problem : Problem::read(text_of(path, "path"))) {
      check_interrupt_in_loop();
      text.append(problem.line()) += '\n';
    }
    result = (last = std::move(text)).c_str();
  });
}

tilemint_status tilemint_prepare(tilemint_stream stream, const char* lines, size_t* scratch_bytes) {
  return tilemint_prepare_with_progress(stream, lines, scratch_bytes, nullptr, nullptr);
}

tilemint_status tilemint_prepare_with_progress(tilemint_stream stream, const char* lines, size_t* scratch_bytes,
                                               tilemint_progress_callback progress, void* user) {
  return guarded([&] {
    const StreamRef& on = required(stream, "stream").stream;
    const std::vector<Problem> problems = Problem::parse(text_of(lines, "lines"), Ranges::compact);
    prepare(on, problems, [&](std::size_t done, std::size_t total) {
      if (may_call(progress)) progress(done, total, user);
    });
    std::size_t most = 0;
    for (const Problem& problem : problems) {
      check_interrupt_in_loop();
      most = std::max(most, problem.scratch_bytes(on.target()));
    }
    if (scratch_bytes != nullptr) *scratch_bytes = most;
  });
}

tilemint_status tilemint_compile(const char* lines, const char* target, tilemint_binary_callback each, void* user) {
  return guarded([&] {
    const std::vector<Problem> problems = Problem::parse(text_of(lines, "lines"), Ranges::compact);
    compile(problems, read_target(target), [&](const Binary& binary, std::size_t done, std::size_t total) {
      const tilemint_binary view = view_of(binary);
      if (may_call(each)) each(&view, done, total, user);
    });
  });
}

tilemint_status tilemint_tune(tilemint_stream stream, const char* lines, const tilemint_tune_options* options,
                              tilemint_tuning_callback each, void* user) {
  return guarded([&] {
    const StreamRef& on = required(stream, "stream").stream;
    const TuneOptions given = read_tune_options(options);
    for (const Problem& problem : Problem::parse(text_of(lines, "lines"), Ranges::expanded)) {
      const Tuning tuning = tune(on, problem, given);
      check_interrupt();
      const tilemint_tuning view = view_of(tuning);
      if (may_call(each)) each(&view, user);
    }
  });
}
