// From a template argument as the user gives it to C++.
#pragma once

#include <set>

#include "compiler/instance.hpp"

namespace tilemint::compiler {

/// The template arguments of one instance. Each is defined under its parameter's name, so that a later parameter's
/// default can use it.
struct BoundArguments {
  BoundArguments(const Outline& outline, const Declaration& declaration, const std::vector<TemplateArgument>& given);

  std::string scope;                ///< The namespace of the definitions.
  std::vector<std::string> passed;  ///< To the template.
  std::vector<std::string> shown;   ///< As "name=value".
  std::set<std::string> before;     ///< Lines that must come before the source,
  std::set<std::string> after;      ///< and after it.
  std::string definitions;
  /// Of the arguments whose text has a parameter's name, which must not mean that parameter. Their namespace is the
  /// scope's name and "_given".
  std::string outer_definitions;
  bool needs_narrow_floats = false;  ///< Our own.
};

}  // namespace tilemint::compiler
