#include "base/os/subprocess.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/fail.hpp"
#include "base/os/interrupt.hpp"

namespace tilemint {

TemporaryFolder::TemporaryFolder() {
  std::string name = fs::absolute(fs::temp_directory_path()) / "tilemint-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) fail_on("create", name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

ToolResult run_tool(const fs::path& program, std::vector<std::string> arguments, const fs::path& temporary_folder,
                    Spawn::Group group) {
  // A file, unlike a pipe, neither fills up nor stays open in a process that the host program forks meanwhile.
  const fs::path messages = temporary_folder / "messages";
  Spawn spawn;
  spawn.enter(temporary_folder);
  spawn.open(STDIN_FILENO, "/dev/null", O_RDONLY);
  spawn.open(STDOUT_FILENO, messages.c_str(), O_WRONLY | O_CREAT | O_TRUNC);
  spawn.duplicate(STDOUT_FILENO, STDERR_FILENO);

  const char* const libraries = std::getenv("LD_LIBRARY_PATH");
  std::string temporary = "TMPDIR=" + temporary_folder.string();
  std::string search = "LD_LIBRARY_PATH=" + std::string(libraries == nullptr ? "" : libraries);
  const std::array<char*, 3> environment{temporary.data(), libraries == nullptr ? nullptr : search.data(), nullptr};

  const pid_t pid = spawn.start(program, std::move(arguments), environment.data(), group);
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    if (is_interrupted()) ::kill(-pid, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  check_interrupt();
  ToolResult result;
  if (WIFSIGNALED(status)) result.fault = fmt::format("was ended by signal {}", WTERMSIG(status));
  if (WIFEXITED(status) && WEXITSTATUS(status) != 0) result.fault = fmt::format("exited with {}", WEXITSTATUS(status));
  result.messages = read_file(messages, 0, std::size_t{1} << 20);
  return result;
}

}  // namespace tilemint
