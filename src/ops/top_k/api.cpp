// The entry points of top_k, and the checks of their arguments.
#include "ops/top_k/reference.hpp"

namespace tilemint {

void top_k(StreamRef stream, const Tensor& x, const Tensor& values, const Tensor& indices, const TopKOptions& options) {
  ops::run<ops::TopK>(stream, ops::TopKArguments{x, values, indices, options});
}

Problem top_k_problem(const Tensor& x, const Tensor& values, const Tensor& indices, const TopKOptions& options) {
  return ops::problem_of<ops::TopK>(ops::TopKArguments{x, values, indices, options});
}

namespace ops {

Problem parse_top_k(const Fields::Values& values) { return parse<TopK>(values); }

void TopKProblem::fields(Fields& line) {
  line.shown("rows", rows, 1);
  line.required("cols", cols);
  line.required("k", k);
  line.required("dtype", dtype);
  line.optional("indices", index, DType::i64);
  line.optional("largest", largest, true);
  line.optional("sorted", sorted, true);
  aligned_field(line, aligned, rows, cols, dtype);
}

void TopKProblem::check() const {
  check_number_type(name(), "x", dtype);
  check_index_type(name(), "indices", index, cols - 1);
  check_size(name(), rows, cols);
  if (k > cols) refuse("top_k: k is {}, but a row has only {} elements", k, cols);
}

TopK TopK::describe(const TopKArguments& given) {
  const auto& [x, values, indices, options] = given;
  check_has_rows("top_k", {"x", x});
  check_same_rows("top_k", {"x", x}, {"values", values});
  check_type("top_k", {"values", values}, x.dtype());
  check_extents("top_k", {"indices", indices}, {"values", values});
  MergedDims dims({&x, &values, &indices}, x.rank() - 1);
  dims.keep(1);
  const TopKProblem problem{dims.slices() == 0 ? 0 : dims.extent(1),
                            x.extent(-1),
                            values.extent(-1),
                            x.dtype(),
                            indices.dtype(),
                            options.largest,
                            options.sorted,
                            dims.has_aligned_rows(0)};
  problem.check();
  return {problem, dims};
}

}  // namespace ops
}  // namespace tilemint
