// The backward pass of a GEMM's activation and gate, as a call of its own.
#pragma once

#include "dispatch/operation.hpp"
#include "tilemint/gemm.hpp"

namespace tilemint::ops {

/// All have the same extents.
struct ActivationArguments {
  static constexpr const char* name = "activation_backward";
  static constexpr std::size_t tensor_count = 5;
  static constexpr std::size_t value_count = 1;

  Activation activation;
  const Tensor& grad_out;
  const Tensor& value;
  const std::optional<Tensor>& gate;
  const Tensor& grad_value;
  const std::optional<Tensor>& grad_gate;

  void visit(Signature& to) const {
    to.value(activation);
    to.tensor("grad_out", grad_out, Use::read);
    to.tensor("value_before", value, Use::in_place);
    to.tensor("gate_before", gate, Use::in_place);
    to.tensor("grad_value", grad_value, Use::write);
    to.tensor("grad_gate", grad_gate, Use::write);
  }
};

struct ActivationProblem {
  DType dtype{};
  DType before{};
  DType grad_out{};
  Activation activation{};
  bool gated = false;
  bool has_elements = true;
  std::array<std::uint8_t, 2> padding{};

  static std::string_view name() { return ActivationArguments::name; }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return !has_elements; }
};

/// As kernels have it.
std::string act_of(Activation activation);

struct ActivationBackward {
  ActivationProblem problem;
  MergedDims dims{};

  static ActivationBackward describe(const ActivationArguments& given);
  void enqueue(OnlyPlan plan, Launches& to) const;
};

}  // namespace tilemint::ops
