#include "ops/gemm/launch.hpp"

#include "base/integers.hpp"
#include "base/log.hpp"
#include "base/profiler.hpp"
#include "driver/device_fault.hpp"
#include "ops/dispatch.hpp"
#include "ops/gemm/emulation.hpp"
#include "ops/gemm/inputs.hpp"
#include "ops/gemm/op.hpp"
#include "ops/gemm/repeat.hpp"
#include "ops/memo.hpp"
#include "runtime/repack.hpp"
#include "tilemint/map.hpp"

namespace tilemint {
namespace ops {
namespace {

/// Everything about a call that follows from its problem and its stream's target.
struct Ready {
  GemmPlan plan;
  Routes routes{};
  std::size_t scratch_bytes = 0;
  const runtime::Loaded* main = nullptr;
  const runtime::Loaded* adder = nullptr;
  driver::LaunchShape shape;
  std::size_t usual_scratch_bytes = scratch_bytes;  ///< Of the default plan.
  bool is_final = true;
};

Ready make_ready(StreamRef stream, const GemmProblem& problem, const GemmPlan& plan, const Kernel& kernel) {
  const runtime::Loaded& main = runtime::load(kernel, stream.device());
  std::int64_t tiles = grid_of(problem, plan).tiles;
  if (problem.is_grouped() && plan.split == 1) tiles *= 2;  // the groups may be sized for that many
  return {.plan = plan,
          .routes = routes_of(problem),
          .scratch_bytes = gemm_scratch_bytes(problem, plan),
          .main = &main,
          .adder = plan.parts > 1 ? &runtime::load(adding_kernel(problem), stream.device()) : nullptr,
          .shape = runtime::shape_with(main, stream, tiles, plan.split)};
}

void launch_once(StreamRef stream, const GemmCall& call, const Ready& ready, std::int64_t launch, Scratch scratch,
                 const RepeatedGemm* repeated) {
  const GemmProblem& problem = call.problem();
  const bool swapped = ready.plan.swapped;
  const bool is_scaled = problem.loaded_scaling() != Scaling::none;
  runtime::ScratchArena arena(stream, scratch, ready.scratch_bytes, problem.call());
  const Tensor a = routed_input(stream, call, slot::a, launch, ready.routes.a, arena);
  const Tensor b = routed_input(stream, call, slot::b, launch, ready.routes.b, arena);
  const Tensor out = call.view(slot::out, launch);

  GemmArguments arguments;
  arguments.add(swapped ? b : a, swapped);
  arguments.add(swapped ? a : b, swapped);
  if (problem.epilogue.gated)
    arguments.add(routed_input(stream, call, slot::gate, launch, ready.routes.gate, arena), false);
  if (ready.adder == nullptr) {
    arguments.add(out, swapped);
    arguments.add_terms(call, launch, swapped);
    if (is_scaled) add_scales(stream, call, swapped, launch, arena, arguments);
    if (call.guide() != nullptr) arguments.add(*call.guide(), false);
    if (problem.is_grouped()) arguments.add(call.options().zero_outside);
    if (repeated != nullptr && ready.scratch_bytes == 0 && call.launches() == 1) {
      repeated->remember(*ready.main, ready.shape, arguments.list(), swapped, is_scaled);
    }
    return runtime::launch(*ready.main, stream, arguments.list(), ready.shape);
  }

  const bool column_major = problem.c.column_major;
  const Tensor dense(nullptr, problem.sum_type(), {problem.batch * ready.plan.parts, problem.m, problem.n});
  const Tensor parts = runtime::packed_like(dense, column_major, arena);
  arguments.add(parts, swapped);
  arguments.add(ready.plan.parts);
  if (is_scaled) add_scales(stream, call, swapped, launch, arena, arguments);
  runtime::launch(*ready.main, stream, arguments.list(), ready.shape);

  GemmArguments adding;
  adding.add(parts, column_major);
  adding.add(ready.plan.parts);
  adding.add(out, column_major);
  adding.add_terms(call, launch, column_major);
  const std::int64_t length = column_major ? problem.m : problem.n;
  const std::int64_t pieces =
      dense.size() / ready.plan.parts / length * ceil_div(length, ready.adder->description.tile_cols);
  runtime::launch(*ready.adder, stream, adding.list(), runtime::shape_with(*ready.adder, stream, pieces));
}

void launch_all(StreamRef stream, const GemmCall& call, const Ready& ready, Scratch scratch,
                const RepeatedGemm* repeated = nullptr) {
  for (std::int64_t launch = 0; launch < call.launches(); ++launch)
    launch_once(stream, call, ready, launch, scratch, repeated);
}

void queue(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options,
           const Tensor* offsets) {
  const RepeatedGemm repeated(stream, a, b, out, options, offsets);
  if (repeated.launch()) return;

  const GemmCall call(a, b, out, options, offsets);
  const GemmProblem& problem = call.problem();
  if (problem.is_empty()) {
    // With no groups, every row is outside.
    if (options.zero_outside && out.size() > 0) map(stream, Expression("0"), {}, out);
    return;
  }
  const driver::CallScope scope(stream.device());
  call.check_memory(stream);
  if (problem.is_emulated()) return emulate(stream, call);
  const auto ready = remembered<Ready>(problem, stream, [&](bool& is_final) {
    const auto decision = Dispatch<GemmOp>::decide(stream, problem);
    Ready made = make_ready(stream, problem, decision.plan, decision.kernels[0]);
    made.usual_scratch_bytes = decision.usual_scratch_bytes;
    made.is_final = is_final = decision.is_final;
    if (settings().log == LogLevel::debug) {
      log(LogLevel::debug, "{}: {} on {} blocks, split {}, parts {}", line_of(problem), made.main->name,
          made.shape.grid.x, made.plan.split, made.plan.parts);
    }
    return made;
  });
  launch_all(stream, call, ready, lent_or_own(options.scratch, ready.scratch_bytes, ready.usual_scratch_bytes),
             ready.is_final ? &repeated : nullptr);
}

}  // namespace

void launch_gemm(StreamRef stream, const GemmCall& call, const GemmPlan& plan, Scratch scratch, const Kernel* main) {
  const driver::CallScope scope(stream.device());
  const GemmProblem& problem = call.problem();
  launch_all(stream, call, make_ready(stream, problem, plan, main == nullptr ? main_kernel(problem, plan) : *main),
             scratch);
}

}  // namespace ops

void gemm(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options) {
  const ProfilerRange range("gemm");
  ops::queue(stream, a, b, out, options, nullptr);
}

void grouped_gemm(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& offsets, const Tensor& out,
                  const GemmOptions& options) {
  const ProfilerRange range("grouped_gemm");
  ops::queue(stream, a, b, out, options, &offsets);
}

void gemm(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& out) {
  static const GemmOptions defaults;
  gemm(stream, a, b, out, defaults);
}

Problem gemm_problem(const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options) {
  return ops::wrap(ops::GemmCall(a, b, out, options).problem());
}

Problem grouped_gemm_problem(const Tensor& a, const Tensor& b, const Tensor& offsets, const Tensor& out,
                             const GemmOptions& options) {
  return ops::wrap(ops::GemmCall(a, b, out, options, &offsets).problem());
}

}  // namespace tilemint
