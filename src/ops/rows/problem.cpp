#include "ops/rows/problem.hpp"

#include "base/access.hpp"
#include "base/tensor/dtype.hpp"
#include "ops/checks.hpp"
#include "ops/planned_problem.hpp"
#include "ops/rows/op.hpp"

namespace tilemint::ops {

std::string_view call_of(RowKind kind) {
  return kind == RowKind::softmax ? "softmax" : kind == RowKind::rms_norm ? "rms_norm" : "layer_norm";
}

void check_row_problem(const RowProblem& p) {
  for (const auto& [name, dtype] : {std::pair("x", p.dtype), std::pair("out", p.out), std::pair("weight", p.weight)}) {
    if (!is_float(dtype))
      refuse("{}: {} is {}, but must be bf16, f16, f32 or f64", call_of(p.kind), name, name_of(dtype));
  }
  check_size(call_of(p.kind), p.rows, p.cols);
}

std::string line_of(const RowProblem& p) {
  return fmt::format("{} rows={} cols={} dtype={}{}{}{}{}", call_of(p.kind), p.rows, p.cols, name_of(p.dtype),
                     type_field("out", p.out, p.dtype), type_field("weight", p.weight, p.dtype),
                     p.adds ? " residual=1" : "", p.aligned == p.has_whole_vectors() ? "" : " unaligned=1");
}

Problem parse_rows(RowKind kind, const Fields& fields) {
  if (kind == RowKind::softmax) fields.allow({"rows", "cols", "dtype", "out", "unaligned"});
  if (kind == RowKind::rms_norm) fields.allow({"rows", "cols", "dtype", "out", "unaligned", "weight", "residual"});
  if (kind == RowKind::layer_norm) fields.allow({"rows", "cols", "dtype", "out", "unaligned", "weight"});
  const DType dtype = parse_dtype(fields.text("dtype"));
  RowProblem p{fields.count("rows", 1),      fields.count("cols"),   kind, dtype, fields.type("out", dtype),
               fields.type("weight", dtype), fields.flag("residual")};
  check_row_problem(p);
  p.aligned = p.has_whole_vectors() && !fields.flag("unaligned");
  return from_state<Problem>(std::make_shared<const PlannedProblem<RowOp>>(p));
}

}  // namespace tilemint::ops
