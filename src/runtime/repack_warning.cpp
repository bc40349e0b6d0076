#include "runtime/repack_warning.hpp"

#include <mutex>
#include <set>

#include "base/immortal.hpp"
#include "base/log.hpp"

namespace tilemint::runtime {
namespace {

/// A server meets a new problem with every token count.
constexpr std::size_t most_warned_problems = 32;

/// How many problems have had the warning, this one included; 0 if this one gets none.
std::size_t count_warning(const std::string& problem) {
  struct Warned {
    std::mutex mutex;
    std::set<std::string> problems;
  };
  auto& warned = immortal<Warned>();
  const std::lock_guard lock(warned.mutex);
  const bool is_new = warned.problems.size() < most_warned_problems && warned.problems.insert(problem).second;
  return is_new ? warned.problems.size() : 0;
}

}  // namespace

void warn_of_repacking(const std::string& problem, std::span<const RepackedOperand> operands) {
  std::string advice;
  for (const auto& [name, bytes, column_major, is_written] : operands) {
    if (bytes < large_operand_bytes) continue;
    advice += fmt::format(
        "{}{} ({} MiB) is repacked on every call; to avoid that, make its {} contiguous, and its address{} and its "
        "other strides positive multiples of 16 bytes",
        advice.empty() ? "" : ". ", name, bytes >> 20,
        column_major ? "second-to-last dimension (column-major)" : "last dimension (row-major)",
        is_written ? ", that dimension's length" : "");
  }
  if (advice.empty()) return;
  const std::size_t count = count_warning(problem);
  log(count == 0 ? LogLevel::debug : LogLevel::warn, "{}: {}{}", problem, advice,
      count == most_warned_problems ? ". TILEMINT_LOG=debug shows any further such problems" : "");
}

}  // namespace tilemint::runtime
