// A call of attention_backward; see dispatch/operation.hpp.
#pragma once

#include "attention/backward/config.cuh"
#include "ops/attention/attention.hpp"

namespace tilemint::ops {

struct BackwardProblem {
  AttentionProblem forward;  ///< In it, `o` is aligned if out and grad_out can be Inputs as they are.
  bool gradients_aligned = true;
  std::array<std::uint8_t, 7> padding{};

  static std::string_view name() { return "attention_backward"; }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return forward.is_empty(); }
};

/// kernels_templates/attention/backward/schedule.cuh has the terms.
struct BackwardPlan {
  kernels::BackwardTiling tiling;
  bool is_portable = false;  ///< The main kernel takes that lowering, though the target has another.
  std::int64_t parts = 1;
  std::int64_t band = 1;
  std::int64_t steps = 1;
  std::int64_t decline = 0;
  std::int64_t lead = 0;

  [[nodiscard]] std::string name() const;
};

/// The tiles of `size` tokens in an entry of a tensor, with the room that ragged sequences need to round up in.
inline std::int64_t slots_of(std::int64_t tokens, std::int64_t size, bool is_ragged, std::int64_t batch) {
  return is_ragged ? tokens / size + batch : ceil_div(tokens, size);
}

struct AttentionBackward {
  class Reference;

  BackwardProblem problem;
  const AttentionBackwardArguments* given = nullptr;
  AttentionOptions forward{};
  float scale = 1;

  static AttentionBackward describe(const AttentionBackwardArguments& given);
  static Plans<BackwardPlan> plans(const BackwardProblem& problem, const Target& target, Search search);
  void enqueue(const BackwardPlan& plan, Launches& to) const;
};

}  // namespace tilemint::ops
