#include "helper/watchdog.hpp"

#include <unistd.h>

#include <csignal>
#include <fstream>

#include "base/os/interrupt.hpp"
#include "base/text.hpp"

namespace tilemint::helper {
namespace {

/// RLIMIT_AS would count what is only reserved, and show as any kind of crash. A control group needs privileges.
std::uint64_t resident_bytes(const fs::path& process) {
  std::uint64_t size = 0;
  std::uint64_t pages = 0;
  std::ifstream(process / "statm") >> size >> pages;
  return pages * static_cast<std::uint64_t>(::getpagesize());
}

std::uint64_t resident_bytes_of_group() {
  std::uint64_t bytes = 0;
  for (const fs::path& process : list_folder("/proc")) {
    const auto pid = parse_integer(process.filename().native());
    if (pid && ::getpgid(static_cast<pid_t>(*pid)) == ::getpid()) bytes += resident_bytes(process);
  }
  return bytes;
}

}  // namespace

void Watchdog::begin(const compiler::Request& request, compiler::MemoryLimit limit) {
  const std::lock_guard lock(mutex_);
  const auto* const tool = std::get_if<compiler::ToolRequest>(&request);
  temporary_folder_ = tool == nullptr ? fs::path() : tool->temporary_folder;
  limit_ = std::move(limit);
}

void Watchdog::finish() {
  const std::lock_guard lock(mutex_);
  limit_.reset();
}

void Watchdog::watch() {
  // A child that the host program has forked keeps the channel open.
  while (!channel_.wait_for_hang_up(poll_interval) && ::getppid() == host_) {
    const std::lock_guard lock(mutex_);
    if (!limit_ ||
        (temporary_folder_.empty() ? resident_bytes("/proc/self") : resident_bytes_of_group()) <= limit_->bytes)
      continue;
    (void)channel_.send(compiler::to_message(Error(Status::compile_failed, limit_->message)));
    ::kill(-::getpid(), SIGKILL);
  }
  end_process();
}

void Watchdog::end_process() {
  const std::lock_guard lock(mutex_);
  // The host program cannot remove the folder any more. Until it is gone, the program in it may add files.
  std::error_code error;
  for (int attempt = 0; attempt < 10 && fs::exists(temporary_folder_, error); ++attempt)
    fs::remove_all(temporary_folder_, error);
  ::kill(-::getpid(), SIGKILL);
  ::_exit(0);
}

}  // namespace tilemint::helper
