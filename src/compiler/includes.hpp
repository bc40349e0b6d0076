// Answers the includes of one compile, and logs every lookup, as ccache's direct mode does. A cache entry keeps that
// log. Repeating its lookups gives the key that a compile would give now, without the compiler.
#pragma once

#include <set>

#include "compiler/sources.hpp"
#include "compiler/toolkit.hpp"

namespace tilemint::compiler {

/// The name by which generated code includes the user's source.
inline constexpr std::string_view main_include = "tilemint_source";

/// One #include or __has_include. It names no folder, so it means the same in a project that was moved.
struct Lookup {
  static constexpr int angled = -1;        ///< The includer's folder is not searched.
  static constexpr int from_builtin = -2;  ///< Ours include only ours.

  int includer = angled;  ///< Or the number of the first lookup that found the including file.
  std::string name;

  auto operator<=>(const Lookup&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm on <=>
  static auto fields(auto& l) { return std::tie(l.includer, l.name); }
};

class Includes {
 public:
  /// With an earlier log, it repeats those lookups.
  Includes(const Sources& sources, const Toolkit& toolkit, const std::vector<Lookup>& earlier = {});

  /// The number of the first lookup that found this file. Null if there is no such file.
  std::optional<int> find(const Lookup& lookup);

  [[nodiscard]] const std::vector<Lookup>& lookups() const { return lookups_; }
  /// What the lookup of that number found. Null for a miss.
  [[nodiscard]] const SourceFile* file(int number) const;
  /// Each that was found, once.
  [[nodiscard]] std::vector<const SourceFile*> files() const;
  /// The names that the user's files among them have in a #define, whatever #if surrounds it.
  [[nodiscard]] std::set<std::string_view> macros() const;
  [[nodiscard]] const Toolkit& toolkit() const { return toolkit_; }

  /// Of all the lookups that found a file of this origin. A file that appears, changes or goes away changes one of the
  /// three digests.
  [[nodiscard]] Digest digest(SourceFile::Origin origin) const;

 private:
  [[nodiscard]] const SourceFile* resolve(const Lookup& lookup) const;

  std::shared_ptr<SourceTree> tree_;
  std::shared_ptr<const SourceFile> main_;
  const Toolkit& toolkit_;
  std::vector<Lookup> lookups_;
  std::vector<const SourceFile*> results_;
  std::map<Lookup, const SourceFile*> known_;
  std::map<const SourceFile*, int> numbers_;
};

}  // namespace tilemint::compiler
