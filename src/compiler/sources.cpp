#include "compiler/sources.hpp"

#include <algorithm>
#include <optional>

#include "base/fail.hpp"
#include "base/tensor/dtype.hpp"
#include "compiler/builtin_headers.hpp"

namespace tilemint::compiler {

class Sources::ReadAhead {
 public:
  explicit ReadAhead(Sources& sources) : sources_(sources) {}

  void read_all() {
    read(*sources_.main);
    for (const std::string_view macro : macros_)
      sources_.is_literal_ &= sources_.is_harmless(leading_identifier(macro), macro);
    if (fault_ && sources_.is_literal_) throw Error(*fault_);  // otherwise the compiler may never ask for that file
    sources_.digest = hasher_.digest();
  }

 private:
  void read(const SourceFile& file) {
    if (!sources_.read_ahead.insert(&file).second) return;
    hasher_.add(file.digest);
    const bool is_users = file.origin == SourceFile::Origin::user;
    std::vector<Directive> directives;
    const std::vector<Token> tokens = tokenize(file.text, &directives);
    for (const Directive& directive : directives) {
      if (directive.name == "include") {
        if (include(file, directive.rest) && is_users) check_between_declarations(tokens, directive.name.data());
      } else if (is_users && directive.name == "define") {
        macros_.push_back(directive.rest);
        sources_.outline.is_portable |= leading_identifier(directive.rest) == "TILE_PORTABLE";
      } else if (is_users && directive.name != "pragma" && directive.name != "line" && directive.name != "undef") {
        sources_.is_literal_ = false;
      }
    }
    if (is_users) check_between_declarations(tokens, file.text.data() + file.text.size());
    sources_.outline.add(tokens, is_users ? &sources_.outside_bodies_ : nullptr);
  }

  /// Files are read one by one, so none may begin or end within a namespace or a declaration.
  void check_between_declarations(Tokens tokens, const char* position) {
    if (!sources_.is_literal_) return;
    const auto is_before = [&](Token token) { return token.data() < position; };
    const Tokens before(tokens.begin(), std::ranges::partition_point(tokens, is_before));
    sources_.is_literal_ = before.empty() || ((before.back() == ";" || before.back() == "}") &&
                                              std::ranges::count(before, "{") == std::ranges::count(before, "}"));
  }

  /// Returns whether it may declare kernels.
  bool include(const SourceFile& includer, std::string_view operand) {
    const bool is_quoted = operand.starts_with('"');
    const std::size_t end = is_quoted || operand.starts_with('<') ? operand.find(is_quoted ? '"' : '>', 1) : 0;
    if (end == 0 || end == std::string_view::npos) {
      sources_.is_literal_ = false;
      sources_.outline.uses_toolkit = true;
      return false;
    }
    const std::string name(operand.substr(1, end - 1));
    const SourceFile* file = nullptr;
    try {
      if (includer.origin == SourceFile::Origin::user && is_quoted) file = sources_.tree->find(&includer, name);
      if (includer.origin == SourceFile::Origin::user && file == nullptr) file = sources_.tree->find(nullptr, name);
    } catch (const Error& error) {
      if (!fault_) fault_ = error;
      return false;
    }
    if (file == nullptr) file = find_builtin(name);
    if (!sources_.outline.note_include(name, file, includer.origin == SourceFile::Origin::user)) return false;
    read(*file);
    return true;
  }

  Sources& sources_;
  std::vector<std::string_view> macros_;
  std::optional<Error> fault_;
  Hasher hasher_;
};

bool Sources::is_harmless(std::string_view macro, std::string_view definition) const {
  return !outside_bodies_.contains(macro) && macro != "TILE_PORTABLE" && !find_dtype(macro) &&
         definition.find_first_of("{}") == std::string_view::npos;
}

bool Sources::is_literal(const std::map<std::string, std::string>& macros) const {
  return is_literal_ &&
         std::ranges::all_of(macros, [&](const auto& one) { return is_harmless(one.first, one.second); });
}

Sources::Sources(std::shared_ptr<SourceTree> tree, const SourceFile& main)
    : tree(std::move(tree)), main(this->tree, &main) {
  ReadAhead(*this).read_all();
}

Sources::Sources(std::shared_ptr<SourceTree> tree, std::string text, std::string name) : tree(std::move(tree)) {
  check_source_size(text.size(), 1, name);
  const auto owner = std::make_shared<std::pair<std::string, SourceFile>>(std::move(text), SourceFile{});
  owner->second = {SourceFile::Origin::user, std::move(name), owner->first, Digest::of(owner->first)};
  main = {owner, &owner->second};
  ReadAhead(*this).read_all();
}

}  // namespace tilemint::compiler
