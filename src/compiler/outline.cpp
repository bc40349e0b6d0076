#include "compiler/outline.hpp"

#include <algorithm>
#include <utility>

#include "base/tensor/dtype.hpp"
#include "compiler/builtin_headers.hpp"

namespace tilemint::compiler {

void Outline::add(Tokens tokens, std::set<Token>* outside_bodies) {
  NamespaceScope found = read_namespace_scope(tokens);
  variables.insert(variables.end(), found.variables.begin(), found.variables.end());
  if (outside_bodies != nullptr) {
    const Token* next = tokens.data();
    for (const Tokens body : found.bodies)
      outside_bodies->insert(std::exchange(next, body.data() + body.size()), body.data());
    outside_bodies->insert(next, tokens.data() + tokens.size());
  }
  for (Declaration& declaration : found.declarations) {
    uses_cuda_tile |= declaration.is_cuda_tile;
    declarations.push_back(std::move(declaration));
  }
  for (const Token token : tokens) {
    const bool may_be_type = token.size() > 1 && std::string_view("bdefhiu").find(token[0]) != std::string_view::npos;
    if (may_be_type && std::ranges::count(type_words, token) == 0 && find_dtype(token)) type_words.emplace_back(token);
  }
}

bool Outline::note_include(std::string_view name, const SourceFile* file, bool is_by_user) {
  const auto add_to = [&](std::vector<std::string>& names) {
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  };
  const bool is_builtin = file != nullptr && file->origin == SourceFile::Origin::builtin;
  if (is_builtin && is_by_user) add_to(builtin_headers);
  if (name == "cuda_fp16.h" || name == "cuda_bf16.h" || name == "cuda_fp8.h") add_to(type_headers);
  uses_cuda_tile |= name == "cuda_tile.h";
  uses_toolkit |= file == nullptr || file->origin == SourceFile::Origin::toolkit;
  uses_language |= is_builtin && is_of_language(name);
  return file != nullptr && may_declare_kernels(*file);
}

bool may_declare_kernels(const SourceFile& file) {
  return file.origin == SourceFile::Origin::user ||
         (file.origin == SourceFile::Origin::builtin && !is_of_language(file.name));
}

}  // namespace tilemint::compiler
