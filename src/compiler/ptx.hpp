#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace tilemint::compiler {

/// What one kernel of a PTX module can reach, through calls and through the initial values of variables.
class PtxReach {
 public:
  /// The text must outlive it.
  PtxReach(std::string_view ptx, std::string_view kernel);

  [[nodiscard]] bool uses(std::string_view symbol) const { return words_.contains(symbol); }
  /// Whether the initialiser of this variable names a symbol.
  [[nodiscard]] bool starts_with_addresses(std::string_view variable) const;
  /// Whether it may call grid_group::sync(), which traps unless the launch is cooperative.
  [[nodiscard]] bool synchronizes_grid() const;

 private:
  std::map<std::string_view, std::vector<std::string_view>> definitions_;
  std::set<std::string_view> words_;
};

/// NVRTC makes a variable in device memory of each constexpr member that a kernel's templates have, some hundreds in
/// all, and the driver holds up every launch while it sets them up. This leaves out those of the library's own
/// namespaces that nothing uses.
std::string without_unused_constants(std::string_view ptx);

/// From sm_90 on, ptxas fuses two integer maxima or minima into one instruction, and loses the negation of an operand:
/// max(max(a, -b), c) gives max(a, b, c). If the PTX has such a pair, this gives it with those negations spelled in a
/// way that ptxas keeps.
std::optional<std::string> with_safe_negations(std::string_view ptx);

}  // namespace tilemint::compiler
