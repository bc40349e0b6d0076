#include "base/os/spawn.hpp"

#include <unistd.h>

#include <csignal>

#include "base/os/file_handle.hpp"

namespace tilemint {

pid_t Spawn::start(const fs::path& program, std::vector<std::string> arguments, char* const* environment, Group group) {
  std::string name = program.string();
  std::vector<char*> words{name.data()};
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) ::sigaddset(&signals, number);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGCHLD);  // where it is ignored, a program cannot learn how its own children ended
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (group == Group::own ? POSIX_SPAWN_SETPGROUP : 0));
  ::posix_spawn_file_actions_addclosefrom_np(&files_, STDERR_FILENO + 1);
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, name.c_str(), &files_, &attributes, words.data(), environment);
  ::posix_spawnattr_destroy(&attributes);
  errno = error;
  if (error != 0) fail_on("start", program);
  return pid;
}

}  // namespace tilemint
