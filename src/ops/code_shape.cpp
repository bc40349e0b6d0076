#include "ops/code_shape.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"

namespace tilemint::ops {
namespace {

/// What the types of a call's tensors mean for its real numbers.
class NumberTyping {
 public:
  explicit NumberTyping(DType out)
      : has_f64_(out == DType::f64), has_float_(is_float(out)), gives_integers_(outgrows_f32(out)) {}

  void add_input(DType dtype) {
    has_f64_ |= dtype == DType::f64;
    has_float_ |= is_float(dtype);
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

}  // namespace

std::string_view widened_name_of(DType dtype) {
  return is_float(dtype) && dtype != DType::f64 ? "float" : device_name_of(dtype);
}

CodeShape CodeShape::of(std::string_view call, const UserCode& code, std::span<const Argument> extras,
                        std::initializer_list<DType> inputs, DType out, bool takes_tensors) {
  CodeShape shape{&code};
  if (extras.size() != shape.count()) {
    refuse("{}: the expression has {} names ({}), but {} values were given", call, shape.count(),
           join(code.extra_names, ", "), extras.size());
  }
  NumberTyping typing(out);
  for (const DType dtype : inputs) typing.add_input(dtype);
  for (const Argument& extra : extras) {
    if (const auto* const* tensor = std::get_if<const Tensor*>(&extra.value)) typing.add_input((*tensor)->dtype());
  }
  for (std::size_t i = 0; i < extras.size(); ++i) {
    const auto& value = extras[i].value;
    const auto* const* tensor = std::get_if<const Tensor*>(&value);
    if (std::holds_alternative<Bytes>(value) || (tensor != nullptr && !takes_tensors))
      refuse("{}: {} must be a number{}", call, code.extra_names[i], takes_tensors ? " or a tensor" : "");
    if (const auto* large = std::get_if<std::uint64_t>(&value); large != nullptr && *large > INT64_MAX)
      refuse("{}: {} is {}, which does not fit i64", call, code.extra_names[i], *large);
    shape.is_tensor[i] = tensor != nullptr;
    const auto* const real = std::get_if<double>(&value);
    shape.types[i] = tensor != nullptr ? (*tensor)->dtype()
                     : real != nullptr ? typing.type_of(call, code.extra_names[i], *real)
                                       : DType::i64;
    if (shape.types[i] > DType::boolean)
      refuse("{}: {} cannot be of type {}", call, code.extra_names[i], name_of(shape.types[i]));
  }
  return shape;
}

std::vector<std::string> CodeShape::names_in(const Fields& fields) {
  std::vector<std::string> names;
  for (const std::string_view extra : fields.list("extras", ",")) names.emplace_back(extra.substr(0, extra.find(':')));
  return names;
}

CodeShape CodeShape::read(const Fields& fields, const UserCode& code, bool wide, std::optional<DType> tensor_type) {
  CodeShape shape{&code};
  std::size_t i = 0;
  for (const std::string_view extra : fields.list("extras", ",")) {
    std::vector<std::string_view> pieces = split(extra, ":");
    const bool is_scalar = pieces.size() > 1 && lower_case(pieces.back()) == "scalar";
    if (is_scalar) pieces.pop_back();
    shape.is_tensor[i] = tensor_type && !is_scalar;
    const DType type = pieces.size() > 1    ? parse_dtype(pieces[1])
                       : shape.is_tensor[i] ? *tensor_type
                       : wide               ? DType::f64
                                            : DType::f32;
    const bool is_allowed = shape.is_tensor[i] ? type <= DType::boolean : type <= DType::f32 || type == DType::i64;
    if (pieces.size() > 2 || !is_allowed)
      refuse("the extra '{}' must be name or name:type{}; a number is f32, f64 or i64", extra,
             tensor_type ? ", with :scalar after a number" : "");
    shape.types[i++] = type;
  }
  return shape;
}

std::string CodeShape::fields() const {
  std::vector<std::string> extras;
  for (std::size_t i = 0; i < count(); ++i)
    extras.push_back(fmt::format("{}:{}{}", code->extra_names[i], name_of(types[i]), is_tensor[i] ? "" : ":scalar"));
  return code_fields(extras, code->options);
}

std::string CodeShape::arguments(int rank) const {
  std::string text;
  for (std::size_t i = 0; i < count(); ++i) {
    const std::string_view type = device_name_of(types[i]);
    text += is_tensor[i] ? fmt::format(", tile::Tensor<const {}, {}>", type, rank) : fmt::format(", {}", type);
  }
  return text;
}

std::string CodeShape::rule_source(std::vector<std::string> leading, std::string_view label,
                                   std::string_view expression, std::string_view functions,
                                   std::string_view members) const {
  for (std::size_t i = 0; i < count(); ++i)
    leading.push_back(fmt::format("{} {}", widened_name_of(types[i]), code->extra_names[i]));
  return fmt::format(
      "{}{}{}#line 1 \"rule\"\nnamespace tilemint::kernels {{\nstruct UserRule {{\n"
      "TILE_INLINE static auto apply(auto... all) {{ return ::tilemint_apply(all...); }}\n{}}};\n}}\n",
      definitions_source(*code),
      function_source(fmt::format("auto tilemint_apply({})", join(leading, ", ")), label, expression), functions,
      members);
}

}  // namespace tilemint::ops
