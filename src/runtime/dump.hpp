#pragma once

#include "cache/entry.hpp"
#include "compiler/nvrtc.hpp"

namespace tilemint::runtime {

/// Writes the files of one compile to the dump folder, if one is set. A failure is a warning.
class Dump {
 public:
  /// Writes the source.
  Dump(const compiler::Job& job, const cache::Key& key);

  void write(std::string_view extension, std::string_view bytes) const;

 private:
  fs::path stem_;
};

}  // namespace tilemint::runtime
