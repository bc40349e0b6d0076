// Fits the cost model's rates to the output of calibrate_measure, and chooses the usual tile configurations.
//
//     calibrate_fit [how many] < timings.txt > fitted.cpp
//
// It prints a new src/ops/gemm/calibration.cpp. A main loop with too few timed problems keeps what it has.
#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <iostream>

#include "ops/gemm/calibration.hpp"
#include "ops/gemm/reference.hpp"
#include "support/parallel.hpp"
#include "timings.hpp"

using namespace tilemint;
using namespace tilemint::ops;

namespace {

constexpr std::size_t fewest_problems = 20;
constexpr std::size_t problems_to_drop_a_kernel = 200;

constexpr std::array<std::string_view, main_loops> loop_names{
    "dense", "bytes", "promoted", "block_scaled", "grouped", "grouped_promoted", "tf32", "f32", "weight_only"};

using RateList = std::array<double, sizeof(Rates) / sizeof(double)>;
constexpr std::array rate_names{"launch",
                                "late_start",
                                "multiply_adds",
                                "full_load",
                                "shared_reads",
                                "intake",
                                "padding",
                                "step",
                                "slice",
                                "latency",
                                "l2",
                                "memory",
                                "tile",
                                "stores",
                                "transposed",
                                "split",
                                "member",
                                "exchange",
                                "second_kernel",
                                "part",
                                "added",
                                "crowding",
                                "promotion",
                                "promoted",
                                "block_scales",
                                "column_scales",
                                "left_transposed",
                                "sparse_rows",
                                "epilogue",
                                "handover",
                                "lone_epilogue",
                                "lone_promotion",
                                "narrow_lines",
                                "idle_memory",
                                "fabric",
                                "scatter",
                                "multicast",
                                "dequantized",
                                "lone_dequantized",
                                "fp4"};
static_assert(rate_names.size() == std::tuple_size_v<RateList>);

struct Timing {
  GemmPlan plan;
  double microseconds = 0;  ///< 0 if it was not timed.
  std::size_t kernel = 0;
  double weight = 0;  ///< Plans near the best matter most.
};

struct Shape {
  GemmProblem problem;
  double best = 0;
  double worst = 0;
  std::vector<Timing> timings{};
  std::vector<Timing> untimed{};
};

/// The timings of one main loop.
struct Data {
  MainLoop loop{};
  Target target = Target::named("sm_90a");
  std::vector<Shape> shapes;
  std::vector<TileConfig> kernels;  ///< Each is plain or swapped.

