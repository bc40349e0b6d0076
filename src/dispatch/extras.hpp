// The part of a problem that holds a user's code, with the kinds of the numbers and tensors that it names.
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/user_code.hpp"

namespace tilemint::dispatch {

/// How an operand lies over the output.
enum class Spread : std::uint8_t {
  absent,
  scalar,   ///< A number.
  element,  ///< A tensor with one value for each matrix.
  row,
  column,
  matrix,
  indexed,  ///< A tensor of any shape, which the code indexes itself.
};

/// An extra, or a built-in term of an epilogue.
struct Operand {
  Spread spread = Spread::absent;
  DType dtype{};
  std::uint8_t rank = 0;  ///< Of one that is indexed.

  explicit operator bool() const { return spread != Spread::absent; }
  [[nodiscard]] bool is_tensor() const { return spread > Spread::scalar; }
  /// That of a kernel's parameter for it.
  [[nodiscard]] std::string parameter_type(int broadcast_rank) const;
};

/// Applies what follows the name in a text such as "bias:f32:column".
Operand refined(Operand operand, std::string_view text, bool takes_fp8 = false);
/// The inverse of that.
std::string refinements(Operand operand, Operand usual);

/// What an operation makes of its extras.
struct ExtraRules {
  DType real = DType::f64;
  DType integer = DType::i64;
  Spread tensors = Spread::absent;
  DType tensor_type = DType::f32;  ///< Where a line names none.
  bool is_epilogue = false;        ///< Tensors may be rows or columns too, and a line leaves out the usual types.
  bool takes_fp8 = false;          ///< Tensors may be of the 8-bit floats.
};

struct Extras {
  const UserCode* code = nullptr;
  std::array<Operand, max_extras> list{};

  /// Checks a call's extras against the names of its code, which may be null.
  static Extras of(std::string_view call, const UserCode* code, std::span<const Argument> given,
                   const ExtraRules& rules);
  /// Makes f32 of the real numbers that docs/map.md says are so. `inputs` are the types that the code sees besides.
  void narrow_reals(std::string_view call, std::span<const Argument> given, std::initializer_list<DType> inputs,
                    DType out);

  [[nodiscard]] std::size_t count() const { return code == nullptr ? 0 : code->extra_names.size(); }
  [[nodiscard]] const std::string& name(std::size_t i) const { return code->extra_names[i]; }
  [[nodiscard]] const std::string& expression(std::size_t i = 0) const { return code->expressions[i]; }

  /// The fields of the expressions, definitions and link. If any is read, make() checks them through the public class.
  using Make = std::function<const UserCode&(const UserCode&)>;
  void code_fields(Fields& fields, std::initializer_list<std::string_view> expressions, const Make& make);
  /// The field extras, after those.
  void extras_field(Fields& fields, const ExtraRules& rules);

  /// As template arguments, each with a comma before it.
  [[nodiscard]] std::string parameter_types(int broadcast_rank = 0) const;
  /// Defines `struct UserRule`, whose apply() takes the `leading` parameters and then the extras. `functions` come
  /// before it, and `members` go inside it.
  [[nodiscard]] std::string rule_source(std::vector<std::string> leading, std::string_view label,
                                        std::string_view expression, std::string_view functions = "",
                                        std::string_view members = "") const;
};

/// The type in which an expression sees an element.
std::string_view widened_name_of(DType dtype);

}  // namespace tilemint::dispatch
