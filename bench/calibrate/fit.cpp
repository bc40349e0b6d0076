// Fits the cost model's rates to the output of calibrate_measure, and chooses the usual tile configurations.
//
//     calibrate_fit [how many] < timings.txt
//
// It prints the rates for src/ops/gemm/cost.cpp and the configurations for src/ops/gemm/tile_configs.cpp.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <iostream>

#include "ops/gemm/cost.hpp"
#include "ops/gemm/reference.hpp"

using namespace tilemint;
using namespace tilemint::ops;

namespace {

struct Timing {
  GemmPlan plan;
  double microseconds = 0;
  std::size_t kernel = 0;  ///< A tiling, swapped or not.
  double weight = 0;       ///< Plans near the best matter most.
};

struct Shape {
  GemmProblem problem;
  std::vector<Timing> timings;
  double best = HUGE_VAL;
};

struct Data {
  Target target = Target::named("sm_90a");
  std::vector<Shape> shapes;
  std::vector<GemmPlan> kernels;
};

using RateList = std::array<double, sizeof(Rates) / sizeof(double)>;

Data read_timings() {
  Data data;
  Timing timing;
  GemmPlan& plan = timing.plan;
  Tiling& t = plan.tiling;
  plan.hopper = true;
  std::string last;
  for (std::string line; std::cin >> t.m >> t.n >> t.k >> t.cluster_m >> t.cluster_n >> t.resident >> plan.swapped >>
                             plan.split >> plan.parts >> timing.microseconds &&
                         std::getline(std::cin, line);
       last = line) {
    if (line != last) data.shapes.push_back({read_problem<Gemm>(line), {}});
    const auto same = [&](const GemmPlan& other) { return other.tiling == t && other.swapped == plan.swapped; };
    timing.kernel = static_cast<std::size_t>(std::ranges::find_if(data.kernels, same) - data.kernels.begin());
    if (timing.kernel == data.kernels.size()) data.kernels.push_back(plan);
    data.shapes.back().timings.push_back(timing);
    data.shapes.back().best = std::min(data.shapes.back().best, timing.microseconds);
  }
  for (Shape& shape : data.shapes) {
    for (Timing& each : shape.timings) each.weight = 0.05 + std::pow(shape.best / each.microseconds, 10);
  }
  return data;
}

double estimate(const Data& data, const Shape& shape, const Timing& timing, const Rates& rates) {
  GemmPlan plan = timing.plan;
  plan.step_factor = data.kernels[timing.kernel].step_factor;
  return estimate_microseconds(shape.problem, plan, data.target, rates);
}

/// The mean error of the logarithm. An error that all of a shape's plans share changes no choice, and counts little.
double misfit(const Data& data, const Rates& rates) {
  double total = 0;
  std::vector<double> errors;
  for (const Shape& shape : data.shapes) {
    errors.clear();
    double mean = 0;
    double weights = 0;
    for (const Timing& timing : shape.timings) {
      mean += timing.weight * errors.emplace_back(std::log(estimate(data, shape, timing, rates) / timing.microseconds));
      weights += timing.weight;
    }
    mean /= weights;
    total += 0.2 * std::abs(mean);
    for (std::size_t i = 0; i < errors.size(); ++i)
      total += shape.timings[i].weight * std::abs(errors[i] - mean) / weights;
  }
  return total / static_cast<double>(data.shapes.size());
}

/// A pattern search, which scales one value at a time.
template <class Value, class Loss>
void minimise(const std::vector<Value*>& values, double first_step, int sweeps, Loss loss) {
  double least = loss();
  std::vector<double> steps(values.size(), first_step);
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Value before = *values[i];
      *values[i] = static_cast<Value>(before * std::exp(steps[i]));
      const double tried = loss();
      if (tried >= least) *values[i] = before;
      steps[i] *= tried < least ? 1.4 : -0.75;
      least = std::min(least, tried);
    }
  }
  fmt::print(stderr, "loss {:.4f}\n", least);
}

/// How much slower than the best of all a shape's chosen plan is, as a logarithm.
double regret(const Shape& shape, const std::vector<double>& estimates, const std::vector<bool>& usual) {
  double chosen = 2 * shape.best;  // no plan of these configurations was thought worth timing
  double least = HUGE_VAL;
  for (std::size_t i = 0; i < shape.timings.size(); ++i) {
    if (!usual[shape.timings[i].kernel] || estimates[i] >= least) continue;
    least = estimates[i];
    chosen = shape.timings[i].microseconds;
  }
  return std::log(chosen / shape.best);
}

