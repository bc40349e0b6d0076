// What the library reads in a cubin, and in ptxas's report.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace tilemint::compiler {

/// The initial value of a variable. Null if the cubin has none of that name, or is malformed.
std::optional<std::string_view> read_variable(std::string_view cubin, std::string_view name);

/// A __device__, __constant__ or __managed__ variable.
struct CubinVariable {
  std::string name;  ///< As in the source, with its namespaces.
  std::string symbol;
  std::size_t bytes = 0;
  bool is_constant = false;      ///< In the constant bank, so no kernel writes it.
  bool is_used = true;           ///< By the kernel that the cubin was compiled for.
  bool holds_addresses = false;  ///< Of functions or variables, from its initialiser.

  static auto fields(auto& v) {
    return std::tie(v.name, v.symbol, v.bytes, v.is_constant, v.is_used, v.holds_addresses);
  }
};

std::vector<CubinVariable> variables_in(std::string_view cubin);

struct ResourceUsage {
  int registers = 0;
  int spill_bytes = 0;  ///< Stored, by each thread.
};

ResourceUsage read_usage(std::string_view log, const std::string& symbol);
/// For a cubin that comes without a report. The kernel's whole stack frame counts as spilled. Null if it is not there.
std::optional<ResourceUsage> usage_in_cubin(std::string_view cubin, std::string_view symbol);

}  // namespace tilemint::compiler
