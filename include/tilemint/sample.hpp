// Written by scripts/generate from src/ops/sample/schema.toml. Do not edit.
// Draws tokens from a model's logits. See docs/sampling.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct SampleOptions {
  /// f32. These five tensors have one element, or one for each row.
  std::optional<Tensor> temperature{};
  /// i32 or i64.
  std::optional<Tensor> top_k{};
  /// f32.
  std::optional<Tensor> top_p{};
  /// f32.
  std::optional<Tensor> min_p{};
  /// i64. Without any seed, each call takes one from the GPU's clock.
  std::optional<Tensor> seed{};
  /// i64, shaped like those. It selects the random numbers, and the call adds 1 to it.
  std::optional<Tensor> counter{};
  /// f32, like out. Gets each token's log-softmax, before the temperature and the filters.
  std::optional<Tensor> logprobs{};
  /// In place of the tensors, these give all rows one value. A temperature of 0 is greedy.
  double temperature_value = 1.0;
  std::int64_t top_k_value = 0;
  double top_p_value = 1.0;
  double min_p_value = 0;
  std::optional<std::int64_t> seed_value{};
};

/// out, of i64 or i32, gets a token for each row of logits, [rows, vocab] or [vocab]. It is drawn from
/// softmax(logits / temperature), cut by top_k, then top_p, then min_p.
TILEMINT_API void sample(StreamRef stream, const Tensor& logits, const Tensor& out, const SampleOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem sample_problem(const Tensor& logits, const Tensor& out, const SampleOptions& options = {});

}  // namespace tilemint
