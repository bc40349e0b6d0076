// The RMSNorm of a product's rows: within its kernel, or by one that goes before it.
#include <cmath>

#include "ops/gemm/gemm.hpp"
#include "ops/rows/rows.hpp"

namespace tilemint::ops {

void Gemm::read_norm() {
  const std::optional<Tensor>& weight = options_->norm_weight;
  if (!weight && options_->norm_zero_centered) wrong("norm_zero_centered is for a norm, but there is no norm_weight");
  if (!weight && options_->norm_eps != GemmOptions{}.norm_eps)
    wrong("norm_eps is for a norm, but there is no norm_weight; for a norm without one, give ones");
  if (!weight) return;
  if (weight->rank() != 1 || weight->extent(0) != problem.k) {
    wrong("norm_weight's shape is {}, but it must be a vector, with an element for each of the {} columns of a",
          weight->shape_text(), problem.k);
  }
  const double eps = options_->norm_eps;
  if (!(eps >= 0) || std::isinf(eps)) wrong("norm_eps is {}, but must be finite and at least 0", eps);
  if (problem.dtype != DType::f64) check_f32(problem.name(), "norm_eps", eps);
  problem.norm = options_->norm_zero_centered ? Norm::zero_centered : Norm::plain;
  problem.norm_dtype = weight->dtype();
  problem.norm_aligned = is_aligned(weight->data(), 16) && weight->stride(0) == 1;
}

void Gemm::add_norm(ArgumentList& arguments) const {
  arguments.add(options_->norm_weight ? unsqueezed(*options_->norm_weight, 0) : absent(2));
  arguments.add(Argument(options_->norm_eps));
}

Tensor Gemm::normalized(const Tensor& a, Launches& to) const {
  const GemmProblem& p = problem;
  if (p.k == 0) return a;
  const Tensor out = to.packed_like(a, false);
  const auto distinct = [&](Tensor tensor) {
    for (int d = 0; d < a.rank() - 2; ++d) tensor = a.stride(d) == 0 ? tensor.slice(d, 0, 1) : tensor;
    return tensor;
  };
  const Tensor from = distinct(a);
  const Tensor into = distinct(out);

  // The kernel must follow from the product's problem alone, and if that is batch-invariant, not from its rows.
  RowProblem rows{p.batch_invariant ? 1024 : p.a_batch * p.m, p.k, RowKind::rms_norm, p.dtype, p.dtype, p.norm_dtype};
  rows.zero_centered = p.norm == Norm::zero_centered;
  rows.aligned = rows.has_whole_vectors() && p.a.aligned && !p.a.column_major && p.norm_aligned;
  Rows norm = to.is_dry()
                  ? Rows(rows)
                  : Rows(RowKind::rms_norm,
                         {.x = &from, .out = &into, .weight = &*options_->norm_weight, .eps = options_->norm_eps});
  norm.problem = rows;
  norm.enqueue(default_plan<Rows>(rows, to.target()), to);
  return out;
}

}  // namespace tilemint::ops
