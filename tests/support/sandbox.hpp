// Keeps a test's files, settings and log messages to itself.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/subprocess.hpp"
#include "tilemint/log.hpp"

namespace test {

/// A new folder, which is removed with all that it holds.
class Folder : public tilemint::TemporaryFolder {
 public:
  /// Makes any missing folders too.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;
  /// At any depth.
  [[nodiscard]] std::vector<std::filesystem::path> files() const;
};

/// Sets one of the library's settings until it leaves scope.
class Setting {
 public:
  Setting(std::string name, std::string_view value);
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting();

 private:
  std::string name_;
};

/// Collects the library's messages from a level up.
class Log {
 public:
  explicit Log(std::string_view level = "warn");
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log();

  [[nodiscard]] const std::vector<std::string>& messages() const { return messages_; }
  /// How many of them hold this text.
  [[nodiscard]] int count(std::string_view text) const;

 private:
  Setting level_;
  std::vector<std::string> messages_;
};

/// Gives this process an empty cache of its own, and clears the variables that would change what is compiled.
void isolate_process();

}  // namespace test