  void add(const GemmProblem& problem, const calibrate::Timings& timings) {
    Shape& shape = shapes.emplace_back(Shape{problem, timings.best().second});
    for (const TileConfig& config : wide_tile_configs(problem, target)) {
      for (const auto& [plan, estimate] : gemm_plans(problem, target, std::span(&config, 1))) {
        const TileConfig kernel{config.tiling, plan.swapped ? TileConfig::swapped : TileConfig::plain,
                                config.step_factor};
        const auto is_same = [&](const TileConfig& one) {
          return one.tiling == kernel.tiling && one.use == kernel.use;
        };
        const auto index = static_cast<std::size_t>(std::ranges::find_if(kernels, is_same) - kernels.begin());
        if (index == kernels.size()) kernels.push_back(kernel);
        const auto timed = timings.microseconds.find(plan.name());
        if (timed == timings.microseconds.end()) {
          shape.untimed.push_back({plan, 0, index});
          continue;
        }
        shape.timings.push_back({plan, timed->second, index, 0.05 + std::pow(shape.best / timed->second, 10)});
        shape.worst = std::max(shape.worst, timed->second);
      }
    }
  }
};

double estimate(const Data& data, const Shape& shape, const Timing& timing, const Rates& rates, float step_scale = 1) {
  GemmPlan plan = timing.plan;
  plan.step_factor = data.kernels[timing.kernel].step_factor * step_scale;
  plan.extra_time = data.kernels[timing.kernel].extra_time;
  return estimate_microseconds(shape.problem, plan, data.target, rates);
}

/// Fills `errors` with those of the logarithms of a shape's estimates, and gives their weighted mean.
double errors_of(const Data& data, const Shape& shape, const Rates& rates, std::vector<double>& errors) {
  errors.clear();
  double total = 0;
  double weights = 0;
  for (const Timing& timing : shape.timings) {
    total += timing.weight * errors.emplace_back(std::log(estimate(data, shape, timing, rates) / timing.microseconds));
    weights += timing.weight;
  }
  return total / weights;
}

/// The mean error. An error that all of a shape's plans share changes no choice, and counts little.
double misfit(const Data& data, const Rates& rates) {
  double total = 0;
  std::vector<double> errors;
  for (const Shape& shape : data.shapes) {
    const double mean = errors_of(data, shape, rates, errors);
    double own = 0;
    double weights = 0;
    for (std::size_t i = 0; i < errors.size(); ++i) {
      own += shape.timings[i].weight * std::abs(errors[i] - mean);
      weights += shape.timings[i].weight;
    }
    total += 0.2 * std::abs(mean) + own / weights;
  }
  return total / static_cast<double>(data.shapes.size());
}

/// A pattern search, which scales one rate at a time. A rate that the timings say little about stays where it was.
Rates fit_rates(const Data& data, const Rates& start, double first_step, int sweeps) {
  const auto before = std::bit_cast<RateList>(start);
  RateList rates = before;
  const auto loss = [&] {
    double drift = 0;
    for (std::size_t i = 0; i < rates.size(); ++i) drift += std::pow(std::log(rates[i] / before[i]), 2);
    return misfit(data, std::bit_cast<Rates>(rates)) + 0.1 * drift / static_cast<double>(data.shapes.size());
  };
  double least = loss();
  std::vector<double> steps(rates.size(), first_step);
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (std::size_t i = 0; i < rates.size(); ++i) {
      const double kept = std::exchange(rates[i], rates[i] * std::exp(steps[i]));
      const double tried = loss();
      if (tried >= least) rates[i] = kept;
      steps[i] *= tried < least ? 1.4 : -0.75;
      least = std::min(least, tried);
    }
  }
  return std::bit_cast<Rates>(rates);
}

/// Each kernel's step factor and extra time follow its errors, by damped least squares. That also makes up for a bias
/// of the model.
void fit_kernels(Data& data, const Rates& rates) {
  struct Slope {
    double gradient = 0;
    double curvature = 0;

    void add(double weight, double error, double derivative) {
      gradient += weight * derivative * std::clamp(error, -0.08, 0.08);
      curvature += weight * derivative * derivative;
    }
    [[nodiscard]] float step() const { return static_cast<float>(-0.5 * gradient / curvature); }
  };
  std::vector<double> errors;
  for (int round = 0; round < 6; ++round) {
    std::vector<Slope> factors(data.kernels.size(), {0, 2});
    std::vector<Slope> extras;
    for (const TileConfig& kernel : data.kernels) extras.push_back({0.03 * kernel.extra_time, 0.03});
    for (const Shape& shape : data.shapes) {
      const double mean = errors_of(data, shape, rates, errors);
      for (std::size_t i = 0; i < errors.size(); ++i) {
        const Timing& timing = shape.timings[i];
        const double expected = timing.microseconds * std::exp(errors[i]);
        const double share = (estimate(data, shape, timing, rates, 1.01F) / expected - 1) / 0.01;
        factors[timing.kernel].add(timing.weight, errors[i] - mean, share);
        extras[timing.kernel].add(timing.weight, errors[i] - mean, 1 / expected);
      }
    }
    for (std::size_t i = 0; i < data.kernels.size(); ++i) {
      data.kernels[i].step_factor *= std::exp(factors[i].step());
      data.kernels[i].extra_time += extras[i].step();
    }
  }
}

/// The plan that the model would choose for a shape, if it had only one kernel.
struct Pick {
  double estimate = HUGE_VAL;
  double regret = 1;  ///< How much slower than the best of all it is, as a logarithm.
};

