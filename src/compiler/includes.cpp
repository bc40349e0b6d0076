#include "compiler/includes.hpp"

#include "compiler/builtin_headers.hpp"
#include "compiler/standard_headers.hpp"

namespace tilemint::compiler {

Includes::Includes(const Sources& sources, const Toolkit& toolkit, const std::vector<Lookup>& earlier)
    : tree_(sources.tree), main_(sources.main), toolkit_(toolkit) {
  for (const Lookup& lookup : earlier) find(lookup);
}

const SourceFile* Includes::file(int number) const {
  return number >= 0 && number < std::ssize(results_) ? results_[static_cast<std::size_t>(number)] : nullptr;
}

const SourceFile* Includes::resolve(const Lookup& lookup) const {
  const std::string& name = lookup.name;
  if (name == main_include) return main_.get();
  if (lookup.includer == Lookup::from_builtin) return find_builtin(name);
  if (const SourceFile* const includer = file(lookup.includer); includer != nullptr) {
    SourceTree* const tree = includer->origin == SourceFile::Origin::user ? tree_.get() : toolkit_.headers.get();
    if (const SourceFile* const beside = tree == nullptr ? nullptr : tree->find(includer, name)) return beside;
  }
  if (const SourceFile* const own = tree_->find(nullptr, name)) return own;
  if (const SourceFile* const builtin = find_builtin(name)) return builtin;
  if (const SourceFile* const standard = find_standard(name, toolkit_.has_libcudacxx)) return standard;
  return toolkit_.headers ? toolkit_.headers->find(nullptr, name) : nullptr;
}

std::optional<int> Includes::find(const Lookup& lookup) {
  auto known = known_.find(lookup);
  if (known == known_.end()) {
    known = known_.emplace(lookup, resolve(lookup)).first;
    numbers_.emplace(known->second, static_cast<int>(lookups_.size()));
    lookups_.push_back(lookup);
    results_.push_back(known->second);
  }
  return known->second == nullptr ? std::nullopt : std::optional(numbers_.at(known->second));
}

std::vector<const SourceFile*> Includes::files() const {
  std::vector<const SourceFile*> files;
  for (int i = 0; i < std::ssize(results_); ++i) {
    if (file(i) != nullptr && numbers_.at(file(i)) == i) files.push_back(file(i));
  }
  return files;
}

std::set<std::string_view> Includes::macros() const {
  std::vector<Directive> directives;
  for (const SourceFile* one : files()) {
    if (one->origin == SourceFile::Origin::user) tokenize(one->text, &directives);
  }
  std::set<std::string_view> names;
  for (const Directive& directive : directives) {
    if (directive.name == "define") names.insert(leading_identifier(directive.rest));
  }
  return names;
}

Digest Includes::digest(SourceFile::Origin origin) const {
  // Files are counted within their origin, so that a machine without the toolkit gets the same for the other two.
  std::map<const SourceFile*, std::size_t> ordinals;
  std::string text;
  for (std::size_t i = 0; i < lookups_.size(); ++i) {
    const SourceFile* const found = results_[i];
    if (found == nullptr || found->origin != origin) continue;
    const auto includer = ordinals.find(file(lookups_[i].includer));
    text += includer != ordinals.end() ? std::to_string(includer->second) : "-";
    text.append(" ").append(std::to_string(ordinals.emplace(found, ordinals.size()).first->second));
    text.append(" ")
        .append(lookups_[i].name)
        .append("\n")
        .append(found->digest.bytes.begin(), found->digest.bytes.end());
  }
  return Digest::of(text);
}

}  // namespace tilemint::compiler
