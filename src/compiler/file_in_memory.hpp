#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "base/fail.hpp"

namespace tilemint::compiler {

/// Where the compiler can read these bytes, or write others, though they are on no disk.
class FileInMemory {
 public:
  explicit FileInMemory(std::string_view bytes) : number_(::memfd_create("tilemint", MFD_CLOEXEC)) {
    if (::write(number_, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size())) return;
    ::close(number_);
    fail(Status::compile_failed, "cannot make a file in memory for the compiler");
  }
  FileInMemory(const FileInMemory&) = delete;
  FileInMemory& operator=(const FileInMemory&) = delete;
  ~FileInMemory() { ::close(number_); }

  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", number_); }

 private:
  int number_;
};

}  // namespace tilemint::compiler
