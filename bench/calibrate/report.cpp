// Compares this build's default plans on an H100 or H200 with the best ones in the output of calibrate_measure. It
// needs no GPU, so a change to a planner can be judged on the timings from before it.
//
//     calibrate_report < timings.txt
#include <fmt/core.h>

#include <cmath>
#include <iostream>
#include <regex>

#include "timings.hpp"

using namespace tilemint;

namespace {

struct Summary {
  int problems = 0;
  int untimed = 0;
  double logarithms = 0;
  double worst = 1;
};

/// A problem line without its sizes and layouts.
std::string kind_of(const std::string& line) {
  return std::regex_replace(line, std::regex(R"( ((?!fast_sums)\w+=\d+|layout=\w+)(?= |$))"), "");
}

}  // namespace

int main(int count, char** /*words*/) try {
  if (count > 1) throw std::invalid_argument("usage: calibrate_report < timings.txt");
  const Target target = Target::named("sm_90a");
  std::map<std::string, Summary> kinds;
  for (const calibrate::Timings& timings : calibrate::read_timings(std::cin)) {
    const std::string line = timings.problem().line();
    const std::string usual = timings.problem().name_of(timings.problem().default_plan(target));
    Summary& summary = kinds[kind_of(line)];
    if (!timings.microseconds.contains(usual)) {
      ++summary.untimed;
      fmt::print("not timed: {}\n  {}\n", line, usual);
      continue;
    }
    const auto& [best, microseconds] = timings.best();
    const double ratio = timings.microseconds.at(usual) / microseconds;
    if (ratio > 1.1) fmt::print("{:.2f}: {}\n  {}\n  {} takes {} us\n", ratio, line, usual, best, microseconds);
    ++summary.problems;
    summary.logarithms += std::log(ratio);
    summary.worst = std::max(summary.worst, ratio);
  }
  fmt::print("\nThe default plan's time over the best one's\n mean  worst  problems  not timed\n");
  for (const auto& [kind, summary] : kinds) {
    fmt::print("{:.3f}  {:.3f}  {:8}  {:9}  {}\n", std::exp(summary.logarithms / std::max(summary.problems, 1)),
               summary.worst, summary.problems, summary.untimed, kind);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
