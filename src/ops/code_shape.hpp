// The part of a Problem that holds a user's code, with the types of the numbers and tensors that it names.
#pragma once

#include "ops/user_code.hpp"

namespace tilemint::ops {

struct CodeShape {
  const UserCode* code = nullptr;
  std::array<DType, max_extras> types{};
  std::array<bool, max_extras> is_tensor{};

  /// A number is i64, f32 or f64, by docs/map.md. `inputs` are the types that the code sees beside its extras.
  static CodeShape of(std::string_view call, const UserCode& code, std::span<const Argument> extras,
                      std::initializer_list<DType> inputs, DType out, bool takes_tensors = false);
  /// The names in the field extras.
  static std::vector<std::string> names_in(const Fields& fields);
  /// A number that names no type is f32, or f64 if `wide`. With a `tensor_type`, an extra is a tensor of that type
  /// unless it says otherwise.
  static CodeShape read(const Fields& fields, const UserCode& code, bool wide, std::optional<DType> tensor_type = {});

  [[nodiscard]] std::size_t count() const { return code->extra_names.size(); }
  /// The fields extras, definitions and link, each with a space before it.
  [[nodiscard]] std::string fields() const;
  /// The types as template arguments, each with a comma before it. Tensors have that rank.
  [[nodiscard]] std::string arguments(int rank = 0) const;

  /// Defines `struct UserRule`, whose apply() takes the `leading` parameters and then the extras. `functions` come
  /// before it, and `members` go inside it.
  [[nodiscard]] std::string rule_source(std::vector<std::string> leading, std::string_view label,
                                        std::string_view expression, std::string_view functions = "",
                                        std::string_view members = "") const;
};

/// The type in which an expression sees an element.
std::string_view widened_name_of(DType dtype);

}  // namespace tilemint::ops
