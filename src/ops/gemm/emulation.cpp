#include "ops/gemm/emulation.hpp"

#include <algorithm>

#include "ops/checks.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/gemm/emulation_plan.hpp"
#include "ops/gemm/kernels.hpp"
#include "runtime/kernel_cache.hpp"

namespace tilemint::ops {
namespace emulation {
namespace {

constexpr std::int64_t least_side = 256;
constexpr std::int64_t most_depth = 1 << 17;  // over which a sum of bytes' products fits 32 bits

}  // namespace

Piece piece_within(const GemmProblem& p, std::int64_t room, std::int64_t (Piece::*bytes)() const) {
  const auto shrink = [](std::int64_t& side, std::int64_t whole, std::int64_t most, std::int64_t unit) {
    side = round_up(ceil_div(whole, ceil_div(whole, most / unit * unit)), unit);
  };
  Piece piece{p.m, p.n, p.k};
  if (p.k > most_depth) shrink(piece.k, p.k, most_depth, least_depth);
  while ((piece.*bytes)() > room) {
    const std::int64_t side = std::max(piece.m, piece.n);
    if (piece.k > least_depth && (piece.k > 8 * side || side <= least_side)) {
      shrink(piece.k, p.k, piece.k - 1, least_depth);
    } else if (side > least_side) {
      shrink(side == piece.m ? piece.m : piece.n, side == piece.m ? p.m : p.n, side - 1, least_side);
    } else {
      break;
    }
  }
  return piece;
}

Piece Emulated::piece() const {
  return piece_within(p, p.scratch_limit - static_cast<std::int64_t>(parts(0).bytes()), &Piece::residue_bytes);
}

std::vector<Kernel> Emulated::kernels(const Target& target) const {
  if (p.is_empty()) return {};
  const std::string splitting = "#include \"emulation/residues.cuh\"\n";
  const std::string products = "#include \"emulation/products.cuh\"\n";
  const std::string portable = "#define TILE_PORTABLE\n" + products;
  const std::string_view tiling = runtime::uses_hopper(target) ? "Tiling{128, 256, 128, 2}" : "Tiling{128, 128, 128}";
  const GemmProblem native = fallback_of(p);
  return {built_in_kernel(products, fmt::format("gemm<tile::i8, tile::i8, {}, Layout{{.schedule = Schedule::counted}}, "
                                                "ToResidue, tile::Tensor<const int, 3>, tile::Tensor<const int, 3>{}>",
                                                tiling, piece().k < p.k ? ", tile::Tensor<const tile::i8, 3>" : "")),
          built_in_kernel("#include \"emulation/measure.cuh\"\n", "measure_rows"),
          built_in_kernel(splitting, "fill_planes<false>"),
          built_in_kernel(products, fmt::format("least_product<{}>", tiling)),
          built_in_kernel("#include \"emulation/moduli.cuh\"\n", "choose_moduli"),
          built_in_kernel(splitting, "fill_planes<true>"),
          finishing_kernel(products, fmt::format("rebuild<{}", p.rank), p, false, 0),
          falls_back_in_place() ? main_kernel(native, plan_gemm(native, target))
                                : finishing_kernel(portable, fmt::format("strided_product<{}", p.rank), p, false, 32)};
}

}  // namespace emulation

using emulation::Emulated;

std::int64_t limit_or_usual(std::uint64_t given) {
  return given == 0 ? std::int64_t{4} << 30 : static_cast<std::int64_t>(std::min<std::uint64_t>(given, INT64_MAX));
}

void check_emulation(const GemmProblem& problem) {
  if (problem.dtype != DType::f64)
    refuse("{}: only f64 is emulated, but the inputs are {}", problem.call(), name_of(problem.dtype));
  if (problem.is_grouped()) refuse("grouped_gemm cannot be emulated");
  if (problem.invariant)
    refuse("gemm: an emulated product cannot be batch_invariant, since all rows choose its moduli");
  if (problem.epilogue.gated) refuse("gemm: a product with a gate cannot be emulated");
  if (const std::size_t needed = Emulated{problem}.bytes(); needed > static_cast<std::size_t>(problem.scratch_limit)) {
    refuse("gemm: scratch_limit is {}, but this product needs at least {} bytes to be emulated", problem.scratch_limit,
           needed);
  }
}

GemmProblem fallback_of(GemmProblem problem) {
  problem.scratch_limit = 0;
  problem.schedule = Schedule::counted;
  problem.invariant = true;  // so that it has no parts, which would need scratch
  return problem;
}

Problem emulated_problem(const GemmProblem& problem) { return fixed_problem(Emulated{problem}); }

}  // namespace tilemint::ops
