// Chooses how to run attention. These are pure functions of the problem, the target and the lowering setting.
#pragma once

#include "attention/config.cuh"
#include "ops/attention/problem.hpp"

namespace tilemint::ops {

using kernels::AttentionTiling;

struct AttentionPlan {
  AttentionTiling tiling;  ///< Its `dim` and `staged` are left to the problem.
  int usual_parts = 1;     ///< Split-KV: into which the keys of a sequence of the mean length are divided.
  int most_parts = 1;      ///< A multiple of that. With more than 1, results go through scratch and a second kernel.
  bool deep_merge = false;

  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool adapts() const { return most_parts > usual_parts; }
};

/// The head size as the kernel has it.
int tile_dim(const AttentionProblem& problem);

/// The tile configurations that plans choose from. Each is a kernel to compile, so there are at most six.
std::vector<AttentionTiling> tile_configs(const AttentionProblem& problem, const Target& target);
/// What the tuner chooses from.
std::vector<AttentionTiling> wide_tile_configs(const AttentionProblem& problem, const Target& target);

/// How many blocks can have work.
std::int64_t count_items(const AttentionProblem& problem, const AttentionPlan& plan);

}  // namespace tilemint::ops
