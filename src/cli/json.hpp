#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <nlohmann/json.hpp>

namespace tilemint::cli {

using Json = nlohmann::ordered_json;

/// On one line, unless it is indented. A path need not be UTF-8, so such bytes are replaced.
inline void print_json(const Json& value, int indent = -1) {
  fmt::print("{}\n", value.dump(indent, ' ', false, Json::error_handler_t::replace));
  std::fflush(stdout);
}

}  // namespace tilemint::cli
