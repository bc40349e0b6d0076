#include "ops/gemm/emulation.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::ops {
namespace {

constexpr std::string_view gemm_header = "gemm/kernel.cuh";

std::string_view order(bool column_major) { return column_major ? "column_major" : "row_major"; }

/// The members of a Layout that most products leave out.
std::string variant(const GemmProblem& p, const GemmPlan& plan) {
  constexpr std::array scalings{"none", "blocks", "lines", "mx"};
  constexpr std::array schedules{"all", "groups", "long_groups", "counted", "listed", "routed"};
  const Schedule schedule = p.is_routed() && !p.gathers() ? Schedule::listed : p.schedule;
  if (p.loaded_scaling() == Scaling::none && p.schedule == Schedule::all)
    return p.fast_sums ? ", .summing=Summing::fast" : "";
  return fmt::format(", .summing=Summing::{}, .scaling=Scaling::{}, .schedule=Schedule::{}, .swapped={}",
                     p.fast_sums ? "fast" : "accurate", scalings.at(static_cast<std::size_t>(p.loaded_scaling())),
                     schedules.at(static_cast<std::size_t>(schedule)), plan.swapped);
}

std::string input_types(const GemmProblem& p, const GemmPlan& plan) {
  if (p.dtype == p.b_dtype || p.dequantized)
    return std::string(p.tf32 ? "tile::tf32" : device_name_of(p.loaded_type()));
  return fmt::format("Mixed<{}, {}>", device_name_of(plan.swapped ? p.b_dtype : p.dtype),
                     device_name_of(plan.swapped ? p.dtype : p.b_dtype));
}

/// Its last members. Weights that are repacked lie in scratch, which the kernel before has just written.
std::string norm_and_constants(const GemmProblem& p, const GemmPlan& plan) {
  std::string members;
  if (plan.fuses_norm) members = p.norm == Norm::plain ? ", .norm=Norm::plain" : ", .norm=Norm::zero_centered";
  const bool is_repacked = route_of(p, plan, {p.b.column_major, p.b.aligned && p.gate_aligned}, true).repacked;
  if (p.constant_weights && plan.uses_tma && !is_repacked)
    members += plan.swapped ? ", .constants=Constants::left" : ", .constants=Constants::right";
  return members;
}

/// Arguments by position, in the order that all the templates share.
std::string tiling_and_layout(const GemmProblem& problem, const GemmPlan& plan) {
  const Tiling& t = plan.tiling;
  const bool a = route_of(problem, plan, problem.a, false).column_major;
  const bool b = route_of(problem, plan, problem.b, true).column_major;
  return fmt::format(
      "Tiling{{.m={}, .n={}, .k={}, .cluster_m={}, .cluster_n={}, .resident={}{}}}, "
      "Layout{{.a={}, .b={}, .c={}, .c_aligned={}, .rank={}{}{}{}}}",
      t.m, t.n, t.k, t.cluster_m, t.cluster_n, t.resident,
      t.overlap == Overlap::none ? "" : fmt::format(", .overlap=Overlap::{}", name_of(t.overlap)),
      order(plan.swapped ? !b : a), order(plan.swapped ? !a : b), order(problem.c.column_major != plan.swapped),
      problem.c.aligned || plan.parts > 1, problem.rank, variant(problem, plan),
      problem.has_long_sums() && plan.parts == 1 ? ", .long_sums=true"
      : problem.interleaved                      ? ", .interleaved=true"
                                                 : "",
      norm_and_constants(problem, plan));
}

const Kernel& mainloop_kernel(const GemmProblem& p, const GemmPlan& plan) {
  const std::string types = input_types(p, plan);
  const std::string arguments = tiling_and_layout(p, plan);
  if (plan.parts > 1)
    return built_in_kernel(gemm_header, fmt::format("gemm_split_k<{}, {}>", types, arguments),
                           {.portable = p.is_portable()});
  if (plan.skinny && !p.packing) {
    return p.epilogue.kernel(
        {"gemm/skinny.cuh",
         fmt::format("skinny_gemm<{}, {}, {}, {}", types, device_name_of(p.out), p.epilogue.gated, arguments), p.rank,
         false, 16});
  }
  if (p.packing) {
    return p.epilogue.kernel(
        {plan.skinny ? "gemm/skinny_weight_only.cuh" : "gemm/weight_only.cuh",
         fmt::format("{}weight_only_gemm<{}, {}, {}, {}, {}, {}", plan.skinny ? "skinny_" : "", types,
                     device_name_of(p.out), p.packing.coding_text(),
                     std::min<std::int64_t>(p.packing.group(), plan.tiling.k), p.epilogue.gated, arguments),
         p.rank, plan.swapped, plan.skinny ? 16 : columns_at_once(p, plan)});
  }
  return p.epilogue.kernel({gemm_header,
                            fmt::format("{}<{}, {}, {}", p.epilogue.gated && !p.interleaved ? "gated_gemm" : "gemm",
                                        types, device_name_of(p.out), arguments),
                            p.rank, plan.swapped, columns_at_once(p, plan), p.is_portable()});
}

const Kernel& reducing_kernel(const GemmProblem& p, const GemmPlan& plan) {
  const std::string_view types =
      p.has_long_sums() ? "Mixed<tile::i32, tile::i64>" : device_name_of(p.accumulator_type());
  const auto [width, at_once] = reduction_tile(plan);
  return p.epilogue.kernel(
      {gemm_header,
       fmt::format("reduce_split_k<{}, {}, {}, {}, {}", types, device_name_of(p.out), p.rank, width, at_once), p.rank,
       p.c.column_major});
}

/// The bf16 values of some MXFP8. In both tensors, k is the last dimension.
Tensor dequantized(const Tensor& values, const Tensor& scales, Launches& to) {
  const auto rank = static_cast<std::size_t>(values.rank());
  std::array<std::int64_t, 5> distinct{};
  std::array<std::int64_t, 5> strides{};
  for (std::size_t d = 0; d < rank; ++d) {
    strides[d] = d + 2 >= rank || values.strides()[d] != 0 || scales.strides()[d] != 0 ? 1 : 0;
    distinct[d] = strides[d] == 0 ? 1 : values.extents()[d];
  }
  const auto first = [&](const auto& sizes) { return Dims(std::span(sizes).first(rank)); };
  const Tensor wide = to.packed_like({nullptr, DType::bf16, values.extents(), first(strides)}, false);
  const auto once = [&](const Tensor& tensor) {
    distinct[rank - 1] = tensor.extent(-1);
    return Tensor(tensor.data(), tensor.dtype(), first(distinct), tensor.strides());
  };
  to.launch(to.kernel("quantize/kernel.cuh", "dequantize_mx<{}, {}>", device_name_of(values.dtype()), rank),
            {once(values), once(scales), once(wide)});
  return wide;
}

/// Scales of mx, with k as the last dimension, as words of four. A word that is not whole is padded with zeros.
Tensor scale_words(const Tensor& bytes, bool is_aligned, Launches& to) {
  const auto rank = static_cast<std::size_t>(bytes.rank());
  std::array<std::int64_t, 5> extents{};
  std::array<std::int64_t, 5> strides{};
  std::ranges::copy(bytes.extents(), extents.begin());
  extents[rank - 1] = round_up(extents[rank - 1], 4);
  Tensor whole(bytes.data(), DType::u8, Dims(std::span(extents).first(rank)), bytes.strides());
  if (!is_aligned) {
    whole = to.packed_like(whole, false);
    to.repack("", bytes, whole, false, false);
  }
  std::ranges::transform(whole.strides(), strides.begin(), [](std::int64_t stride) { return stride / 4; });
  extents[rank - 1] /= 4;
  strides[rank - 1] = 1;
  return {whole.data(), DType::u32, Dims(std::span(extents).first(rank)), Dims(std::span(strides).first(rank))};
}

/// The interleaved tensor whose even columns these are.
Tensor with_odd_columns(const Tensor& gate) {
  return {gate.data(),
          gate.dtype(),
          {gate.extent(0), gate.extent(1), 2 * gate.extent(2)},
          {gate.stride(0), gate.stride(1), 1}};
}

/// Those that change along k, in the order of the kernel's operands.
void add_block_scales(const Gemm& call, bool swapped, std::int64_t slice, ArgumentList& arguments, Launches& to) {
  const GemmProblem& p = call.problem;
  if (p.loaded_scaling() == Scaling::none) return;
  const auto add = [&](std::size_t slot, bool is_right) {
    const Tensor view = call.view(slot, slice);
    const Tensor scales = slot == slot::scale_a ? view : view.transposed();
    arguments.add(p.scaling == Scaling::mx ? scale_words(scales, p.scales_aligned, to) : scales, is_right);
  };
  add(swapped ? slot::scale_b : slot::scale_a, false);
  add(swapped ? slot::scale_a : slot::scale_b, true);
  if (p.epilogue.gated) add(slot::scale_gate, true);
}

}  // namespace

