#include "ops/attention/scoring.hpp"

#include <utility>

#include "base/access.hpp"
#include "base/fail.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"
#include "ops/checks.hpp"

namespace tilemint {

Scoring::Scoring(std::string_view score, std::string_view mask, const std::vector<std::string>& extra_names,
                 const CodeOptions& options) {
  if (trim(score).empty() && trim(mask).empty()) refuse("a Scoring's score and mask are both empty");
  constexpr std::array<std::string_view, 7> taken{"score", "batch",        "head",      "query",
                                                  "key",   "query_length", "key_length"};
  const auto unless_blank = [](std::string_view code) { return std::string(trim(code).empty() ? "" : code); };
  state_ = &ops::intern({{unless_blank(score), unless_blank(mask)}, extra_names, options}, "a Scoring", taken);
}

namespace ops {
namespace {

using Extra = ScoringShape::Extra;

Extra tensor_extra(std::string_view name, DType dtype, std::int64_t rank) {
  if (dtype > DType::boolean) refuse("attention: the extra {} cannot be of type {}", name, name_of(dtype));
  if (rank < 1 || rank > 5) refuse("attention: the extra {} has {} dimensions, but may have 1 to 5", name, rank);
  return {dtype, static_cast<std::uint8_t>(rank)};
}

Extra extra_of(std::string_view name, const Argument& argument) {
  const auto describe = [&]<class Value>(const Value& value) -> Extra {
    if constexpr (std::is_same_v<Value, const Tensor*>) {
      return tensor_extra(name, value->dtype(), value->rank());
    } else if constexpr (std::is_integral_v<Value>) {
      if (!std::in_range<std::int32_t>(value))
        refuse("attention: the extra {} is {}, which does not fit i32", name, value);
      return {DType::i32};
    } else if constexpr (std::is_floating_point_v<Value>) {
      check_f32("attention", name, value);
      return {DType::f32};
    } else {
      refuse("attention: the extra {} must be a number or a tensor", name);
    }
  };
  return std::visit(describe, argument.value);
}

Extra parse_extra(std::string_view text) {
  std::vector<std::string_view> pieces = split(text, ":");
  const bool is_scalar = pieces.size() > 1 && lower_case(pieces.back()) == "scalar";
  if (is_scalar) pieces.pop_back();
  const DType dtype = pieces.size() > 1 ? parse_dtype(pieces[1]) : DType::f32;
  const auto rank = pieces.size() == 3 && !is_scalar ? parse_integer(pieces[2]) : std::nullopt;
  if (rank) return tensor_extra(pieces[0], dtype, *rank);
  if (!is_scalar || pieces.size() > 2 || (dtype != DType::f32 && dtype != DType::i32)) {
    refuse("the extra '{}' is neither a number, name:f32:scalar or name:i32:scalar, nor a tensor, name:type:dimensions",
           text);
  }
  return {dtype};
}

}  // namespace

ScoringShape scoring_shape(const UserCode* code, std::span<const Argument> extras) {
  ScoringShape shape{code};
  if (extras.size() != shape.extra_count())
    refuse("attention: the Scoring names {} extras, but {} were given", shape.extra_count(), extras.size());
  for (std::size_t i = 0; i < shape.extra_count(); ++i) shape.extras[i] = extra_of(code->extra_names[i], extras[i]);
  return shape;
}

ScoringShape parse_scoring(const Fields& fields) {
  ScoringShape shape;
  if (!fields.has_any({"score", "mask", "extras", "definitions", "link"})) return shape;
  const std::vector<std::string_view> extras = fields.list("extras", ",");
  std::vector<std::string> names;
  names.reserve(extras.size());
  for (const std::string_view extra : extras) names.emplace_back(extra.substr(0, extra.find(':')));
  shape.code = &state_of(
      Scoring(unescape(fields.text("score", "")), unescape(fields.text("mask", "")), names, read_code_options(fields)));
  for (std::size_t i = 0; i < extras.size(); ++i) shape.extras[i] = parse_extra(extras[i]);
  return shape;
}

std::string scoring_fields(const ScoringShape& shape) {
  if (shape.code == nullptr) return "";
  std::vector<std::string> extras;
  for (std::size_t i = 0; i < shape.extra_count(); ++i) {
    const auto [dtype, rank] = shape.extras[i];
    extras.push_back(fmt::format("{}:{}", shape.code->extra_names[i], name_of(dtype)));
    extras.back() += rank > 0 ? fmt::format(":{}", rank) : ":scalar";
  }
  const std::string& score = shape.code->expressions[0];
  const std::string& mask = shape.code->expressions[1];
  return (score.empty() ? "" : " score=" + escape(score)) + (mask.empty() ? "" : " mask=" + escape(mask)) +
         code_fields(extras, shape.code->options);
}

std::string rule_source(const ScoringShape& shape) {
  if (shape.code == nullptr) return "";
  std::string parameters = "(float score, int batch, int head, int query, int key, int query_length, int key_length";
  for (std::size_t i = 0; i < shape.extra_count(); ++i) {
    const auto [dtype, rank] = shape.extras[i];
    const std::string type(device_name_of(dtype));
    parameters +=
        fmt::format(", {} {}", rank == 0 ? type : fmt::format("tilemint::kernels::Lookup<{}, {}>", type, rank),
                    shape.code->extra_names[i]);
  }
  const std::string& score = shape.code->expressions[0];
  const std::string& mask = shape.code->expressions[1];
  return definitions_source(*shape.code) +
         function_source("float tilemint_score" + parameters + ")", "score", score.empty() ? "score" : score) +
         function_source("bool tilemint_mask" + parameters + ")", "mask", mask.empty() ? "true" : mask) +
         "#line 1 \"scoring\"\nnamespace tilemint::kernels {\nstruct UserRule {\n"
         "TILE_INLINE static float score(auto... all) { return ::tilemint_score(all...); }\n"
         "TILE_INLINE static bool mask(auto... all) { return ::tilemint_mask(all...); }\n};\n}\n";
}

std::string rule_arguments(const ScoringShape& shape) {
  std::string arguments = shape.code == nullptr ? "" : ", tilemint::kernels::UserRule";
  for (const auto [dtype, rank] : std::span(shape.extras).first(shape.extra_count())) {
    const std::string_view type = device_name_of(dtype);
    arguments += rank == 0 ? fmt::format(", {}", type) : fmt::format(", tile::Tensor<const {}, {}>", type, rank);
  }
  return arguments;
}

}  // namespace ops
}  // namespace tilemint