std::vector<Pick> picks_for(const Data& data, const Shape& shape, const Rates& rates) {
  std::vector<Pick> picks(data.kernels.size());
  for (const auto* timings : {&shape.timings, &shape.untimed}) {
    for (const Timing& timing : *timings) {
      const double expected = estimate(data, shape, timing, rates);
      // What was not thought worth timing is taken to be slow.
      const double microseconds = timing.microseconds > 0 ? timing.microseconds : std::max(expected, shape.worst);
      if (expected < picks[timing.kernel].estimate)
        picks[timing.kernel] = {expected, std::log(microseconds / shape.best)};
    }
  }
  return picks;
}

/// The timed shapes may not favour these, but they serve every layout, epilogue and kind of scales.
bool is_essential(MainLoop loop, const TileConfig& kernel) {
  const auto is_among = [&](std::initializer_list<Tiling> tilings) {
    return (kernel.use == TileConfig::plain || loop == MainLoop::weight_only) &&
           std::ranges::count(tilings, kernel.tiling) > 0;
  };
  if (loop == MainLoop::weight_only)
    return is_among({{64, 16, 256, 1, 1, 2}, {64, 32, 128, 1, 1, 2}, {128, 64, 128}, {128, 128, 64}});
  if (loop == MainLoop::f32) return is_among({{128, 128, 64}, {64, 64, 64, 1, 1, 2}});
  if (loop == MainLoop::grouped || loop == MainLoop::grouped_promoted)
    return is_among({{128, 256, 64, 1, 2}, {128, 128, 64}, {64, 128, 64}, {64, 64, 64}});
  return is_among({{128, 256, 64, 2, 1}, {128, 128, 64}, {64, 128, 64}, {64, 128, 64, 2, 1}});
}

/// A few problems can show that a kernel is useful, but only many that it is not.
bool must_stay(const Data& data, const TileConfig& kernel) {
  const auto is_same = [&](const TileConfig& one) {
    return one.tiling == kernel.tiling && (one.use & kernel.use) != 0;
  };
  return is_essential(data.loop, kernel) || (data.shapes.size() < problems_to_drop_a_kernel &&
                                             std::ranges::any_of(calibration_of(data.loop).configs, is_same));
}

/// Adds the most useful kernel and drops the least useful, in turn. A bad choice for one shape counts extra, and a
/// kernel must gain enough to be worth compiling.
std::vector<TileConfig> choose_configs(const Data& data, const Rates& rates, std::size_t most) {
  constexpr double cost_of_a_kernel = 0.03;
  std::vector<std::vector<Pick>> picks;
  for (const Shape& shape : data.shapes) picks.push_back(picks_for(data, shape, rates));
  std::vector<std::size_t> usual;
  for (std::size_t i = 0; i < data.kernels.size(); ++i) {
    if (must_stay(data, data.kernels[i])) usual.push_back(i);
  }
  const auto loss = [&](const std::vector<std::size_t>& kernels) {
    double total = cost_of_a_kernel * static_cast<double>(kernels.size());
    for (const std::vector<Pick>& of : picks) {
      const double regret = of[std::ranges::min(kernels, {}, [&](std::size_t i) { return of[i].estimate; })].regret;
      total += regret * (1 + 10 * regret);
    }
    return total;
  };
  for (std::vector<std::size_t> before; usual != before;) {
    before = usual;
    for (std::size_t i = 0; i < data.kernels.size(); ++i) {
      std::vector<std::size_t> tried = before;
      if (std::erase(tried, i) == 0) tried.push_back(i);
      if (!must_stay(data, data.kernels[i]) && tried.size() <= most && loss(tried) < loss(usual)) usual = tried;
    }
  }
  std::vector<TileConfig> configs;
  for (const std::size_t i : usual) configs.push_back(data.kernels[i]);
  std::ranges::sort(configs, {}, [](const TileConfig& one) {
    const Tiling& t = one.tiling;
    return std::tuple(t.m, t.n, t.k, t.cluster_m, t.cluster_n, t.resident, t.overlap, one.use);
  });
  return configs;
}

struct Fitted {
  Rates rates{};
  std::vector<TileConfig> configs;

