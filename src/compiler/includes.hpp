// Finds the #include directives of a text, and the built-in headers that they reach.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/hash.hpp"
#include "compiler/embedded.hpp"

namespace tilemint::compiler {

/// Stands for a name that only the preprocessor can tell, as in `#include MACRO`. It reaches every built-in header.
inline constexpr std::string_view any_header = "*";

struct Include {
  std::string_view name;  ///< A part of the text that was searched, or any_header.
  bool quoted = false;
};

/// Whatever #if surrounds them.
std::vector<Include> includes_of(std::string_view text);

/// Null if no built-in header has this name.
const EmbeddedFile* find_embedded(std::string_view name);

/// Some built-in headers, and all those that they include, directly or not. The compiler is given no others, so an
/// include that is overlooked here is a compile error, and never a stale hit in the cache.
class BuiltinHeaders {
 public:
  /// Ignores a name that is neither a built-in header's nor any_header.
  void add(std::string_view name);
  void add(const BuiltinHeaders& other) { roots_.insert(other.roots_.begin(), other.roots_.end()); }
  void add_includes_of(std::string_view text);

  /// The names that were added.
  [[nodiscard]] const std::set<std::string_view>& roots() const { return roots_; }
  [[nodiscard]] std::vector<const EmbeddedFile*> files() const;
  /// Of the names and texts of files().
  [[nodiscard]] Digest digest() const;

 private:
  std::set<std::string_view> roots_;
};

/// Of the language and all the built-in templates.
Digest embedded_digest();

}  // namespace tilemint::compiler
