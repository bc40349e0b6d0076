// Reads facts about a kernel out of its cubin and ptxas's report.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tilemint::compiler {

/// The initial value of a variable. Null if the cubin has none of that name, or is malformed.
std::optional<std::string_view> read_variable(std::string_view cubin, std::string_view name);

struct Usage {
  int registers = 0;
  int spill_bytes = 0;  ///< Stored, by each thread.
};

Usage read_usage(std::string_view log, const std::string& symbol);

}  // namespace tilemint::compiler
