// Chooses how to run attention. These are pure functions of the problem, the target and the lowering setting.
#pragma once

#include "ops/attention/problem.hpp"

namespace tilemint::ops {

/// As in kernels_templates/attention/config.cuh, without what the problem decides.
struct AttentionTiling {
  int queries = 0;
  int keys = 0;
  int resident = 1;
  bool packed = false;
  int query_stages = 1;

  bool operator==(const AttentionTiling&) const = default;
};

struct AttentionPlan {
  AttentionTiling tiling;
  int usual_parts = 1;  ///< Into which the keys of a sequence of the mean length are divided.
  int most_parts = 1;   ///< A multiple of that. With more than 1, results go through scratch and a second kernel.
  bool deep_merge = false;

  [[nodiscard]] bool adapts() const { return most_parts > usual_parts; }
};

/// The head size as the kernel has it.
int tile_dim(const AttentionProblem& problem);

/// The tilings that plans choose from. Each is a kernel to compile, so there are at most five.
std::vector<AttentionTiling> attention_menu(const AttentionProblem& problem, const Target& target);
/// What the tuner chooses from.
std::vector<AttentionTiling> wide_attention_menu(const AttentionProblem& problem, const Target& target);

/// Every plan that is worth considering. There is at least one.
std::vector<AttentionPlan> attention_candidates(const AttentionProblem& problem, const Target& target);
std::vector<AttentionPlan> attention_candidates_from(const std::vector<AttentionTiling>& menu,
                                                     const AttentionProblem& problem, const Target& target);

/// In microseconds.
double estimate_attention(const AttentionProblem& problem, const AttentionPlan& plan, const Target& target);

/// The candidate with the lowest estimate.
AttentionPlan plan_attention(const AttentionProblem& problem, const Target& target);

/// How many blocks can have work.
std::int64_t count_items(const AttentionProblem& problem, const AttentionPlan& plan);

}  // namespace tilemint::ops
