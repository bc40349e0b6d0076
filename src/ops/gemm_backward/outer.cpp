#include "ops/gemm_backward/outer.hpp"

#include "ops/gemm_backward/arguments.hpp"
#include "runtime/lowering.hpp"
#include "runtime/repack.hpp"

namespace tilemint::ops {

Problem parse_grouped_outer(const Fields::Values& values) { return parse<GroupedOuter>(values); }

void OuterProblem::fields(Fields& line) {
  line.required("dtype", dtype);
  line.optional("out", out, dtype);
  line.optional("offsets", offsets, DType::i32);
  bool unaligned = !aligned;
  line.optional("unaligned", unaligned, false);
  aligned = !unaligned;
}

void OuterProblem::check() const {
  if (!is_float(dtype) || !is_float(out) || (dtype == DType::f64) != (out == DType::f64))
    refuse("the gradient of a product of {} cannot be {}", name_of(dtype), name_of(out));
  check_index_type(name(), "offsets", offsets, 0);
}

bool is_aligned_outer(const Tensor& out) {
  return runtime::is_aligned_operand(out, runtime::leans_column_major(out), true);
}

GroupedOuter GroupedOuter::describe(const OuterArguments& given) {
  const OuterProblem p{given.a.dtype(), given.out.dtype(), given.offsets.dtype(), is_aligned_outer(given.out),
                       given.out.size() > 0};
  p.check();
  return {p, &given};
}

void GroupedOuter::enqueue(OnlyPlan /*plan*/, Launches& to) const {
  const OuterProblem& p = problem;
  const auto size = static_cast<int>(size_of(p.dtype));
  const int m = size == 8 ? 64 : 128;
  const int n = size == 2 && runtime::uses_wgmma(to.target()) ? 256 : m;
  const KernelRef kernel = to.kernel([&] {
    return built_in_kernel(
        "gemm/grouped_outer.cuh",
        fmt::format("grouped_outer<{}, {}, {}, {}, {}, {}, {}>", device_name_of(p.dtype), device_name_of(p.out),
                    device_name_of(p.offsets), m, n, size == 2 ? 64 : 16, p.aligned),
        {.portable = size > 2});
  });
  if (given == nullptr || given->out.size() == 0) return;
  // A column-major output is the row-major one of the swapped operands.
  const bool swaps = runtime::leans_column_major(given->out);
  const Tensor out = swaps ? given->out.transposed() : given->out;
  to.launch(
      kernel, Tiles{out.extent(0) * ceil_div(out.extent(1), m) * ceil_div(out.extent(2), n)},
      {(swaps ? given->b : given->a).transposed(), swaps ? given->a : given->b, out, given->offsets, given->alpha});
}

}  // namespace tilemint::ops
