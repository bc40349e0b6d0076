#include "dispatch/extras.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/access.hpp"
#include "base/text.hpp"
#include "dispatch/checks.hpp"
#include "runtime/kernel_line.hpp"

namespace tilemint::dispatch {
namespace {

constexpr auto no_type = static_cast<DType>(0xFF);
constexpr std::array<std::string_view, 6> spread_names{"", "scalar", "", "row", "column", "matrix"};

/// What the types of a call's tensors mean for its real numbers.
class NumberTyping {
 public:
  explicit NumberTyping(DType out)
      : has_f64_(out == DType::f64), has_float_(is_real(out)), gives_integers_(outgrows_f32(out)) {}

  void add_input(DType dtype) {
    has_f64_ |= dtype == DType::f64;
    has_float_ |= is_real(dtype);
    takes_integers_ |= outgrows_f32(dtype);
    takes_64_bits_ |= is_integer(dtype) && size_of(dtype) == 8;
  }

  [[nodiscard]] DType type_of(std::string_view call, std::string_view name, double value) const {
    const double size = std::abs(value);
    if (!has_float_ && takes_64_bits_ && size >= 0x1p53 && size <= 0x1p64) {
      refuse("{}: {} is the float {}, but 64-bit integers of that size are rounded beside a float; pass an integer",
             call, name, value);
    }
    if (has_f64_ || (!has_float_ && (takes_integers_ || gives_integers_)) || !is_in_range(DType::f32, value))
      return DType::f64;
    // Beside floats it stays f32, unless that could change how it compares with an integer.
    const double rounded = static_cast<float>(value);
    const bool misleads = size >= 0x1p24 ? size <= 0x1p64 : rounded != value && rounded == std::trunc(rounded);
    return takes_integers_ && misleads ? DType::f64 : DType::f32;
  }

 private:
  static bool outgrows_f32(DType dtype) { return is_integer(dtype) && size_of(dtype) >= 4; }

