// Runs a program of someone else's to its end.
#pragma once

#include <vector>

#include "base/os/filesystem.hpp"
#include "base/os/spawn.hpp"

namespace tilemint {

/// A private temporary folder, which is removed with all that it holds. Failures are std::system_error.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

struct ToolResult {
  std::string messages;  ///< The start of its output and errors.
  std::string fault;     ///< Such as "exited with 3". Empty if it succeeded, or the host program has collected it.
};

/// There is no shell. The tool works in `temporary_folder`, keeps its own files there, and gets no other variable than
/// LD_LIBRARY_PATH. An interrupt kills its own group. Throws std::system_error if it cannot start.
ToolResult run_tool(const fs::path& program, std::vector<std::string> arguments, const fs::path& temporary_folder,
                    Spawn::Group group);

}  // namespace tilemint