  bool operator==(const Fitted&) const = default;
};

Fitted fit(Data& data, std::size_t most_configs) {
  const Calibration& present = calibration_of(data.loop);
  if (data.shapes.size() < fewest_problems) return {present.rates, {present.configs.begin(), present.configs.end()}};
  Rates rates = fit_rates(data, present.rates, 0.3, 60);
  for (int round = 0; round < 3; ++round) {
    fit_kernels(data, rates);
    rates = fit_rates(data, rates, 0.1, 10);
  }
  fmt::print(stderr, "{}: {} problems, and an error of {:.3f}\n", loop_names.at(static_cast<std::size_t>(data.loop)),
             data.shapes.size(), misfit(data, rates));
  return {rates, choose_configs(data, rates, most_configs)};
}

void print(const std::array<Fitted, main_loops>& all) {
  const auto first_alike = [&](std::size_t loop) {
    return static_cast<std::size_t>(std::ranges::find(all, all.at(loop)) - all.begin());
  };
  fmt::print("// Written by calibrate_fit; see docs/gemm.md.\n#include \"ops/gemm/calibration.hpp\"\n\n");
  fmt::print("namespace tilemint::ops {{\nnamespace {{\n");
  for (std::size_t loop = 0; loop < main_loops; ++loop) {
    if (first_alike(loop) != loop) continue;
    fmt::print("\nconstexpr TileConfig {}_configs[] = {{\n", loop_names.at(loop));
    for (const auto& [t, use, step_factor, extra_time] : all.at(loop).configs) {
      const std::string overlap = t.overlap == Overlap::none ? "" : fmt::format(", Overlap::{}", name_of(t.overlap));
      fmt::print("{{{{{}, {}, {}, {}, {}, {}{}}}, TileConfig::{}, {:.3f}F, {:.2f}F}},\n", t.m, t.n, t.k, t.cluster_m,
                 t.cluster_n, t.resident, overlap, use == TileConfig::swapped ? "swapped" : "plain", step_factor,
                 extra_time);
    }
    fmt::print("}};\nconstexpr Rates {}_rates{{\n", loop_names.at(loop));
    const auto rates = std::bit_cast<RateList>(all.at(loop).rates);
    for (std::size_t i = 0; i < rates.size(); ++i) fmt::print(".{} = {:.3g},\n", rate_names.at(i), rates.at(i));
    fmt::print("}};\n");
  }
  fmt::print("\nconstexpr std::array<Calibration, main_loops> calibrations{{{{\n");
  for (std::size_t loop = 0; loop < main_loops; ++loop)
    fmt::print("{{{0}_rates, {0}_configs}},  // {1}\n", loop_names.at(first_alike(loop)), loop_names.at(loop));
  fmt::print("}}}};\n\n}}  // namespace\n\nconst Calibration& calibration_of(MainLoop loop) {{\n");
  fmt::print("return calibrations.at(static_cast<std::size_t>(loop));\n}}\n\n}}  // namespace tilemint::ops\n");
}

}  // namespace

int main(int count, char** words) try {
  if (count > 2 || (count == 2 && words[1][0] == '-'))
    throw std::invalid_argument("usage: calibrate_fit [the most tile configurations] < timings.txt");
  const std::size_t most_configs = count > 1 ? static_cast<std::size_t>(calibrate::positive(words[1])) : 56;
  std::array<Data, main_loops> all;
  for (std::size_t loop = 0; loop < main_loops; ++loop) all.at(loop).loop = static_cast<MainLoop>(loop);
  for (const calibrate::Timings& timings : calibrate::read_timings(std::cin)) {
    const auto* const product = dynamic_cast<const ProblemOf<Gemm>*>(&timings.problem());
    if (product == nullptr) continue;
    const GemmProblem& problem = product->problem();
    all.at(static_cast<std::size_t>(main_loop_of(problem, all[0].target))).add(problem, timings);
  }
  std::array<Fitted, main_loops> fitted;
  test::in_parallel(main_loops, [&](std::size_t loop) { fitted.at(loop) = fit(all.at(loop), most_configs); });
  print(fitted);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
