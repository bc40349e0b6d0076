// The problem line that stands for the launches of a user's kernel: see docs/cli.md.
#pragma once

#include <map>

#include "runtime/repack.hpp"

namespace tilemint::runtime {

inline constexpr std::string_view kernel_operation = "kernel";

/// Adds the kernel's line to the list that the settings name, once. Nothing is recorded of a built-in one.
void record_launch(const Kernel& kernel, Device device, const std::vector<Repack>& repacks);

struct KernelLine {
  std::string text;
  std::vector<Kernel> kernels;  ///< The user's, and then the copy kernels.
};

KernelLine read_kernel_line(const std::map<std::string, std::string, std::less<>>& fields);

/// The value of the field `link`, which the lines of built-in operations have too.
std::string link_word(const std::vector<LinkInput>& inputs);
std::vector<LinkInput> read_link_word(std::string_view word);

}  // namespace tilemint::runtime
