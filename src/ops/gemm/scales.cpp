// Tells the format of a call's scales from their extents.
#include <algorithm>

#include "ops/gemm/gemm.hpp"

namespace tilemint::ops {

void Gemm::read_scales() {
  const auto& [a, b, gate] = std::tie(options_->scale_a, options_->scale_b, options_->scale_gate);
  if (gate.has_value() != (options_->gate && b))
    wrong("a scale_gate is needed with a gate and a scale_b, and only then");
  if (gate && !std::ranges::equal(gate->extents(), b->extents()))
    wrong("scale_gate is {} but scale_b is {}; they must match", gate->shape_text(), b->shape_text());
  const DType dtype = (a ? a : b)->dtype();
  for (const auto& [slot, scale] : {std::pair(slot::scale_a, &a), {slot::scale_b, &b}, {slot::scale_gate, &gate}}) {
    if (!*scale) continue;
    if ((*scale)->dtype() != dtype || (dtype != DType::f32 && dtype != DType::e8m0))
      wrong("{} is {}, but the scales must be all f32 or all e8m0", name_of(slot),
            tilemint::name_of((*scale)->dtype()));
    check_broadcast(slot, **scale, 2);
    add(slot, **scale);
  }
  // It would broadcast along k, which is seldom what is meant.
  if (a && a->rank() == 1 && a->size() != 1)
    wrong("scale_a is {}, with one dimension; for a scale in each row it must be {}x1", a->shape_text(), problem.m);
  if (a && extent_from_end(*a, 2) != 1 && a->extent(-2) != problem.m)
    wrong("scale_a is {}, but must have 1 row, or the {} of a", a->shape_text(), problem.m);

  const std::int64_t cols = b ? extent_from_end(*b, 1) : 1;
  const bool changes_along_k = (a && extent_from_end(*a, 1) != 1) || (b && extent_from_end(*b, 2) != 1);
  if (dtype == DType::e8m0) {
    problem.scaling = Scaling::mx;
  } else if (changes_along_k || (cols != 1 && cols != problem.n)) {
    problem.scaling = cols > 1 && cols == problem.n ? Scaling::lines : Scaling::blocks;
  }
  if (problem.scaling != Scaling::none) return read_scales_along_k();

  // The scale of a single row is still a column, or one row of input would need a kernel of its own.
  auto& terms = problem.epilogue;
  if (a) terms[term::scale_a] = {a->rank() > 1 && a->extent(-2) == problem.m ? Spread::column : Spread::element, dtype};
  if (b) terms[term::scale_b] = {cols == 1 ? Spread::element : Spread::row, dtype};
  if (gate) terms[term::scale_gate] = terms[term::scale_b];
}

void Gemm::read_scales_along_k() {
  const bool is_mx = problem.scaling == Scaling::mx;
  const std::int64_t steps = problem.scales_along_k();
  const auto fits = [&](std::int64_t extent, std::int64_t wanted) {
    return extent == wanted || (extent == 1 && !is_mx);
  };
  if (const Tensor* const a = tensors_[slot::scale_a]) {
    if (!fits(extent_from_end(*a, 1), steps) || !fits(extent_from_end(*a, 2), problem.m)) {
      wrong("scale_a is {}, but for an a of {}x{} it must end in {}", a->shape_text(), problem.m, problem.k,
            is_mx ? fmt::format("{}x{}", problem.m, steps) : fmt::format("1x1, {0}x1 or {0}x{1}", problem.m, steps));
    }
    if (problem.is_grouped() && a->rank() > 2)
      wrong("scale_a is {}, but must have 2 dimensions, as a has", a->shape_text());
  }
  if (const Tensor* const b = tensors_[slot::scale_b]) {
    if (!fits(extent_from_end(*b, 2), steps) || !fits(extent_from_end(*b, 1), matrix_extents(slot::scale_b)[1])) {
      wrong("scale_b is {}, but for a b of {}x{} it must end in {}", b->shape_text(), problem.k, problem.n,
            is_mx ? fmt::format("{}x{}", steps, problem.n)
                  : fmt::format("1x1, 1x{0}, {1}x{2} or {1}x{0}", problem.n, steps, ceil_div(problem.n, 128)));
    }
  }
  for (const std::size_t slot : {slot::scale_a, slot::scale_b, slot::scale_gate}) {
    if (tensors_[slot] != nullptr &&
        std::max(std::abs(strides_[slot].row), std::abs(strides_[slot].col)) >= scale_stride_limit)
      wrong("the last two strides of {} must be less than 2^29", name_of(slot));
  }
  if (!options_->scale_a || !options_->scale_b) wrong("scales in blocks need both scale_a and scale_b");
}

void Gemm::describe_mx_scales() {
  problem.scales_aligned = problem.scales_along_k() % 4 == 0;
  for (const std::size_t slot : {slot::scale_a, slot::scale_b, slot::scale_gate}) {
    if (tensors_[slot] == nullptr) continue;
    const Strides& strides = strides_[slot];
    const auto [along_k, across] =
        slot == slot::scale_a ? std::pair(strides.col, strides.row) : std::pair(strides.row, strides.col);
    problem.scales_aligned &=
        problem.k == 0 ||
        (along_k == 1 && across % 4 == 0 && is_aligned(tensors_[slot]->data(), 4) && batch_strides_divide(slot, 4));
    // Scratch is counted as if the scales were broadcast with their operand.
    std::int64_t& matrices = slot == slot::scale_a ? problem.a_batch : problem.b_batch;
    const std::size_t operand = slot == slot::scale_a ? slot::a : slot == slot::scale_b ? slot::b : slot::gate;
    for (int back = 1; back <= dims_.rank(); ++back) {
      if (dims_.stride(slot, back) != 0 && dims_.stride(operand, back) == 0) matrices = problem.batch;
    }
  }
}

}  // namespace tilemint::ops
