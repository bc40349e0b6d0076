#include <cmath>

#include "dispatch/operation.hpp"
#include "driver/conditional.hpp"
#include "driver/device_fault.hpp"
#include "ops/conditional/arguments.hpp"
#include "tilemint/conditional.hpp"
#include "tilemint/graph.hpp"

namespace tilemint {
namespace ops {
namespace {

constexpr std::string_view conditional_call = "conditional";

/// It is a problem so that its kernel is recorded, compiled ahead and bundled like any other.
struct ConditionalProblem {
  std::int64_t padding = 0;

  static std::string_view name() { return conditional_call; }
  static void fields(Fields& /*line*/) {}
  static void check() {}
  static bool is_empty() { return false; }
};

/// The launches are decide()'s, since each has the handle of another node.
struct Condition {
  ConditionalProblem problem;

  static void enqueue(OnlyPlan /*plan*/, Launches& to) { to.kernel("condition.cuh", "set_condition"); }

  /// A loop that clears its flag, and then a branch that the cleared flag skips.
  static Trial trial(StreamRef stream) {
    Buffer<std::int32_t> flag(stream, 1);
    const auto set = [&](StreamRef on, std::int32_t value) { fill_bytes(on, flag.data(), 1, &value, sizeof value); };
    const Stream captured(stream.device());
    const Executable graph(capture(captured, [&] {
      set(captured, 1);
      run_while(captured, flag.view({1}), [&](StreamRef body) { set(body, 0); });
      run_if(captured, flag.view({1}), [&](StreamRef body) { set(body, 2); });
    }));
    return time_and_check(
        stream, [&] { graph.launch(stream); }, [&] { return flag.to_host()[0] == 0 ? 0 : HUGE_VAL; });
  }
};

/// With no bytes of the flag, the condition is false.
void decide(const runtime::Loaded& kernel, StreamRef stream, std::uint64_t handle, const Tensor& flag,
            std::size_t bytes) {
  const driver::ContextGuard guard(stream.device());
  runtime::launch(kernel, stream, std::array<Argument, 3>{handle, flag, bytes}, {.grid = {1}, .block = {1}});
}

}  // namespace

Problem parse_conditional(const Fields::Values& values) { return parse<Condition>(values); }

}  // namespace ops

struct detail::ConditionalState {
  const runtime::Loaded& kernel;
  Tensor flag;
  bool loops;
  driver::ConditionalNode node;

  void end(std::size_t flag_bytes) {
    CaptureSession& body = node.body();
    try {
      // Drivers before CUDA 12.8 hang on an empty body.
      if (body.is_open() && (loops || node.is_empty()))
        ops::decide(kernel, body.stream(), node.handle(), flag, flag_bytes);
    } catch (...) {
      body.mark_failed();  // or the loop would never end
      body.finish();
      throw;
    }
    body.finish();
  }

  void abandon() noexcept {
    try {
      if (node.body().is_open()) end(0);
    } catch (const std::exception&) {  // the end of the library's capture will report it
    }
  }
};

Conditional::Conditional(StreamRef stream, Kind kind, const Tensor& flag) {
  using namespace ops;
  if (kind != Kind::once && kind != Kind::loop)
    refuse("{}: {} is not a kind", conditional_call, static_cast<int>(kind));
  if (flag.size() != 1 || flag.dtype() < DType::i8 || is_storage_only(flag.dtype()))
    refuse("{}: the flag is {} {}, but must be one bool or integer", conditional_call, flag.shape_text(),
           name_of(flag.dtype()));
  const driver::CallScope scope(stream.device());
  if (const auto why = runtime::why_unusable(stream, flag)) refuse("{}: the flag {}", conditional_call, *why);
  const runtime::Loaded& kernel = *choose(stream, ProblemOf<Condition>({}))->kernels[0];
  const auto by_flag = [&](StreamRef outer, std::uint64_t handle) {
    decide(kernel, outer, handle, flag, size_of(flag.dtype()));
  };
  const bool loops = kind == Kind::loop;
  state_ = std::make_unique<detail::ConditionalState>(
      detail::ConditionalState{kernel, flag, loops, driver::ConditionalNode(stream, loops, by_flag)});
  state_->node.body().end_early = [state = state_.get()] { state->abandon(); };
}

Conditional::~Conditional() { abandon(); }

void Conditional::abandon() noexcept { state_->abandon(); }

StreamRef Conditional::body() const { return state_->node.body().stream(); }

void Conditional::finish() { state_->end(size_of(state_->flag.dtype())); }

}  // namespace tilemint
