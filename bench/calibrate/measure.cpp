// Times every plan that the wide tile configurations give, for each problem line on standard input, and prints a line
// for each.
//
//     calibrate_measure [--usual] < problems.txt > timings.txt
//
// With --usual it times only those that the default is chosen from.
#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <set>
#include <utility>

#include "base/access.hpp"
#include "base/integers.hpp"
#include "base/text.hpp"
#include "ops/gemm/cost.hpp"
#include "ops/gemm/reference.hpp"
#include "support/host_graph.hpp"
#include "support/parallel.hpp"
#include "support/plans.hpp"
#include "tilemint/tilemint.hpp"

using namespace tilemint;
using namespace tilemint::ops;

namespace {

constexpr std::int64_t arena_elements = std::int64_t{3} << 29;

/// Hands out dense operands from one block of random values, so that no call finds its inputs in L2.
class Arena {
 public:
  explicit Arena(StreamRef stream)
      : inputs_(stream, arena_elements), outputs_(stream, arena_elements / 2), scratch_(stream, 1 << 29) {
    constexpr std::int64_t piece = std::int64_t{1} << 24;
    Sample sample(stream, DType::bf16, piece);
    sample.randomize(0, 1);
    for (std::int64_t at = 0; at < arena_elements; at += piece)
      copy_bytes(stream, inputs_.data() + at, sample.data(), 2 * piece);
    stream.synchronize();
  }

  void launch(StreamRef stream, const GemmProblem& p, const GemmPlan& plan) {
    const Tensor a = take(inputs_, next_input_, p.batch, p.m, p.k, p.a);
    const Tensor b = take(inputs_, next_input_, p.batch, p.k, p.n, p.b);
    const Tensor out = take(outputs_, next_output_, p.batch, p.m, p.n, p.c);
    GemmOptions options{.activation = p.epilogue.activation, .scratch = {scratch_.data(), scratch_.bytes()}};
    if (p.epilogue.gated) options.gate = take(inputs_, next_input_, p.batch, p.k, p.n, p.b);
    run_plan<Gemm>(stream, GemmArguments{a, b, out, options}, plan);
  }

 private:
  static Tensor take(const Buffer<bf16>& from, std::int64_t& next, std::int64_t batch, std::int64_t rows,
                     std::int64_t cols, OperandLayout layout) {
    const std::int64_t size = round_up(batch * rows * cols, 256);
    if (next + size > static_cast<std::int64_t>(from.size())) next = 0;
    const bf16* const data = from.data() + std::exchange(next, next + size);
    return layout.column_major ? Tensor(data, {batch, cols, rows}).transposed() : Tensor(data, {batch, rows, cols});
  }

  Buffer<bf16> inputs_;
  Buffer<bf16> outputs_;
  RawBuffer scratch_;
  std::int64_t next_input_ = 0;
  std::int64_t next_output_ = 0;
};

/// Those that the present model does not rule out.
std::vector<GemmPlan> plausible_plans(const GemmProblem& problem, const Target& target, bool only_usual) {
  std::vector<GemmPlan> plans = test::candidates<Gemm>(problem, target, {only_usual ? Search::usual : Search::wide});
  const auto estimate = [&](const GemmPlan& plan) {
    return estimate_microseconds(problem, plan, target, rates_for(problem, target));
  };
  std::ranges::sort(plans, {}, estimate);
  const double best = estimate(plans[0]);
  const double limit = best * (best > 300 ? 1.12 : best > 60 ? 1.25 : 1.5);
  std::erase_if(plans, [&](const GemmPlan& plan) { return estimate(plan) > limit; });
  plans.resize(std::min<std::size_t>(plans.size(), 170));
  return plans;
}

void measure(const Stream& stream, Arena& arena, const GemmProblem& problem, const std::vector<GemmPlan>& plans) {
  const Target& target = stream.target();
  const double expected = estimate_microseconds(problem, plans[0], target, rates_for(problem, target));
  const int calls = std::clamp(static_cast<int>(300 / expected), 2, 20);
  std::vector<std::unique_ptr<test::HostGraph>> graphs;
  for (const GemmPlan& plan : plans) {
    graphs.push_back(std::make_unique<test::HostGraph>(stream, [&] {
      for (int i = 0; i < calls; ++i) arena.launch(stream, problem, plan);
    }));
  }
  // The plans take turns with no pause, so that all meet the same clock and none finds its own data in L2.
  constexpr std::size_t rounds = 4;
  std::vector<Event> events;
  for (std::size_t i = 0; i <= rounds * plans.size(); ++i) events.emplace_back(stream.device());
  for (std::size_t i = 0; i < events.size(); ++i) {
    events[i].record(stream);
    graphs[i % plans.size()]->launch();
  }
  stream.synchronize();
  for (std::size_t i = 0; i < plans.size(); ++i) {
    std::vector<double> times;
    for (std::size_t at = plans.size() + i; at + 1 < events.size(); at += plans.size())
      times.push_back(events[at + 1].since(events[at]).count());
    std::ranges::sort(times);
    const Tiling& t = plans[i].tiling;
    fmt::print("{} {} {} {} {} {} {:d} {} {} {:.2f} {}\n", t.m, t.n, t.k, t.cluster_m, t.cluster_n, t.resident,
               plans[i].swapped, plans[i].split, plans[i].parts, times[times.size() / 2] * 1e3 / calls,
               line_of(problem));
  }
  std::fflush(stdout);
}

}  // namespace

int main(int count, char** words) try {
  const bool only_usual = count > 1 && std::string_view(words[1]) == "--usual";
  const Stream stream{Device(0)};
  std::vector<std::pair<GemmProblem, std::vector<GemmPlan>>> work;
  std::set<const detail::KernelState*> seen;
  std::vector<Kernel> kernels;
  for (std::string line; std::getline(std::cin, line);) {
    const GemmProblem problem = read_problem<Gemm>(line);
    for (const GemmPlan& plan :
         work.emplace_back(problem, plausible_plans(problem, stream.target(), only_usual)).second) {
      for (const Kernel& kernel : test::footprint<Gemm>(problem, plan, stream.target()).kernels()) {
        if (seen.insert(&state_of(kernel)).second) kernels.push_back(kernel);
      }
    }
  }
  test::in_parallel(kernels.size(), [&](std::size_t i) { kernels[i].prepare(stream.device()); });
  Arena arena(stream);
  for (const auto& [problem, plans] : work) measure(stream, arena, problem, plans);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
