// The operands of a product whose weights are packed, or interleaved with their gate.
#include "ops/gemm/gemm.hpp"

namespace tilemint::ops {
namespace {

/// Of a stand-in, whose matrices have strides of 0.
Sections sections_of(const GemmProblem& problem, const Tensor& stand_in) {
  const auto leading = static_cast<std::size_t>(stand_in.rank() - 1);
  return {problem.weight_layout(),
          {stand_in.data(), DType::u8, stand_in.extents().first(leading), stand_in.strides().first(leading)}};
}

}  // namespace

void Gemm::read_packed_weights() {
  const WeightLayout layout = check_packed(problem.name(), "b", *tensors_[slot::b], options_->weights);
  if (options_->gate) check_packed(problem.name(), "gate", *options_->gate, options_->weights);
  if (options_->scale_a || options_->scale_b || options_->scale_gate)
    wrong("packed weights have their own scales, and take no scale_a, scale_b or scale_gate");
  problem.packing = Packing::of(layout);
  problem.n = layout.n;
  problem.k = layout.k;
  stand_in_for_weights();
}

void Gemm::stand_in_for_weights() {
  const GemmProblem& p = problem;
  own_ = std::make_shared<std::deque<Tensor>>();
  const Tensor* const b = tensors_[slot::b];
  for (const auto& [operand, scales] : {std::pair(slot::gate, slot::scale_gate), {slot::b, slot::scale_b}}) {
    const Tensor* const given = p.interleaved ? b : tensors_[operand];
    if (given == nullptr) continue;
    const auto own_half = [&, first = operand == slot::b ? 1 : 0](const Tensor& tensor) -> const Tensor& {
      return own_->emplace_back(p.interleaved ? every_other(tensor, -1, first) : tensor);
    };
    if (!p.packing) {
      add(operand, own_half(*given));
      continue;
    }
    const std::array<std::int64_t, 3> extents{given->extent(0), p.k, p.n};
    const std::array<std::int64_t, 3> strides{given->stride(0), 0, 0};
    const auto rank = static_cast<std::size_t>(given->rank()) + 1;
    add(operand, own_->emplace_back(given->data(), DType::u8, Dims(std::span(extents).last(rank)),
                                    Dims(std::span(strides).last(rank))));
    add(scales, own_half(Sections(p.weight_layout(), *given).row_scales()));
  }
}

Tensor Gemm::permuted(const Tensor& x, const Tensor& order, const Tensor& order_of_gate, Launches& to) const {
  const GemmProblem& p = problem;
  // Each matrix of a batch has an order of its own, but groups share their rows.
  std::vector extents(x.extents().begin(), x.extents().end());
  std::vector<std::int64_t> strides(extents.size(), 1);
  extents.end()[-2] = p.m;
  if (to.is_dry()) extents.end()[-3] = p.batch;
  if (p.is_grouped()) strides[0] = 0;
  const Tensor out = to.packed_like({nullptr, p.dtype, extents, strides}, false);
  const KernelRef kernel =
      to.kernel("weights/permute.cuh", "permute_columns<{}, {}{}>", device_name_of(p.dtype), p.rank,
                !p.is_grouped()                       ? ""
                : p.schedule == Schedule::long_groups ? ", tile::i64"
                                                      : ", tile::i32");
  ArgumentList offsets;
  if (p.is_grouped()) offsets.add(*tensors_[slot::offsets]);
  const std::int64_t down =
      p.is_grouped() ? grouped_tiles(p, kernel.tile_rows()) : p.batch * ceil_div(p.m, kernel.tile_rows());
  to.launch(kernel, Tiles{down * ceil_div(p.k, kernel.tile_cols())},
            {x, *routing_.tokens, *routing_.matrices, order, order_of_gate, out, to.fault_word()}, offsets);
  return out;
}

void Gemm::add_packed_operands(ArgumentList& arguments, const GemmPlan& plan, std::int64_t slice, Launches& to) const {
  const GemmProblem& p = problem;
  const Sections weights = sections_of(p, view(slot::b, slice));
  const Sections gate = p.epilogue.gated ? sections_of(p, view(slot::gate, slice)) : weights;
  const Tensor x = p.packing.permuted && !p.has_norm() ? view(slot::a, slice) : input(plan, slot::a, p.a, slice, to);
  arguments.add(as_operand(plan, p.packing.permuted ? permuted(x, weights.permutation(), gate.permutation(), to) : x));
  const auto add_sections = [&](const Sections& sections, std::int64_t first) {
    arguments.add(p.interleaved ? every_other(sections.words(), -2, first) : as_operand(plan, sections.words()));
    arguments.add(as_operand(plan, sections.entries()));
  };
  add_sections(weights, 1);
  if (p.epilogue.gated) add_sections(gate, 0);
  arguments.add(int{p.packing.group_shift});
  arguments.add(view(slot::scale_b, slice), true);
  arguments.add(view(p.epilogue.gated ? slot::scale_gate : slot::scale_b, slice), true);
}

}  // namespace tilemint::ops
