#include "compiler/builtin_headers.hpp"

#include <algorithm>

#include "base/immortal.hpp"
#include "compiler/embedded.hpp"

namespace tilemint::compiler {
namespace {

/// A header is hashed once in a process, and not at all unless a kernel reaches it.
class EmbeddedIndex {
 public:
  EmbeddedIndex() {
    for (const EmbeddedFile& file : embedded_files()) slots_[file.name].text = file.text;
  }

  const SourceFile* find(std::string_view name) {
    const auto found = slots_.find(name);
    if (found == slots_.end()) return nullptr;
    Slot& slot = found->second;
    std::call_once(slot.is_made, [&] {
      const auto origin = name.starts_with("std/") ? SourceFile::Origin::toolkit : SourceFile::Origin::builtin;
      slot.file = {origin, std::string(name), slot.text, Digest::of(slot.text)};
    });
    return &slot.file;
  }

 private:
  struct Slot {
    std::string_view text;
    std::once_flag is_made;
    SourceFile file;
  };

  std::map<std::string_view, Slot> slots_;
};

}  // namespace

const SourceFile* find_embedded(std::string_view name) { return immortal<EmbeddedIndex>().find(name); }

const SourceFile* find_builtin(std::string_view name) {
  return name.starts_with("std/") ? nullptr : find_embedded(name);
}

Digest builtin_digest(const std::vector<std::string_view>& names) {
  Hasher hasher;
  for (const std::string_view name : names) {
    const SourceFile* const file = find_embedded(name);
    hasher.add(name).add(file == nullptr ? Digest{} : file->digest);
  }
  return hasher.digest();
}

Digest embedded_digest() {
  std::vector<std::string_view> names;
  for (const EmbeddedFile& file : embedded_files()) names.push_back(file.name);
  return builtin_digest(names);
}

}  // namespace tilemint::compiler
