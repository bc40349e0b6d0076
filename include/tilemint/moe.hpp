// Written by scripts/generate from src/ops/moe/schema.toml. Do not edit.
// A whole mixture-of-experts layer. See docs/moe.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// What makes an expert's score from its logit.
enum class RouterScoring : std::uint8_t {
  softmax,
  sigmoid,
};

enum class ExpertActivation : std::uint8_t {
  silu,
  gelu,       ///< With erf.
  gelu_tanh,  ///< The tanh approximation.
  relu,
};

struct MoeOptions {
  /// Like up. The experts then compute down(activation(gate(x)) * up(x)).
  std::optional<Tensor> gate{};
  /// The experts of each token. With expert_ids it may be left out.
  std::int64_t top_k = 0;
  RouterScoring scoring = RouterScoring::softmax;
  /// Divides the chosen scores by their sum.
  bool renormalize = true;
  /// [experts]. It is added to the scores for the choice, but not to the weights.
  std::optional<Tensor> router_bias{};
  /// The experts fall into so many groups,
  std::int64_t groups = 0;
  /// and a token takes its experts from the best so many.
  std::int64_t top_groups = 0;
  /// The weights are multiplied by it.
  double routed_scale = 1.0;
  /// Ready-made routing: [tokens, top_k], with -1 for none. router_logits then has their weights.
  std::optional<Tensor> expert_ids{};
  /// With expert_ids, how many there are in all, if that is more than the local ones.
  std::int64_t experts = 0;
  /// The number of the first of these experts. The others' shares are left out.
  std::optional<std::int64_t> first_expert{};
  ExpertActivation activation = ExpertActivation::silu;
  /// up, and its bias, have the gate in their even rows and up in their odd ones.
  bool interleaved = false;
  /// [local experts, intermediate]
  std::optional<Tensor> up_bias{};
  std::optional<Tensor> gate_bias{};
  /// [local experts, hidden]
  std::optional<Tensor> down_bias{};
  /// gate is cut to at most this, and up to within plus and minus this.
  double gate_limit = 0;
  /// silu is gate * sigmoid(gate_alpha * gate).
  double gate_alpha = 1.0;
  /// It is added to up, after the limit.
  double up_offset = 0;
  /// Of weights of e4m3: an f32 for each block of 128x128.
  std::optional<Tensor> up_scale{};
  std::optional<Tensor> gate_scale{};
  std::optional<Tensor> down_scale{};
  /// The code of a WeightLayout, if up and the gate are packed.
  std::int64_t up_weights = 0;
  std::int64_t down_weights = 0;
  /// Like out, to which it is added.
  std::optional<Tensor> residual{};
  Scratch scratch{};
};

/// Those that MoeOptions has too must be as they were in the forward pass. A gradient is computed if it is given, and
/// has the extents and the type of its tensor. Packed weights have none.
struct MoeBackwardOptions {
  std::optional<Tensor> gate{};
  std::int64_t top_k = 0;
  RouterScoring scoring = RouterScoring::softmax;
  bool renormalize = true;
  std::optional<Tensor> router_bias{};
  std::int64_t groups = 0;
  std::int64_t top_groups = 0;
  double routed_scale = 1.0;
  std::optional<Tensor> expert_ids{};
  std::int64_t experts = 0;
  std::optional<std::int64_t> first_expert{};
  ExpertActivation activation = ExpertActivation::silu;
  bool interleaved = false;
  std::optional<Tensor> up_bias{};
  std::optional<Tensor> gate_bias{};
  std::optional<Tensor> down_bias{};
  double gate_limit = 0;
  double gate_alpha = 1.0;
  double up_offset = 0;
  std::int64_t up_weights = 0;
  std::int64_t down_weights = 0;
  std::optional<Tensor> grad_x{};
  std::optional<Tensor> grad_router_logits{};
  std::optional<Tensor> grad_up{};
  std::optional<Tensor> grad_down{};
  std::optional<Tensor> grad_gate{};
  std::optional<Tensor> grad_up_bias{};
  std::optional<Tensor> grad_gate_bias{};
  std::optional<Tensor> grad_down_bias{};
  Scratch scratch{};
};

/// Queues out[token] = the weighted sum of its experts' results for x[token]. x and out are [tokens, hidden],
/// router_logits is [tokens, experts], up [local experts, intermediate, hidden], and down [local experts, hidden,
/// intermediate].
TILEMINT_API void moe(StreamRef stream, const Tensor& x, const Tensor& router_logits, const Tensor& up,
                      const Tensor& down, const Tensor& out, const MoeOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem moe_problem(const Tensor& x, const Tensor& router_logits, const Tensor& up, const Tensor& down,
                                 const Tensor& out, const MoeOptions& options = {});

/// Queues the gradients of moe(), from that of its result. It routes the tokens again. See docs/training.md.
TILEMINT_API void moe_backward(StreamRef stream, const Tensor& grad_out, const Tensor& x, const Tensor& router_logits,
                               const Tensor& up, const Tensor& down, const MoeBackwardOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem moe_backward_problem(const Tensor& grad_out, const Tensor& x, const Tensor& router_logits,
                                          const Tensor& up, const Tensor& down, const MoeBackwardOptions& options = {});

}  // namespace tilemint
