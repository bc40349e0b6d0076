// NVRTC has no callback for includes, and reports neither the files that it read nor those that it missed. So its calls
// of fopen and stat are redirected.
#pragma once

#include <exception>
#include <map>

#include "compiler/request.hpp"

namespace tilemint::compiler {

/// While one lives, the files that NVRTC reads on this thread come from the request, or else from `read`, which is
/// asked once for each path.
class FileHooks {
 public:
  FileHooks(const CompileRequest& request, const ReadFile& read);
  FileHooks(const FileHooks&) = delete;
  FileHooks& operator=(const FileHooks&) = delete;
  ~FileHooks();

  /// `inside` is any address in the library. The host program's own use of it stays as it was.
  static void cover(const void* inside);

  /// What `read` has thrown, which could not pass through NVRTC.
  void rethrow() const;

  /// Null if there is no such file.
  std::string* find(const char* path) noexcept;
  [[nodiscard]] bool has_served(const char* path) const;

 private:
  const ReadFile& read_;
  std::map<std::string, std::optional<std::string>, std::less<>> files_;
  std::exception_ptr failure_;
};

}  // namespace tilemint::compiler