  bool has_f64_;
  bool has_float_;
  bool gives_integers_;
  bool takes_integers_ = false;
  bool takes_64_bits_ = false;
};

Operand extra_of(std::string_view call, std::string_view name, const Argument& given, const ExtraRules& rules) {
  const auto describe = [&]<class Value>(const Value& value) -> Operand {
    if constexpr (std::is_integral_v<Value>) {
      if (rules.integer == DType::i32 ? !std::in_range<std::int32_t>(value) : !std::in_range<std::int64_t>(value))
        refuse("{}: the extra {} is {}, which does not fit {}", call, name, value, name_of(rules.integer));
      return {Spread::scalar, rules.integer};
    } else if constexpr (std::is_floating_point_v<Value>) {
      if (rules.real == DType::f32) check_f32(call, name, value);
      return {Spread::scalar, rules.real};
    } else if constexpr (std::is_same_v<Value, const Tensor*>) {
      if (rules.tensors == Spread::absent) refuse("{}: the extra {} must be a number", call, name);
      if (is_storage_only(value->dtype()) && !rules.takes_fp8)
        refuse("{}: the extra {} cannot be of type {}", call, name, name_of(value->dtype()));
      if (rules.tensors != Spread::indexed) return {rules.tensors, value->dtype()};
      if (value->rank() < 1 || value->rank() > 5)
        refuse("{}: the extra {} has {} dimensions, but may have 1 to 5", call, name, value->rank());
      return {Spread::indexed, value->dtype(), static_cast<std::uint8_t>(value->rank())};
    } else {
      refuse("{}: the extra {} must be a number{}", call, name, rules.tensors == Spread::absent ? "" : " or a tensor");
    }
  };
  return std::visit(describe, given.value);
}

Operand usual_extra(bool is_number, const ExtraRules& rules) {
  return is_number ? Operand{Spread::scalar, rules.real} : Operand{rules.tensors, rules.tensor_type};
}

Operand parse_extra(std::string_view text, const ExtraRules& rules) {
  const std::vector<std::string_view> pieces = split(text, ":");
  const bool is_number =
      rules.tensors == Spread::absent || std::ranges::count(std::span(pieces).subspan(1), "scalar", lower_case) > 0;
  const Operand extra = refined(usual_extra(is_number, rules), text, rules.takes_fp8 && !is_number);
  const bool is_right = is_number
                            ? extra.spread == Spread::scalar && extra.rank == 0 &&
                                  (rules.is_epilogue || extra.dtype == DType::f32 || extra.dtype == rules.integer ||
                                   (extra.dtype == DType::f64 && rules.integer == DType::i64))
                            : (rules.is_epilogue || extra.spread == rules.tensors) &&
                                  (extra.rank > 0) == (rules.tensors == Spread::indexed);
  if (is_right) return extra;
  refuse("the extra '{}' must be a number, name:type:scalar of {}{}", text,
         rules.integer == DType::i32 ? "f32 or i32" : "f32, f64 or i64",
         rules.tensors == Spread::absent    ? ""
         : rules.tensors == Spread::indexed ? "; or a tensor, name:type:dimensions"
                                            : "; or a tensor, name or name:type");
}

void link_field(Fields& fields, std::vector<LinkInput>& inputs) {
  std::string word = runtime::link_word(inputs);
  fields.optional("link", word, "");
  if (fields.is_reading()) inputs = runtime::read_link_word(word);
}

}  // namespace

std::string Operand::parameter_type(int broadcast_rank) const {
  if (!is_tensor()) return std::string(device_name_of(dtype));
  return fmt::format("tile::Tensor<const {}, {}>", device_name_of(dtype), rank > 0 ? int{rank} : broadcast_rank);
}

Operand refined(Operand operand, std::string_view text, bool takes_fp8) {
  const std::vector<std::string_view> pieces = split(text, ":");
  for (const std::string_view piece : std::span(pieces).subspan(1)) {
    const auto* const spread = std::ranges::find(spread_names, lower_case(piece));
    if (!piece.empty() && spread != spread_names.end()) {
      operand.spread = static_cast<Spread>(spread - spread_names.begin());
    } else if (const auto rank = parse_integer(piece)) {
      if (*rank < 1 || *rank > 5) refuse("{} has {} dimensions, but may have 1 to 5", pieces[0], *rank);
      operand.rank = static_cast<std::uint8_t>(*rank);
    } else {
      operand.dtype = parse_dtype(piece);
    }
  }
  if (is_storage_only(operand.dtype) && !takes_fp8)
    refuse("{} cannot be of type {}", pieces[0], name_of(operand.dtype));
  return operand;
}

std::string refinements(Operand operand, Operand usual) {
  std::string text = operand.dtype == usual.dtype ? "" : fmt::format(":{}", name_of(operand.dtype));
  if (operand.spread != usual.spread)
    text += fmt::format(":{}", spread_names.at(static_cast<std::size_t>(operand.spread)));
  return operand.rank > 0 ? fmt::format("{}:{}", text, operand.rank) : text;
}

std::string_view widened_name_of(DType dtype) {
  return is_real(dtype) && dtype != DType::f64 ? "float" : device_name_of(dtype);
}

Extras Extras::of(std::string_view call, const UserCode* code, std::span<const Argument> given,
                  const ExtraRules& rules) {
  Extras extras{code};
  if (given.size() != extras.count()) {
    refuse("{}: the code names {} extras{}, but {} were given", call, extras.count(),
           extras.count() == 0 ? "" : fmt::format(" ({})", join(code->extra_names, ", ")), given.size());
  }
  for (std::size_t i = 0; i < extras.count(); ++i) extras.list[i] = extra_of(call, extras.name(i), given[i], rules);
  return extras;
}

void Extras::narrow_reals(std::string_view call, std::span<const Argument> given, std::initializer_list<DType> inputs,
                          DType out) {
  NumberTyping typing(out);
  for (const DType dtype : inputs) typing.add_input(dtype);
  for (const Operand& extra : list) {
    if (extra.is_tensor()) typing.add_input(extra.dtype);
  }
  for (std::size_t i = 0; i < count(); ++i) {
    if (const auto* real = std::get_if<double>(&given[i].value)) list[i].dtype = typing.type_of(call, name(i), *real);
  }
}

void Extras::code_fields(Fields& fields, std::initializer_list<std::string_view> expressions, const Make& make) {
  UserCode text = code == nullptr ? UserCode{std::vector<std::string>(expressions.size()), {}, {}} : *code;
  for (std::size_t i = 0; i < expressions.size(); ++i) fields.code(expressions.begin()[i], text.expressions[i]);
  fields.reserve("extras");
  fields.code("definitions", text.options.definitions);
  link_field(fields, text.options.link);
  if (!fields.is_reading()) return;
  if (const std::string_view named = fields.peek("extras"); !named.empty()) {
    for (const std::string_view extra : split(named, ","))
      text.extra_names.emplace_back(extra.substr(0, extra.find(':')));
  }
  const bool is_blank = std::ranges::all_of(text.expressions, &std::string::empty) && text.extra_names.empty() &&
                        text.options.definitions.empty() && text.options.link.empty();
  code = is_blank ? nullptr : &make(text);
}

void Extras::extras_field(Fields& fields, const ExtraRules& rules) {
  std::vector<std::string> words;
  for (std::size_t i = 0; i < count() && !fields.is_reading(); ++i) {
    // Outside an epilogue the type is always printed, as it would be if it were unusual.
    const DType usual = rules.is_epilogue ? usual_extra(!list[i].is_tensor(), rules).dtype : no_type;
    words.push_back(name(i) + refinements(list[i], {rules.tensors, usual}));
  }
  std::string text = join(words, ",");
  fields.optional("extras", text, "");
  if (!fields.is_reading() || text.empty()) return;
  std::ranges::transform(split(text, ","), list.begin(), [&](std::string_view one) { return parse_extra(one, rules); });
}

std::string Extras::parameter_types(int broadcast_rank) const {
  std::string text;
  for (std::size_t i = 0; i < count(); ++i) text += ", " + list[i].parameter_type(broadcast_rank);
  return text;
}

std::string Extras::rule_source(std::vector<std::string> leading, std::string_view label, std::string_view expression,
                                std::string_view functions, std::string_view members) const {
  for (std::size_t i = 0; i < count(); ++i)
    leading.push_back(fmt::format("{} {}", widened_name_of(list[i].dtype), name(i)));
  return fmt::format(
      "{}{}{}#line 1 \"rule\"\nnamespace tilemint::kernels {{\nstruct UserRule {{\n"
      "TILE_INLINE static auto apply(auto... all) {{ return ::tilemint_apply(all...); }}\n{}}};\n}}\n",
      definitions_source(*code),
      function_source(fmt::format("auto tilemint_apply({})", join(leading, ", ")), label, expression), functions,
      members);
}

}  // namespace tilemint::dispatch
