#include "base/os/child.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "base/os/file_handle.hpp"
#include "base/os/spawn.hpp"

namespace tilemint {

Child::Child(const fs::path& program, std::vector<std::string> arguments) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_on("start", program);
  const Channel our_end(ends[0]);
  const Channel its_end(ends[1]);
  // A host program that has closed its standard streams may still print to their numbers.
  const int socket = ::fcntl(ends[0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (socket < 0) fail_on("start", program);
  channel_.emplace(socket);

  Spawn spawn;
  spawn.duplicate(ends[1], STDIN_FILENO);
  for (const int output : {STDOUT_FILENO, STDERR_FILENO}) spawn.open(output, "/dev/null", O_WRONLY);
  pid_ = spawn.start(program, std::move(arguments), environ, Spawn::Group::own);
}

void Child::kill() const {
  channel_->hang_up();
  // Once the host program has collected the child, or has ignored its end, the number may be another process's.
  siginfo_t info{};
  if (pid_ != 0 && ::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0) ::kill(-pid_, SIGKILL);
}

int Child::finish() {
  if (pid_ == 0) return 0;
  kill();
  int status = 0;
  for (const pid_t pid = std::exchange(pid_, 0); ::waitpid(pid, &status, 0) < 0 && errno == EINTR;) {
  }
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

}  // namespace tilemint