Tensor Gemm::input(const GemmPlan& plan, std::size_t operand, OperandLayout layout, std::int64_t slice,
                   Launches& to) const {
  const Tensor given =
      operand == slot::gate && problem.interleaved ? with_odd_columns(view(operand, slice)) : view(operand, slice);
  if (operand == slot::a && has_separate_norm(problem, plan)) return normalized(given, to);
  const Route route = route_of(problem, plan, layout, operand != slot::a);
  if (!route.repacked) return given;
  if (problem.dequantized) {
    if (operand == slot::a) return dequantized(given, view(slot::scale_a, slice), to);
    const Tensor scales = view(operand == slot::b ? slot::scale_b : slot::scale_gate, slice);
    return dequantized(given.transposed(), scales.transposed(), to).transposed();
  }
  const Tensor packed = to.packed_like(given, route.column_major);
  to.repack(operand == slot::a   ? "a"
            : operand == slot::b ? "b"
                                 : "gate",
            given, packed, route.column_major, route.crosswise);
  return packed;
}

void Gemm::add_terms(ArgumentList& arguments, std::int64_t slice, bool transposed) const {
  for (std::size_t index = 0; index < term::count; ++index) {
    const Operand& term = problem.epilogue[index];
    if (term.is_tensor()) arguments.add(view(slot::first_term + index, slice), transposed);
    if (term.spread == Spread::scalar) arguments.add(number(index));
  }
}

