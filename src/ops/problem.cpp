#include "ops/attention/problem.hpp"
#include "base/access.hpp"
#include "base/fail.hpp"
#include "base/os/filesystem.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "driver/context.hpp"
#include "ops/any_problem.hpp"
#include "ops/attention/append.hpp"
#include "ops/attention/merge.hpp"
#include "ops/conditional.hpp"
#include "ops/fold/problem.hpp"
#include "ops/gemm/problem.hpp"
#include "ops/map.hpp"
#include "ops/need.hpp"
#include "ops/problem_text.hpp"
#include "ops/quantize.hpp"
#include "ops/rows/problem.hpp"
#include "ops/search.hpp"
#include "ops/top_k/problem.hpp"
#include "ops/warm_up.hpp"
#include "runtime/tuner/tuner.hpp"
#include "tilemint/cache.hpp"

namespace tilemint {
namespace {

constexpr std::size_t max_list_mib = 256;

struct Operation {
  std::string_view name;
  Problem (*parse)(const ops::Fields&);
};

template <auto parse, auto kind>
Problem parse_as(const ops::Fields& fields) {
  return parse(kind, fields);
}

constexpr std::array<Operation, 17> operations{{
    {"gemm", parse_as<ops::parse_gemm, false>},
    {"grouped_gemm", parse_as<ops::parse_gemm, true>},
    {"quantize", ops::parse_quantize},
    {"attention", ops::parse_attention},
    {"merge_attention", ops::parse_merge},
    {"append_kv", ops::parse_append},
    {"map", ops::parse_map},
    {"softmax", parse_as<ops::parse_rows, ops::RowKind::softmax>},
    {"rms_norm", parse_as<ops::parse_rows, ops::RowKind::rms_norm>},
    {"layer_norm", parse_as<ops::parse_rows, ops::RowKind::layer_norm>},
    {"reduce", ops::parse_reduce},
    {"scan", ops::parse_scan},
    {"top_k", ops::parse_top_k},
    {"lower_bound", parse_as<ops::parse_bounds, false>},
    {"upper_bound", parse_as<ops::parse_bounds, true>},
    {"find_if", ops::parse_find_if},
    {"conditional", ops::parse_conditional},
}};

const Operation& find_operation(std::string_view name) {
  for (const Operation& operation : operations) {
    if (operation.name == name) return operation;
  }
  std::vector<std::string> names;
  names.reserve(operations.size());
  for (const Operation& operation : operations) names.emplace_back(operation.name);
  refuse("'{:.100}' is not an operation; a line starts with one of {}", name, join(names, ", "));
}

std::vector<Problem> parse_text(std::string_view bytes, const std::string& file) {
  if (bytes.size() > max_list_mib << 20) refuse("a list of problems has at most {} MiB", max_list_mib);
  std::vector<Problem> problems;
  ops::each_problem(clean_text(bytes, file.empty() ? "the problem" : file), file,
                    [&](std::string_view name, const ops::Fields& fields) {
                      problems.push_back(find_operation(name).parse(fields));
                    });
  return problems;
}

}  // namespace

std::vector<Problem> Problem::parse(std::string_view lines) { return parse_text(lines, ""); }

std::vector<Problem> Problem::read(const std::filesystem::path& path) {
  return parse_text(is_bundle(path) ? ops::open_bundle(path).problems : read_users_file(path, max_list_mib), path);
}

std::string Problem::line() const { return state_->line(); }
std::vector<Kernel> Problem::kernels(const Target& target) const { return state_->kernels(target); }
std::size_t Problem::scratch_bytes(const Target& target) const { return state_->scratch_bytes(target); }
Trial Problem::run(StreamRef stream) const { return state_->run(stream); }

void Problem::prepare(StreamRef stream) const {
  state_->load(stream);
  if (scratch_bytes(stream.target()) > 0) driver::memory_pool(stream.device());
}

void detail::AnyProblem::load(StreamRef stream) const { ops::Need(stream, line()).load(kernels(stream.target())); }

Tuning tune(StreamRef stream, const Problem& problem, const TuneOptions& options) {
  if (options.follow_setting && !runtime::tunes_at_first_use(stream)) return {problem.line(), "", ""};
  Tuning tuning = state_of(problem).tune(stream, options);
  if (tuning.tried > 0) renew_settings();  // so that each thread forgets the plan that it was using
  return tuning;
}

}  // namespace tilemint
