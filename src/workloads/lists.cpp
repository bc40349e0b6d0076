// From a list of lines to its Problems.
#include "base/fail.hpp"
#include "base/os/filesystem.hpp"
#include "base/os/interrupt.hpp"
#include "base/text.hpp"
#include "runtime/kernel_line.hpp"
#include "tilemint/cache.hpp"
#include "workloads/kernel_problem.hpp"
#include "workloads/operations.hpp"
#include "workloads/ranges.hpp"
#include "workloads/warm_up.hpp"

namespace tilemint {
namespace workloads {
namespace {

constexpr std::size_t max_list_mib = 256;
constexpr std::int64_t max_expanded = std::int64_t{1} << 20;
constexpr std::int64_t max_expanded_if_compact = 4096;

const Operation& find_operation(std::string_view name) {
  static constexpr Operation users{runtime::kernel_operation, parse_kernel};
  if (name == users.name) return users;
  for (const Operation& operation : operations) {
    if (operation.name == name) return operation;
  }
  std::vector<std::string> names;
  names.reserve(operations.size() + 1);
  for (const Operation& operation : operations) names.emplace_back(operation.name);
  names.emplace_back(users.name);
  refuse("'{:.100}' is not an operation; a line starts with one of {}", name, join(names, ", "));
}

/// A bundle's lines may come from many lists, so its problems have no limit in total.
std::vector<Problem> parse_text(std::string_view bytes, const std::string& file, Ranges ranges,
                                bool is_bundle = false) {
  if (bytes.size() > max_list_mib << 20) refuse("a list of problems has at most {} MiB", max_list_mib);
  const std::string text = clean_text(bytes, file.empty() ? "the problem" : file);
  const std::int64_t limit = ranges == Ranges::expanded ? max_expanded : max_problems;
  std::int64_t total = 0;
  std::int64_t in_short_ranges = 0;
  std::int64_t lines = 0;
  each_line(text, file, [&](const ProblemLine& line) {
    total += line.count();
    in_short_ranges += line.count() > max_expanded_if_compact ? 0 : line.count();
    if ((is_bundle && ranges != Ranges::expanded ? line.count() : total) > limit)
      refuse("the ranges and lines give more than {} problems{}", limit,
             ranges == Ranges::expanded ? ", which are too many to take one by one" : "");
    if (++lines > max_expanded) refuse("there are more than {} lines", max_expanded);
  });
  const bool is_compact = ranges == Ranges::compact || total > max_expanded;
  const std::int64_t most = !is_compact ? total : in_short_ranges > max_expanded ? 1 : max_expanded_if_compact;
  std::vector<Problem> problems;
  each_line(text, file, [&](ProblemLine&& line) {
    const Parser parse = find_operation(line.operation()).parse;
    if (line.count() > most) return problems.push_back(compact_problem(std::move(line), parse));
    for (std::int64_t number = 0; number < line.count(); ++number) {
      check_interrupt_in_loop();
      problems.push_back(parse(line.values_at(number)));
    }
  });
  return problems;
}

}  // namespace
}  // namespace workloads

std::vector<Problem> Problem::parse(std::string_view lines, Ranges ranges) {
  return workloads::parse_text(lines, "", ranges);
}

std::vector<Problem> Problem::read(const std::filesystem::path& path, Ranges ranges) {
  using namespace workloads;
  if (is_bundle(path)) return parse_text(open_bundle(path).problems, path, ranges, true);
  return parse_text(read_users_file(path, max_list_mib), path, ranges);
}

}  // namespace tilemint
