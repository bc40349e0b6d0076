// Reads what the programs take: the output of calibrate_measure, and the counts of their options.
#pragma once

#include <algorithm>
#include <cmath>
#include <istream>
#include <map>

#include "base/access.hpp"
#include "base/text.hpp"
#include "dispatch/problem.hpp"

namespace calibrate {

inline std::int64_t positive(const std::string& text) {
  const auto number = tilemint::parse_integer(text);
  if (!number || *number <= 0) throw std::invalid_argument("'" + text + "' is not a positive whole number");
  return *number;
}

struct Timings {
  tilemint::Problem given;
  std::map<std::string, double> microseconds{};  ///< By the plan's name.

  [[nodiscard]] const tilemint::dispatch::SingleProblem& problem() const {
    return dynamic_cast<const tilemint::dispatch::SingleProblem&>(state_of(given));
  }
  [[nodiscard]] const auto& best() const {
    return *std::ranges::min_element(microseconds, {}, [](const auto& plan) { return plan.second; });
  }
};

inline std::vector<Timings> read_timings(std::istream& input) {
  std::vector<Timings> all;
  std::string last;
  for (std::string line; std::getline(input, line);) {
    const auto fields = tilemint::split(line, "\t");
    if (fields.size() != 3) throw std::invalid_argument("this is not a line of calibrate_measure: " + line);
    if (fields[2] != last) all.push_back({tilemint::Problem::parse(last = fields[2]).at(0)});
    const double time = std::stod(std::string(fields[0]));
    if (!std::isfinite(time) || time <= 0) throw std::invalid_argument("this line has no positive time: " + line);
    all.back().microseconds.emplace(fields[1], time);
  }
  return all;
}

}  // namespace calibrate
