// A call of attention; see dispatch/operation.hpp.
#pragma once

#include "ops/attention/arguments.hpp"
#include "ops/attention/plan.hpp"

namespace tilemint::ops {

struct Attention {
  class Reference;

  AttentionProblem problem;
  const AttentionArguments* given = nullptr;
  float scale = 1;

  static Attention describe(const AttentionArguments& given);
  static Plans<AttentionPlan> plans(const AttentionProblem& problem, const Target& target, Search search);
  void enqueue(const AttentionPlan& plan, Launches& to) const;
  void enqueue_cuda_tile(const AttentionTiling& tiling, const Tensor& lse, Launches& to) const;

  /// As [batch, heads, tokens, dim].
  [[nodiscard]] Tensor view(Role role) const;
};

}  // namespace tilemint::ops
