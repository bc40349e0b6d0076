#include "ops/gemm_backward/views.hpp"

#include "ops/gemm_backward/sums.hpp"
#include "tilemint/map.hpp"

namespace tilemint::ops {

std::optional<Tensor> flattened(const Tensor& tensor, int kept) {
  Extents extents{1};
  Extents strides{0};
  for (int d = tensor.rank() - kept; d-- > 0;) {
    if (extents[0] == 1) strides[0] = tensor.stride(d);
    if (tensor.extent(d) > 1 && tensor.size() > 0 && tensor.stride(d) != extents[0] * strides[0]) return std::nullopt;
    extents[0] *= tensor.extent(d);
  }
  std::ranges::copy(tensor.extents().last(kept), std::back_inserter(extents));
  std::ranges::copy(tensor.strides().last(kept), std::back_inserter(strides));
  return Tensor(tensor.data(), tensor.dtype(), extents, strides);
}

void copy_into(Composite& to, const Tensor& x, const Tensor& out) {
  static const auto& same = *new Expression("x", {"x"});
  to.call(map, map_problem, same, std::array<Argument, 1>{x}, out, {});
}

Tensor flat_input(Composite& to, const Tensor& tensor, int kept) {
  if (const auto flat = flattened(tensor, kept)) return *flat;
  const Tensor copy = to.scratch(tensor.dtype(), tensor.extents(), kept == 0);
  copy_into(to, tensor, copy);
  return flattened(copy, kept).value_or(copy);
}

void sum_into(Composite& to, const Tensor& x, const Tensor& out, double factor) {
  const auto is_summed = [&](const Tensor& of, int d) {
    return extent_from_end(out, x.rank() - d) == 1 && of.extent(d) != 1;
  };
  Tensor sums = x;
  for (int first = 0; first < x.rank(); ++first) {
    if (!is_summed(sums, first)) continue;
    // A run of dimensions at a time, as the middle one of three.
    Extents extents = extents_of(sums);
    std::array<std::int64_t, 3> sizes{1, 1, 1};
    int end = first;
    while (end < x.rank() && extent_from_end(out, x.rank() - end) == 1) ++end;
    for (int d = 0; d < x.rank(); ++d) sizes.at(d < first ? 0 : d < end ? 1 : 2) *= extents[d];
    std::fill(extents.begin() + first, extents.begin() + end, 1);
    const bool is_of_rows = sizes[0] == 1 && end == x.rank() - 1;
    const Tensor flat = flat_input(to, sums, is_of_rows ? 1 : 0);
    const std::int64_t step = flat.stride(0);
    const Tensor three = is_of_rows ? unsqueezed(flat, 0)
                         : sizes[2] == 1
                             ? Tensor(flat.data(), flat.dtype(), {1, sizes[1], sizes[0]}, {0, step, sizes[1] * step})
                             : Tensor(flat.data(), flat.dtype(), {sizes[0], sizes[1], sizes[2]},
                                      {sizes[1] * sizes[2] * step, sizes[2] * step, step});
    const std::optional<Tensor> whole =
        three.extent(0) == 1 && three.extent(2) == out.size() ? flattened(out, 0) : std::nullopt;
    if (whole && out.size() > 0)
      return to.call<SumRows>(SumArguments{three, unsqueezed(*whole, 0), factor, {}, {}, to.spare()});
    sums = to.scratch(x.dtype() == DType::f64 ? DType::f64 : DType::f32, extents, true);
    to.call<SumRows>(SumArguments{
        three, Tensor(sums.data(), sums.dtype(), {three.extent(0), three.extent(2)}), 1, {}, {}, to.spare()});
  }
  static const auto& scaled = *new Expression("x * factor", {"x", "factor"});
  to.call(map, map_problem, scaled, std::array<Argument, 2>{sums, factor}, broadcast_to(out, sums.extents()), {});
}

}  // namespace tilemint::ops
