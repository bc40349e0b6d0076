// Under nvcc, the kernels of one source share its device variables. Here each is compiled into a module of its own,
// with a copy of them all. So a kernel runs from an earlier module that has it too, as all have the kernels that are no
// templates. Any other kernel's copies are mirrors: they are filled before each launch, and written back after it.
#pragma once

#include "runtime/loaded.hpp"

namespace tilemint::runtime {

/// Loads a kernel whose source has device variables. Its shape is left empty.
Loaded load_into_program(const std::string& name, const CompiledKernel& code, Device device);

/// A launch or a copy that may touch a program's variables. Where those have mirrors, one on another stream would lose
/// its writes, so outside captures they take turns.
class VariableAccess {
 public:
  VariableAccess(const Loaded& kernel, StreamRef stream);

  /// These queue copies.
  void fill_mirrors() const;
  void write_back_mirrors() const;
  /// Follows the last work that was queued.
  void finish();

 private:
  const Loaded& kernel_;
  StreamRef stream_;
  std::unique_lock<std::mutex> turn_;
};

}  // namespace tilemint::runtime
