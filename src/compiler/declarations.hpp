// Finds the kernels in source code, with the names and defaults of their template parameters, which C++ itself has no
// way to ask for.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "compiler/tokens.hpp"

namespace tilemint::compiler {

struct TemplateParameter {
  enum class Kind { type, value, verbatim };  ///< Packs and templates cannot be given a name, so they go in verbatim.

  Kind kind = Kind::value;
  std::string name;
  std::string type;           ///< Of a value.
  std::string default_value;  ///< The default, if any.
  bool is_pack = false;

  static auto fields(auto& p) { return std::tie(p.kind, p.name, p.type, p.default_value, p.is_pack); }
};

struct Declaration {
  std::string scope;  ///< Such as "outer::inner", or empty.
  std::string name;
  bool is_function = false;
  bool is_template = false;
  bool looks_like_kernel = false;  ///< A __global__ function, or a struct with run().
  bool is_cuda_tile = false;       ///< A __tile_global__ function, which looks like a kernel too.
  std::vector<TemplateParameter> parameters;

  [[nodiscard]] std::string full_name() const { return scope.empty() ? name : scope + "::" + name; }

  static auto fields(auto& d) {
    return std::tie(d.scope, d.name, d.is_function, d.is_template, d.looks_like_kernel, d.is_cuda_tile, d.parameters);
  }
};

struct NamespaceScope {
  std::vector<Declaration> declarations;  ///< Of structs, aliases and functions.
  std::vector<Token> variables;           ///< The names of device variables that are not const, among others.
  std::vector<Tokens> bodies;             ///< All that is in braces, but for namespaces and linkage blocks.
};

/// Of source as it is written, or as it leaves the preprocessor.
NamespaceScope read_namespace_scope(Tokens tokens);

}  // namespace tilemint::compiler
