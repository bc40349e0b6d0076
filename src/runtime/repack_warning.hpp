// Tells the user of a large operand that is repacked on every call, and how to lay it out instead.
#pragma once

#include <span>
#include <string>

namespace tilemint::runtime {

/// From here on, the copy takes longer than its launch.
inline constexpr std::size_t large_operand_bytes = std::size_t{4} << 20;

struct RepackedOperand {
  std::string name;
  std::size_t bytes = 0;
  bool column_major = false;  ///< As the kernel takes it.
  bool is_written = false;
};

/// Warns once for each problem, of those operands that are large enough to matter.
void warn_of_repacking(const std::string& problem, std::span<const RepackedOperand> operands);

}  // namespace tilemint::runtime
