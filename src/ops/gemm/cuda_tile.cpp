// The plans of GEMM in CUDA Tile C++, and their launch; see kernels_templates/cuda_tile/gemm.cuh.
#include "dispatch/cuda_tile.hpp"

#include "ops/gemm/gemm.hpp"

namespace tilemint::ops {
namespace {

constexpr std::array tensor_terms{term::c, term::bias, term::gate_bias, term::residual};

bool is_dense_in_16_bits(const GemmProblem& p) {
  const EpilogueShape& epilogue = p.epilogue;
  const bool has_scales = epilogue[term::scale_a] || epilogue[term::scale_b] || p.scaling != Scaling::none;
  const bool has_plain_operands = size_of(p.dtype) == 2 && !p.packing && !p.interleaved && !p.has_norm() && !has_scales;
  const bool has_plain_out = p.c.aligned && (size_of(p.out) == 2 || p.out == DType::f32);
  return has_plain_operands && has_plain_out && p.schedule == Schedule::all && p.rank == 3 && p.k > 0 &&
         !p.has_user_code() && !p.batch_invariant;
}

const Kernel& cuda_tile_gemm(const GemmProblem& p, const GemmPlan& plan) {
  const auto order = [](bool column_major) { return column_major ? "tile::column_major" : "tile::row_major"; };
  std::string terms;
  for (const std::size_t index : tensor_terms) {
    const Operand& one = p.epilogue[index];
    const DType dtype = one ? one.dtype : DType::f32;
    terms += fmt::format(", Term<{}, {}, {}>",
                         dtype == DType::bf16  ? "__nv_bfloat16"
                         : dtype == DType::f16 ? "__half"
                         : dtype == DType::f64 ? "double"
                                               : "float",
                         one && one.spread != Spread::row, one && one.spread != Spread::column);
  }
  const Tiling& t = plan.tiling;
  return built_in_kernel(
      "cuda_tile/gemm.cuh",
      fmt::format("cuda_tile_gemm<{}, {}, Tiling{{.m={}, .n={}, .k={}, .cluster_m={}, .resident={}}}, "
                  "Layout{{.a={}, .b={}, .c={}}}, Activation{{{}}}, {}{}>",
                  name_of(p.dtype), name_of(p.out), t.m, t.n, t.k, t.cluster_m, t.resident, order(p.a.column_major),
                  order(p.b.column_major), order(p.c.column_major), static_cast<int>(p.epilogue.activation),
                  p.epilogue.gated, terms));
}

}  // namespace

Plans<GemmPlan> cuda_tile_plans(const GemmProblem& p, const Target& target, Search search) {
  Plans<GemmPlan> plans;
  if (!is_dense_in_16_bits(p) || !searches_cuda_tile(target, search)) return plans;
  // The last is the tile that a pair of Blackwell's multiprocessors shares.
  for (const Tiling& whole : {Tiling{64, 128, 64, 1, 1, 2}, {128, 128, 64}, {128, 256, 64}, {256, 256, 64, 2}}) {
    GemmPlan plan{.tiling = whole, .cuda_tile = true};
    if (p.epilogue.gated) plan.tiling.n /= 2;
    const std::int64_t tiles = p.batch * ceil_div(p.m, whole.m) * ceil_div(p.n, plan.tiling.n);
    if (tiles * whole.cluster() > INT32_MAX || whole.cluster() > (target.capability >= 90 ? 2 : 1)) continue;
    // For Hopper, tileiras fails on this tile if it has tensors to add.
    const bool adds =
        std::ranges::any_of(tensor_terms, [&](std::size_t index) { return p.epilogue[index].is_tensor(); });
    if (adds && target.capability == 90 && whole == Tiling{128, 256, 64}) continue;
    // Only their order counts: the waves, each as long as a block's products and loads.
    const int own = whole.m / whole.cluster();
    const auto waves = static_cast<double>(ceil_div(tiles * whole.cluster(), target.sm_count));
    const int loaded = own + whole.n / whole.cluster();
    plans.push_back({plan, waves * (own * whole.n + 64 * loaded)});
  }
  return plans;
}

void Gemm::enqueue_cuda_tile(const GemmPlan& plan, std::int64_t slice, Launches& to) const {
  const GemmProblem& p = problem;
  ArgumentList list;
  list.add_all({p.batch, p.m, p.n, p.k});
  const auto add_matrices = [&](const Tensor& matrices, bool column_major) {
    add_strided(list, column_major ? matrices.transposed() : matrices, 2);
  };
  add_matrices(input(plan, slot::a, p.a, slice, to), p.a.column_major);
  const Tensor b = input(plan, slot::b, p.b, slice, to);
  add_matrices(b, p.b.column_major);
  add_matrices(p.epilogue.gated ? input(plan, slot::gate, {p.b.column_major, p.gate_aligned}, slice, to) : b,
               p.b.column_major);
  add_matrices(view(slot::out, slice), p.c.column_major);
  list.add_all({number(term::alpha), number(term::beta)});
  for (const std::size_t index : tensor_terms)
    add_strided(list, p.epilogue[index] ? view(slot::first_term + index, slice) : absent(3), 3);
  const std::int64_t tiles = p.batch * ceil_div(p.m, plan.tiling.m) * ceil_div(p.n, plan.tiling.n);
  to.launch(to.main_kernel([&] { return cuda_tile_gemm(p, plan); }), Grid{tiles, 1}, {}, list);
}

}  // namespace tilemint::ops
