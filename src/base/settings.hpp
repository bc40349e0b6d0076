#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "tilemint/log.hpp"

namespace tilemint {

struct Settings {
  std::filesystem::path cache_dir;  ///< Empty for memory only.
  std::filesystem::path dump_dir;   ///< Empty for none.
  std::vector<std::filesystem::path> toolkit;
  bool toolkit_only = false;
  bool portable = false;
  bool debug = false;
  LogLevel log = LogLevel::warn;
};

/// The settings in force. The result never changes or goes away, and has a new address after any change, so that the
/// address can key a memo. Takes no lock. Throws while a variable has a bad value.
const Settings& settings();

}  // namespace tilemint
