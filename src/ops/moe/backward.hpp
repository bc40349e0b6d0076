// A call of moe_backward; see dispatch/operation.hpp.
#pragma once

#include "ops/moe/moe.hpp"

namespace tilemint::ops {

struct MoeBackwardProblem {
  MoeProblem forward;
  bool gradients_aligned = true;  ///< Those of the weights are.
  std::array<std::uint8_t, 7> padding{};

  static std::string_view name() { return "moe_backward"; }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return forward.is_empty(); }
};

struct MoeBackward {
  MoeBackwardProblem problem;
  const MoeBackwardArguments* given = nullptr;
  MoeOptions forward{};

  static MoeBackward describe(const MoeBackwardArguments& given);
  void enqueue(OnlyPlan plan, Launches& to) const;
};

}  // namespace tilemint::ops
