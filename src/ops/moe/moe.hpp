// A call of moe; see dispatch/operation.hpp. Its two products are grouped GEMMs.
#pragma once

#include "ops/gemm/gemm.hpp"
#include "ops/moe/arguments.hpp"

namespace tilemint::ops {

enum class Gating : std::uint8_t { separate, interleaved, none };

/// The weights of one of the two products.
struct ExpertWeights {
  Packing packing{};
  bool along_k = true;  ///< They are contiguous in the features that they read, as checkpoints have them.
  bool aligned = true;
  bool has_bias = false;
  std::uint8_t padding = 0;
};

struct MoeProblem {
  std::int64_t tokens = 0;
  std::int64_t hidden = 0;
  std::int64_t intermediate = 0;
  std::int64_t experts = 0;
  std::int64_t local = 0;
  std::int64_t top_k = 0;
  std::int64_t groups = 1;
  std::int64_t top_groups = 1;
  ExpertWeights up{};
  ExpertWeights down{};
  DType dtype = DType::bf16;
  DType out = DType::bf16;
  DType logits = DType::bf16;
  DType router_bias = DType::f32;
  DType biases = DType::bf16;
  DType ids = DType::i32;
  bool has_router_bias = false;
  bool has_ids = false;
  bool has_gate_bias = false;
  bool is_fp8 = false;
  bool is_clamped = false;  ///< The gate has a limit, an alpha or an offset.
  bool x_aligned = true;
  Gating gating{};
  RouterScoring scoring{};
  ExpertActivation activation{};
  std::uint8_t padding = 0;

  static std::string_view name() { return "moe"; }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] double tolerance() const { return is_fp8 ? 0x1p-4 : 8 * rounding_of(dtype); }
  [[nodiscard]] bool is_empty() const { return tokens == 0; }

  /// The rows of the products: at most, and if the tokens choose by chance.
  [[nodiscard]] std::int64_t most_rows() const { return tokens * (has_ids ? top_k : std::min(top_k, local)); }
  [[nodiscard]] std::int64_t expected_rows() const {
    return std::max<std::int64_t>(tokens * top_k * local / experts, 1);
  }
  /// Of the weights of the first product, for each expert.
  [[nodiscard]] std::int64_t up_rows() const { return gating == Gating::interleaved ? 2 * intermediate : intermediate; }
  [[nodiscard]] GemmProblem up_problem(std::int64_t rows) const;
  [[nodiscard]] GemmProblem down_problem(std::int64_t rows) const;
};

struct MoePlan {
  GemmPlan up;
  GemmPlan down;

  [[nodiscard]] std::string name() const { return fmt::format("up: {} down: {}", up.name(), down.name()); }
};

inline Activation activation_of(ExpertActivation own) {
  return std::array{Activation::silu, Activation::gelu, Activation::gelu_tanh, Activation::relu}.at(
      static_cast<std::size_t>(own));
}

/// gpt-oss's gate. Its extras are the limit, the alpha and the offset.
const Epilogue& clamped_gate();

struct Moe {
  class Reference;

  MoeProblem problem;
  const MoeArguments* given = nullptr;

  static Moe describe(const MoeArguments& given);
  static Plans<MoePlan> plans(const MoeProblem& problem, const Target& target, Search search);
  void enqueue(const MoePlan& plan, Launches& to) const;
};

}  // namespace tilemint::ops
