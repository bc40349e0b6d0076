// An epilogue as fields of a problem line.
#include <algorithm>

#include "base/access.hpp"
#include "base/fail.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"
#include "ops/epilogue.hpp"

namespace tilemint::ops {
namespace {

constexpr std::array<std::string_view, 5> activation_names{"none", "relu", "gelu", "gelu_tanh", "silu"};
constexpr std::array<std::string_view, 6> spread_names{"", "scalar", "", "row", "column", "matrix"};

/// The position of a name, or the size of the list.
template <std::size_t size>
std::size_t find_name(const std::array<std::string_view, size>& names, std::string_view name) {
  return static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
}

Term usual_term(std::size_t index, DType out) {
  if (index == term::alpha || index == term::beta) return {Spread::scalar, number_for(out)};
  return {index == term::bias || index == term::gate_bias ? Spread::row : Spread::matrix, out};
}

/// Applies the ":f32" and ":column" that may follow a name.
Term refine(Term term, const std::vector<std::string_view>& pieces) {
  for (const std::string_view piece : std::span(pieces).subspan(1)) {
    const std::size_t spread = piece.empty() ? spread_names.size() : find_name(spread_names, lower_case(piece));
    if (spread < spread_names.size()) {
      term.spread = static_cast<Spread>(spread);
    } else {
      term.dtype = parse_dtype(piece);
    }
  }
  if (term.dtype > DType::boolean) refuse("an epilogue takes nothing of type {}", name_of(term.dtype));
  return term;
}

std::string refinements(Term term, Term usual) {
  return (term.dtype == usual.dtype ? "" : ":" + std::string(name_of(term.dtype))) +
         (term.spread == usual.spread ? "" : ":" + std::string(spread_names[static_cast<std::size_t>(term.spread)]));
}

void parse_step(std::string_view step, DType out, EpilogueShape& shape) {
  const std::vector<std::string_view> pieces = split(step, ":");
  const std::string_view name = pieces[0];
  for (const std::size_t index : {term::c, term::bias, term::gate_bias, term::residual}) {
    if (name != (index == term::c ? "beta" : shape.name_of(index))) continue;
    shape.terms[index] = refine(usual_term(index, out), pieces);
    if (!shape.terms[index].is_tensor() || !is_float(shape.terms[index].dtype))
      refuse("{} is a tensor of floats", name);
    if (index == term::c) shape.terms[term::beta] = usual_term(term::beta, out);
    return;
  }
  const std::size_t activation = find_name(activation_names, step == "swiglu" ? "silu" : step);
  if (activation < activation_names.size()) {
    if (shape.activation != Activation::none) refuse("the epilogue has two activations");
    shape.activation = static_cast<Activation>(activation);
  } else if (step == "alpha") {
    shape.terms[term::alpha] = usual_term(term::alpha, out);
  } else if (step != "gate") {
    refuse(
        "'{}' is not a step of an epilogue; join some of alpha, beta, bias, relu, gelu, gelu_tanh, silu, gate, "
        "gate_bias, "
        "swiglu and residual with +",
        step);
  }
  shape.gated |= step == "gate" || step == "swiglu";
}

void parse_custom(const Fields& fields, DType out, EpilogueShape& shape) {
  std::vector<std::string> names;
  for (const std::string_view extra : fields.list("extras", ",")) {
    const std::vector<std::string_view> pieces = split(extra, ":");
    names.emplace_back(pieces[0]);
    const Term usual{Spread::matrix, std::ranges::count(std::span(pieces).subspan(1), "scalar", lower_case) > 0
                                         ? number_for(out)
                                         : out};
    if (names.size() <= max_extras) shape.terms[term::first_extra + names.size() - 1] = refine(usual, pieces);
  }
  shape.custom = &state_of(Epilogue(unescape(fields.text("expression")), names, read_code_options(fields)));
}

std::string custom_fields(const EpilogueShape& shape, DType out) {
  std::vector<std::string> extras;
  for (std::size_t i = term::first_extra; i < term::count && shape.terms[i]; ++i) {
    const Term usual{Spread::matrix, shape.terms[i].is_tensor() ? out : number_for(out)};
    extras.push_back(std::string(shape.name_of(i)) + refinements(shape.terms[i], usual));
  }
  return " expression=" + escape(shape.custom->expressions[0]) + code_fields(extras, shape.custom->options);
}

}  // namespace

EpilogueShape parse_epilogue(const Fields& fields, DType out) {
  EpilogueShape shape{.number = number_for(out)};
  const std::string steps = lower_case(fields.text("epilogue", "none"));
  for (const std::string_view step : split(steps, "+,")) parse_step(step, out, shape);
  if (shape.terms[term::gate_bias] && !shape.gated) refuse("gate_bias needs a gate");
  if (fields.has_any({"expression", "extras", "definitions", "link"})) parse_custom(fields, out, shape);
  return shape;
}

std::string epilogue_fields(const EpilogueShape& shape, DType out) {
  std::vector<std::string> steps;
  const auto add = [&](std::size_t index, std::string_view name) {
    if (shape.terms[index])
      steps.push_back(std::string(name) + refinements(shape.terms[index], usual_term(index, out)));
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
  return (steps.empty() ? "" : " epilogue=" + join(steps, "+")) +
         (shape.custom == nullptr ? "" : custom_fields(shape, out));
}

}  // namespace tilemint::ops
