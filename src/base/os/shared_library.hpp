#pragma once

#include <filesystem>
#include <string>

#include "tilemint/error.hpp"

namespace tilemint {

/// A library opened with dlopen. It is never closed: NVIDIA's libraries leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// This and `require` fail with `status`.
  SharedLibrary(const std::filesystem::path& name, Status status);

  template <class Function>
  void require(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(find(symbol, true));
  }

  /// Returns null if the library has no such symbol.
  template <class Function>
  void look_up(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(find(symbol, false));
  }

  [[nodiscard]] std::filesystem::path path() const;

 private:
  [[nodiscard]] void* find(const char* symbol, bool is_required) const;

  void* handle_;
  Status status_;
};

/// The folder that holds libtilemint.so.
std::filesystem::path library_folder();

}  // namespace tilemint
