#include "ops/gemm/epilogue.hpp"
#include "base/text.hpp"

#include <algorithm>

namespace tilemint {

Epilogue::Epilogue(std::string_view expression, const std::vector<std::string>& extra_names,
                   const CodeOptions& options) {
  if (trim(expression).empty()) refuse("an epilogue's expression is empty");
  constexpr std::array<std::string_view, 5> taken{"value", "gate", "batch", "row", "col"};
  state_ = &dispatch::intern({{std::string(expression)}, extra_names, options}, "an epilogue", taken);
}

namespace ops {
namespace {

constexpr std::array<std::string_view, term::first_extra> term_names{
    "alpha", "beta", "c", "bias", "gate_bias", "residual", "scale_a", "scale_b", "scale_gate"};

std::string_view spread_in_kernel(Spread spread, bool swapped) {
  if (spread == Spread::scalar || spread == Spread::matrix) return spread == Spread::scalar ? "scalar" : "matrix";
  if (spread == Spread::element) return "element";
  return (spread == Spread::row) != swapped ? "row" : "column";
}

/// Whether an expression gets the other half of a gated product. An extra may have taken its name.
bool sees_up(const EpilogueShape& shape) {
  const UserCode* const code = shape.extras.code;
  return shape.gated && code != nullptr && std::ranges::count(code->extra_names, "up") == 0;
}

std::string built_in_steps(const EpilogueShape& shape) {
  constexpr std::array<std::string_view, 5> activations{"", "relu", "gelu", "gelu_tanh", "silu"};
  const std::string_view activation = activations.at(static_cast<std::size_t>(shape.activation));
  std::string steps;
  const auto scale = [&](std::string_view accumulator, std::size_t right) {
    if (!shape[term::scale_a] && !shape[right]) return;
    steps += fmt::format("{0} = scaled({0}, {1} * {2});\n", accumulator, shape[term::scale_a] ? "term_6" : "1",
                         shape[right] ? fmt::format("term_{}", right) : "1");
  };
  scale("value", term::scale_b);
  scale("gate", term::scale_gate);
  if (shape[term::alpha]) steps += "value = scaled(value, term_0); gate = scaled(gate, term_0);\n";
  if (shape[term::c]) steps += "value = ::fma(term_1, static_cast<Number>(term_2), value);\n";
  if (shape[term::bias]) steps += "value += term_3;\n";
  if (shape[term::gate_bias]) steps += "gate += term_4;\n";
  if (shape.gated) {
    steps += fmt::format("{}value = scaled(value, {}(gate));\n", sees_up(shape) ? "const Number up = value;\n" : "",
                         activation);
  } else if (shape.activation != Activation::none) {
    steps += fmt::format("value = {}(value);\n", activation);
  }
  if (shape[term::residual]) steps += "value += term_5;\n";
  return steps;
}

std::string epilogue_source(const EpilogueShape& shape, bool swapped, int columns_at_once) {
  std::string spreads;
  std::string parameters;
  const std::string number(device_name_of(shape.number));
  std::string own_parameters = number + " value, tile::Index batch, tile::Index row, tile::Index col";
  std::string own_arguments = "value, batch, row, col";
  if (shape.gated) own_parameters += ", " + number + " gate";
  if (shape.gated) own_arguments += ", gate";
  if (sees_up(shape)) own_parameters += ", " + number + " up";
  if (sees_up(shape)) own_arguments += ", up";
  for (std::size_t i = 0; i < term::count; ++i) {
    const Operand& term = shape[i];
    if (!term) continue;
    const std::string_view type = widened_name_of(term.dtype);
    spreads += fmt::format("Spread::{}, ", spread_in_kernel(term.spread, swapped));
    parameters += fmt::format(", {} term_{}", type, i);
    if (i < term::first_extra) continue;
    own_parameters += fmt::format(", {} {}", type, shape.name_of(i));
    own_arguments += fmt::format(", term_{}", i);
  }

  std::string source;
  if (shape.extras.code != nullptr) {
    source = definitions_source(*shape.extras.code) +
             function_source(number + " tilemint_expression(" + own_parameters + ")", "expression",
                             shape.extras.code->expressions[0]);
  }
  return source +
         fmt::format(
             "#line 1 \"epilogue\"\nnamespace tilemint::kernels {{\nstruct Epilogue {{\nusing Number = {};\n"
             "static constexpr bool swapped = {};\nstatic constexpr int columns_at_once = {};\n"
             "static constexpr Spread spreads[] = {{{}Spread::scalar}};\n"
             "TILE_INLINE static Number apply(Number value, Number gate, Index batch, Index row, Index col{}) {{\n"
             "{}return {};\n}}\n}};\n}}\n",
             number, swapped, columns_at_once, spreads, parameters, built_in_steps(shape),
             shape.extras.code == nullptr ? "value" : fmt::format("::tilemint_expression({})", own_arguments));
}

}  // namespace

bool EpilogueShape::is_plain() const {
  return extras.code == nullptr && !gated && activation == Activation::none && count(Spread::absent) == term::count;
}

std::string_view EpilogueShape::name_of(std::size_t index) const {
  return index < term::first_extra ? term_names[index] : extras.name(index - term::first_extra);
}

int EpilogueShape::count(Spread spread) const {
  return static_cast<int>(std::ranges::count(terms, spread, &Operand::spread) +
                          std::ranges::count(extras.list, spread, &Operand::spread));
}

const Kernel& EpilogueShape::kernel(Instance instance) const {
  if (is_plain()) return built_in_kernel(instance.header, instance.name + ">", {.portable = instance.portable});
  instance.name += ", tilemint::kernels::Epilogue";
  for (const Operand& term : terms) {
    if (term) instance.name += ", " + term.parameter_type(instance.rank);
  }
  return built_in_kernel(
      instance.header, instance.name + extras.parameter_types(instance.rank) + ">",
      {epilogue_source(*this, instance.swapped, instance.columns_at_once), extras.code, instance.portable});
}

}  // namespace ops
}  // namespace tilemint
