// The entry points of the sorts, and the checks of their arguments.
#include "ops/sort/reference.hpp"

namespace tilemint {

void sort(StreamRef stream, const Tensor& x, const Tensor& values, const Tensor& indices, const SortOptions& options) {
  ops::run<ops::Sort>(stream, ops::SortArguments{x, values, indices, options});
}

Problem sort_problem(const Tensor& x, const Tensor& values, const Tensor& indices, const SortOptions& options) {
  return ops::problem_of<ops::Sort>(ops::SortArguments{x, values, indices, options});
}

void sort_keys(StreamRef stream, const Tensor& x, const Tensor& out, const SortOptions& options) {
  ops::run<ops::Sort>(stream, ops::SortKeysArguments{x, out, options});
}

Problem sort_keys_problem(const Tensor& x, const Tensor& out, const SortOptions& options) {
  return ops::problem_of<ops::Sort>(ops::SortKeysArguments{x, out, options});
}

void sort_pairs(StreamRef stream, const Tensor& keys, const Tensor& values, const Tensor& sorted_keys,
                const Tensor& sorted_values, const SortOptions& options) {
  ops::run<ops::Sort>(stream, ops::SortPairsArguments{keys, values, sorted_keys, sorted_values, options});
}

Problem sort_pairs_problem(const Tensor& keys, const Tensor& values, const Tensor& sorted_keys,
                           const Tensor& sorted_values, const SortOptions& options) {
  return ops::problem_of<ops::Sort>(ops::SortPairsArguments{keys, values, sorted_keys, sorted_values, options});
}

namespace ops {
namespace {

Sort described(Carry carry, const Named& keys, const Named& keys_out, const Tensor* values, const Named& values_out,
               const SortOptions& options) {
  const Tensor& x = *keys.tensor;
  SortProblem p{.dtype = x.dtype(), .carry = carry, .descending = options.descending};
  check_has_rows(p.name(), keys);
  check_extents(p.name(), keys_out, keys);
  check_type(p.name(), keys_out, x.dtype());
  if (values_out.tensor != nullptr) {
    check_extents(p.name(), values_out, keys);
    p.payload = values_out.tensor->dtype();
  }
  if (options.offsets) {
    p.segments = count_segments(p.name(), keys, *options.offsets);
    p.offsets = options.offsets->dtype();
  }
  MergedDims dims({&x, keys_out.tensor, values, values_out.tensor}, x.rank() - 1);
  dims.keep(1);
  p.rows = dims.slices() == 0 ? 0 : dims.extent(1);
  p.cols = x.extent(-1);
  p.check();
  return {p, or_absent(options.offsets, 1), dims};
}

}  // namespace

Problem parse_sort(const Fields::Values& values) { return parse<Sort>(values); }
Problem parse_sort_keys(const Fields::Values& values) { return parse<Sort>(values, {.carry = Carry::nothing}); }
Problem parse_sort_pairs(const Fields::Values& values) { return parse<Sort>(values, {.carry = Carry::values}); }

void SortProblem::fields(Fields& line) {
  segment_fields(line, rows, cols, segments, offsets);
  line.required("dtype", dtype);
  if (carry == Carry::positions) line.optional("indices", payload, DType::i64);
  if (carry == Carry::values) line.required("values", payload);
  line.optional("descending", descending, false);
}

void SortProblem::check() const {
  check_number_type(name(), carry == Carry::values ? "keys" : "x", dtype);
  if (carry == Carry::positions) check_index_type(name(), "indices", payload, cols - 1);
  check_index_type(name(), "offsets", offsets, 0);
  check_size(name(), rows, cols);
  check_size(name(), 1, segments);
}

Sort Sort::describe(const SortArguments& given) {
  return described(Carry::positions, {"x", given.x}, {"values", given.values}, nullptr, {"indices", given.indices},
                   given.options);
}

Sort Sort::describe(const SortKeysArguments& given) {
  return described(Carry::nothing, {"x", given.x}, {"out", given.out}, nullptr, {"", nullptr}, given.options);
}

Sort Sort::describe(const SortPairsArguments& given) {
  const auto& [keys, values, sorted_keys, sorted_values, options] = given;
  check_extents("sort_pairs", {"values", values}, {"keys", keys});
  check_type("sort_pairs", {"sorted_values", sorted_values}, values.dtype());
  return described(Carry::values, {"keys", keys}, {"sorted_keys", sorted_keys}, &values,
                   {"sorted_values", sorted_values}, options);
}

}  // namespace ops
}  // namespace tilemint
