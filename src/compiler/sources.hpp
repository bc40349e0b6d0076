// One source text with its include folders, and what can be told about it without the compiler.
#pragma once

#include <memory>
#include <set>

#include "compiler/outline.hpp"
#include "compiler/source_tree.hpp"

namespace tilemint::compiler {

/// The compiler decides which files are included. But those that are named outright are read ahead, so that they are as
/// they were when the Template was made.
class Sources {
 public:
  /// `main` is a file of the tree.
  Sources(std::shared_ptr<SourceTree> tree, const SourceFile& main);
  /// Another text with the same include folders, which the tree does not keep.
  Sources(std::shared_ptr<SourceTree> tree, std::string text, std::string name);

  /// Whether the preprocessor cannot change the outline, with these options' macros too: the user's files have no
  /// conditional, no include that is computed or within braces, and use macros only within bodies, which those cannot
  /// end.
  [[nodiscard]] bool is_literal(const std::map<std::string, std::string>& macros) const;

  std::shared_ptr<SourceTree> tree;
  std::shared_ptr<const SourceFile> main;
  Outline outline;  ///< Of the files that were read ahead, as they are written.
  std::set<const SourceFile*> read_ahead;
  Digest digest;  ///< Of the files that were read ahead, for tuning records.

 private:
  class ReadAhead;

  [[nodiscard]] bool is_harmless(std::string_view macro, std::string_view definition) const;

  bool is_literal_ = true;
  std::set<Token> outside_bodies_;
};

}  // namespace tilemint::compiler
