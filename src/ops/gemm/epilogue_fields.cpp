// An epilogue as fields of a problem line.
#include <algorithm>

#include "base/text.hpp"
#include "ops/gemm/epilogue.hpp"

namespace tilemint::ops {
namespace {

constexpr std::array<std::string_view, 5> activation_names{"none", "relu", "gelu", "gelu_tanh", "silu"};

Operand usual_term(std::size_t index, DType out) {
  if (index == term::alpha || index == term::beta) return {Spread::scalar, number_for(out)};
  return {index == term::bias || index == term::gate_bias ? Spread::row : Spread::matrix, out};
}

void parse_step(std::string_view step, DType out, EpilogueShape& shape) {
  const std::string_view name = step.substr(0, step.find(':'));
  for (const std::size_t index : {term::c, term::bias, term::gate_bias, term::residual}) {
    if (name != (index == term::c ? "beta" : shape.name_of(index))) continue;
    shape[index] = refined(usual_term(index, out), step);
    if (!shape[index].is_tensor() || shape[index].rank > 0 || !is_float(shape[index].dtype))
      refuse("{} is a tensor of floats", name);
    if (index == term::c) shape[term::beta] = usual_term(term::beta, out);
    return;
  }
  const auto* const activation = std::ranges::find(activation_names, step == "swiglu" ? "silu" : step);
  if (activation != activation_names.end()) {
    if (shape.activation != Activation::none) refuse("the epilogue has two activations");
    shape.activation = static_cast<Activation>(activation - activation_names.begin());
  } else if (step == "alpha") {
    shape[term::alpha] = usual_term(term::alpha, out);
  } else if (step != "gate") {
    refuse(
        "'{}' is not a step of an epilogue; join some of alpha, beta, bias, relu, gelu, gelu_tanh, silu, gate, "
        "gate_bias, "
        "swiglu and residual with +",
        step);
  }
  shape.gated |= step == "gate" || step == "swiglu";
}

std::string steps_of(const EpilogueShape& shape, DType out) {
  std::vector<std::string> steps;
  const auto add = [&](std::size_t index, std::string_view name) {
    if (shape[index]) steps.push_back(std::string(name) + refinements(shape[index], usual_term(index, out)));
  };
  add(term::alpha, "alpha");
  add(term::c, "beta");
  add(term::bias, "bias");
  add(term::gate_bias, "gate_bias");
  const bool is_swiglu = shape.gated && shape.activation == Activation::silu;
  if (shape.gated) steps.emplace_back(is_swiglu ? "swiglu" : "gate");
  if (shape.activation != Activation::none && !is_swiglu)
    steps.emplace_back(activation_names.at(static_cast<std::size_t>(shape.activation)));
  add(term::residual, "residual");
  return steps.empty() ? "none" : join(steps, "+");
}

}  // namespace

void EpilogueShape::fields(Fields& line, DType out) {
  number = number_for(out);
  std::string steps = steps_of(*this, out);
  line.optional("epilogue", steps, "none");
  if (line.is_reading()) {
    steps = lower_case(steps);
    for (const std::string_view step : split(steps, "+,")) parse_step(step, out, *this);
    if (terms[term::gate_bias] && !gated) refuse("gate_bias needs a gate");
    if (gated) terms[term::scale_gate] = terms[term::scale_b];
  }
  extras.code_fields(line, {"expression"}, [](const UserCode& code) -> const UserCode& {
    return state_of(Epilogue(code.expressions[0], code.extra_names, code.options));
  });
  extras.extras_field(line, rules(out));
}

}  // namespace tilemint::ops