/// Random shapes seldom favour these, but they serve the powers of two that real models have, and every layout.
bool is_essential(const GemmPlan& kernel) {
  const std::array tilings{Tiling{128, 256, 64, 2, 1}, Tiling{128, 128, 64}, Tiling{64, 128, 64},
                           Tiling{64, 128, 64, 2, 1}};
  return !kernel.swapped && std::ranges::count(tilings, kernel.tiling) > 0;
}

/// Adds the most useful kernel and drops the least useful, in turn. A bad choice for one shape counts extra.
std::vector<bool> choose_configs(const Data& data, const Rates& rates, std::size_t size) {
  std::vector<std::vector<double>> estimates;
  for (const Shape& shape : data.shapes) {
    estimates.emplace_back();
    for (const Timing& timing : shape.timings) estimates.back().push_back(estimate(data, shape, timing, rates));
  }
  std::vector<bool> usual(data.kernels.size());
  std::transform(data.kernels.begin(), data.kernels.end(), usual.begin(), is_essential);
  const auto loss = [&] {
    double total = 0;
    for (std::size_t i = 0; i < data.shapes.size(); ++i) {
      const double slower = regret(data.shapes[i], estimates[i], usual);
      total += slower * (1 + 10 * slower);
    }
    return total;
  };
  const auto flip_best = [&](bool from) {
    std::pair<double, std::size_t> best{HUGE_VAL, 0};
    for (std::size_t i = 0; i < usual.size(); ++i) {
      if (usual[i] != from || is_essential(data.kernels[i])) continue;
      usual[i] = !from;
      best = std::min(best, {loss(), i});
      usual[i] = from;
    }
    usual[best.second] = !from;
  };
  while (static_cast<std::size_t>(std::count(usual.begin(), usual.end(), true)) < std::min(size, usual.size()))
    flip_best(false);
  for (int round = 0; round < 8 && size + 3 <= usual.size(); ++round) {
    for (const bool from : {false, false, false, true, true, true}) flip_best(from);
  }
  double total = 0;
  for (std::size_t i = 0; i < data.shapes.size(); ++i) {
    const double slower = regret(data.shapes[i], estimates[i], usual);
    total += slower;
    if (slower > 0.1)
      fmt::print(stderr, "{:.2f} times the best: {}\n", std::exp(slower), line_of(data.shapes[i].problem));
  }
  fmt::print(stderr, "on average {:.3f} times the best\n", std::exp(total / static_cast<double>(data.shapes.size())));
  return usual;
}

}  // namespace

int main(int count, char** words) try {
  Data data = read_timings();
  auto list = std::bit_cast<RateList>(rates_for(data.shapes.at(0).problem, data.target));
  std::vector<double*> rates;
  for (double& rate : list) rates.push_back(&rate);
  minimise(rates, 0.3, 40, [&] { return misfit(data, std::bit_cast<Rates>(list)); });

  // Each kernel's own factor follows its mean error, which also makes up for a bias of the model.
  for (int round = 0; round < 6; ++round) {
    std::vector<std::pair<double, double>> sums(data.kernels.size(), {0, 2});
    for (const Shape& shape : data.shapes) {
      const auto error = [&](const Timing& timing) {
        return std::log(timing.microseconds / estimate(data, shape, timing, std::bit_cast<Rates>(list)));
      };
      double mean = 0;
      for (const Timing& timing : shape.timings) mean += error(timing) / static_cast<double>(shape.timings.size());
      for (const Timing& timing : shape.timings) {
        sums[timing.kernel].first += timing.weight * (error(timing) - mean);
        sums[timing.kernel].second += timing.weight;
      }
    }
    for (std::size_t i = 0; i < sums.size(); ++i)
      data.kernels[i].step_factor *= static_cast<float>(std::exp(sums[i].first / sums[i].second));
  }
  minimise(rates, 0.1, 12, [&] { return misfit(data, std::bit_cast<Rates>(list)); });

  for (const double rate : list) fmt::print("{:.3g}\n", rate);
  const std::vector<bool> usual =
      choose_configs(data, std::bit_cast<Rates>(list), count > 1 ? std::stoul(words[1]) : 24);
  for (std::size_t i = 0; i < usual.size(); ++i) {
    const GemmPlan& kernel = data.kernels[i];
    const Tiling& t = kernel.tiling;
    if (!usual[i]) continue;
    fmt::print("{{{{{}, {}, {}, {}, {}, {}}}, TileConfig::{}, {:.3f}F}},\n", t.m, t.n, t.k, t.cluster_m, t.cluster_n,
               t.resident, kernel.swapped ? "swapped" : "plain", kernel.step_factor);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
