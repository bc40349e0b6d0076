// Writes the source file that turns one choice of template arguments into a __global__ function and its description.
#pragma once

#include <optional>

#include "compiler/outline.hpp"
#include "tile/core/description.cuh"
#include "tilemint/template.hpp"

namespace tilemint::compiler {

/// The variable that describes the kernel in every cubin.
inline constexpr std::string_view description_symbol = "tilemint_description";

/// A kernel as the user asks for it.
struct KernelName {
  /// Splits "name<1, b=2>", and puts its arguments before the others. Those without a name get an empty one.
  KernelName(std::string_view text, std::vector<TemplateArgument> others);

  [[nodiscard]] std::string unqualified() const;
  /// For messages, where the declaration is not known.
  [[nodiscard]] std::string text() const;
  /// The same for all the ways to give the same arguments, and for few others.
  [[nodiscard]] std::string fingerprint() const;

  std::string name;
  std::vector<TemplateArgument> arguments;
};

struct Instance {
  std::string shown_name;
  std::string prelude;  ///< See Job.
  std::string text;
  std::string symbol;     ///< A tile kernel's. For a plain kernel, the expression whose symbol the compiler must give.
  bool is_plain = false;  ///< A function: plain CUDA, or CUDA Tile.
  bool is_cuda_tile = false;
  bool uses_cuda_tile = false;         ///< Its source has such code, which only that toolchain can parse.
  std::vector<std::string> options{};  ///< For the compiler.
};

/// `source` is the name of the outline's source, for messages.
Instance instantiate(const Outline& outline, const KernelName& kernel, std::string_view source);

/// The built-in headers that a source includes, for a Job's prelude.
std::string prelude_for(const Outline& outline);

/// From the cubin of an instance. Null if it has none.
std::optional<tile::abi::Description> read_description(const Instance& instance, std::string_view cubin);

}  // namespace tilemint::compiler
