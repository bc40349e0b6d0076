// The launch that chooses each token's experts, for the forward and the backward pass.
#pragma once

#include "ops/moe/moe.hpp"

namespace tilemint::ops {

inline constexpr std::string_view route_header = "moe/route.cuh";

/// What routing leaves in scratch; see Choices in kernels_templates/moe/route.cuh.
struct Routed {
  std::int64_t blocks;
  Tensor choices;
  Tensor listed;
  Tensor token_of_row;

  /// 0 for the offsets of the groups that can have rows, and 1 for their experts.
  [[nodiscard]] Tensor of_groups(const MoeProblem& p, std::int64_t number) const {
    return {static_cast<const std::int32_t*>(listed.data()) + number,
            DType::i32,
            {std::min(p.local, p.most_rows()) + 1 - number},
            {2}};
  }

  /// 0 for the rows, 1 for the weights, and 2 for the experts.
  [[nodiscard]] Tensor part(const MoeProblem& p, std::int64_t number, DType dtype) const {
    return {static_cast<const std::int32_t*>(choices.data()) + number * p.tokens * p.top_k, dtype, {p.tokens, p.top_k}};
  }
};

/// With `sorts`, one block routes, and gives the choices their rows too.
Routed route(const MoeProblem& p, const Tensor& router_logits, const MoeOptions& options, bool sorts, Launches& to);

}  // namespace tilemint::ops