void Gemm::enqueue(const GemmPlan& plan, Launches& to) const {
  if (problem.is_emulated()) return enqueue_with_emulation(*this, plan, to);
  to.for_each(dims_.slices(), [&](std::int64_t slice) {
    plan.cuda_tile ? enqueue_cuda_tile(plan, slice, to) : enqueue_slice(plan, slice, to);
  });
}

void Gemm::enqueue_slice(const GemmPlan& plan, std::int64_t slice, Launches& to) const {
  const GemmProblem& p = problem;
  const bool swapped = plan.swapped;
  const Tensor out = view(slot::out, slice);
  ArgumentList arguments;
  if (p.packing) {
    add_packed_operands(arguments, plan, slice, to);
  } else {
    const Tensor a = input(plan, slot::a, p.a, slice, to);
    const Tensor b = input(plan, p.interleaved ? slot::gate : slot::b, p.b, slice, to);
    const auto add = [&](const Tensor& operand) { arguments.add(as_operand(plan, operand), swapped); };
    add(swapped ? b : a);
    add(swapped ? a : b);
    if (p.epilogue.gated && !p.interleaved) add(input(plan, slot::gate, {p.b.column_major, p.gate_aligned}, slice, to));
  }

  // The parts lie in scratch as the output does, so that adding them needs no transposition.
  const bool column_major = p.c.column_major;
  const Tensor parts =
      plan.parts == 1 ? absent(3)
                      : to.packed_like({nullptr, p.accumulator_type(), {p.batch * plan.parts, p.m, p.n}}, column_major);
  arguments.add(plan.parts == 1 ? out : parts, swapped);
  plan.parts == 1 ? add_terms(arguments, slice, swapped) : arguments.add(plan.parts);
  add_block_scales(*this, swapped, slice, arguments, to);
  if (p.has_out_scales()) arguments.add(view(slot::out_scales, slice));
  if (plan.fuses_norm) add_norm(arguments);
  if (p.schedule != Schedule::all) arguments.add(*tensors_[slot::offsets]);
  if (p.schedule == Schedule::counted) arguments.add_all({kernels::Band::all, kernels::Band::all});
  if (p.is_grouped()) p.is_listed() ? arguments.add(*routing_.matrices) : arguments.add(options_->zero_outside);
  if (p.gathers()) {
    arguments.add(*routing_.tokens);
    arguments.add(*routing_.next);
  }
  // Groups may be sized for twice the tiles that are expected.
  std::int64_t tiles = grid_of(p, plan).tiles * (p.is_grouped() && plan.split == 1 ? 2 : 1);
  // Each tile of a split gets a cluster, but most listed groups may be empty.
  if (p.is_listed() && plan.split > 1)
    tiles =
        std::min(tiles, runtime::usable_multiprocessors(to.target(), plan.split) / plan.split * plan.tiling.resident);
  if (plan.skinny) tiles = skinny_blocks(p, plan, to.target());
  // The native product of an emulation is not its main kernel.
  const auto name = [&] { return mainloop_kernel(p, plan); };
  to.launch(p.schedule == Schedule::counted ? to.kernel(name) : to.main_kernel(name),
            Tiles{tiles, plan.split, is_persistent(p, plan)}, {}, arguments);
  if (plan.parts == 1) return;

  ArgumentList reduction;
  reduction.add(parts, column_major);
  reduction.add(plan.parts);
  reduction.add(out, column_major);
  add_terms(reduction, slice, column_major);
  const KernelRef kernel = to.kernel([&] { return reducing_kernel(p, plan); });
  const auto [rows, length] = column_major ? std::pair(p.n, p.m) : std::pair(p.m, p.n);
  to.launch(kernel, Tiles{p.batch * rows * ceil_div(length, kernel.tile_cols())}, {}, reduction);
}

}  // namespace tilemint::ops
