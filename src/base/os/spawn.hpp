#pragma once

#include <spawn.h>

#include <filesystem>
#include <string>
#include <vector>

namespace tilemint {

/// Starts a program that has none of this one's files but its standard streams. The signals that ask a job to end are
/// blocked in it: whether a compile goes on is for the host program to decide, which gets them too.
class Spawn {
 public:
  enum class Group { own, shared };

  Spawn() { ::posix_spawn_file_actions_init(&files_); }
  Spawn(const Spawn&) = delete;
  Spawn& operator=(const Spawn&) = delete;
  ~Spawn() { ::posix_spawn_file_actions_destroy(&files_); }

  // These are done in the new process, in order.
  void open(int number, const char* path, int flags) {
    ::posix_spawn_file_actions_addopen(&files_, number, path, flags, 0600);
  }
  void duplicate(int from, int to) { ::posix_spawn_file_actions_adddup2(&files_, from, to); }
  void enter(const std::filesystem::path& folder) { ::posix_spawn_file_actions_addchdir_np(&files_, folder.c_str()); }

  /// Throws std::system_error if it cannot.
  pid_t start(const std::filesystem::path& program, std::vector<std::string> arguments, char* const* environment,
              Group group);

 private:
  posix_spawn_file_actions_t files_{};
};

}  // namespace tilemint
