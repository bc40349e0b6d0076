#pragma once

#include <sys/types.h>

#include <filesystem>

#include "base/os/channel.hpp"

namespace tilemint {

/// A program of ours, whose standard input is a Channel. It must end when that hangs up.
class Child {
 public:
  /// Throws std::system_error if it cannot be started. It has no output, and a process group of its own.
  Child(const std::filesystem::path& program, std::vector<std::string> arguments);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { finish(); }

  [[nodiscard]] const Channel& channel() const { return *channel_; }

  /// Kills it and whatever it has started, without waiting.
  void kill() const;
  /// Kills it and waits. Returns the signal that ended it, or 0.
  int finish();

 private:
  std::optional<Channel> channel_;
  pid_t pid_ = 0;
};

}  // namespace tilemint
