#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tilemint/export.h"

namespace tilemint {

/// Sets "cache_dir" as TILEMINT_CACHE_DIR would, and so on for each variable. This wins over the environment.
TILEMINT_API void set_setting(std::string_view name, std::string_view value);

/// Goes back to the variable, as it is now, or else to the default.
TILEMINT_API void reset_setting(std::string_view name);

struct Setting {
  std::string name;
  std::string variable;
  std::string value;
  std::string origin;   ///< "default", "environment" or "api".
  std::string problem;  ///< Empty unless the variable has a bad value.
};

TILEMINT_API std::vector<Setting> list_settings();

}  // namespace tilemint
