// The kernels and the scratch that a plan needs.
#pragma once

#include "ops/gemm/plan.hpp"

namespace tilemint::ops {

/// How one input reaches the kernel.
struct Route {
  bool column_major;  ///< As the kernel reads it, before any swap.
  bool repacked;
  bool crosswise;  ///< The repacking changes its order.
};

struct Routes {
  Route a;
  Route b;
  Route gate;
};

Routes routes_of(const GemmProblem& problem);

/// An instance of a template whose last parameters are an Epilogue and its extras. `name` lacks those, and its closing
/// bracket. Like the kernels below, it stays valid for good.
const Kernel& finishing_kernel(std::string source, std::string name, const GemmProblem& problem, bool swapped,
                               int columns);

const Kernel& main_kernel(const GemmProblem& problem, const GemmPlan& plan);
const Kernel& adding_kernel(const GemmProblem& problem);
const Kernel& widening_kernel(DType dtype, int rank);

std::vector<Kernel> all_kernels(const GemmProblem& problem, const GemmPlan& plan);

std::size_t gemm_scratch_bytes(const GemmProblem& problem, const GemmPlan& plan);

}  // namespace tilemint::ops
