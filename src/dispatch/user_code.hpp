// A user's expressions inside a built-in operation: their identity and their source.
#pragma once

#include "tilemint/code.hpp"

namespace tilemint::detail {

struct UserCode {
  std::vector<std::string> expressions;
  std::vector<std::string> extra_names;
  CodeOptions options;
};

}  // namespace tilemint::detail

namespace tilemint::dispatch {

using detail::UserCode;

/// The one lasting copy of this code, so that its address can be a key. `what` is for messages, as in "an epilogue";
/// `taken` are the names that the expressions have without any extras.
const UserCode& intern(const UserCode& code, std::string_view what, std::span<const std::string_view> taken);

/// The same for the text of an Expression.
const UserCode& intern_expression(const UserCode& code);

std::string definitions_source(const UserCode& code);
/// A function that returns the expression, whose errors are reported as those of a file called `label`.
std::string function_source(std::string_view head, std::string_view label, std::string_view expression);

struct InstanceOptions {
  std::string source{};            ///< It follows the header.
  const UserCode* code = nullptr;  ///< Its link inputs are linked in.
  bool portable = false;           ///< It takes the portable lowering on every GPU.
  std::vector<std::string> compiler_options{};
};

/// An instance of a template in that file of kernels_templates. It stays valid for good.
const Kernel& built_in_kernel(std::string_view header, const std::string& name, const InstanceOptions& given = {});

}  // namespace tilemint::dispatch
