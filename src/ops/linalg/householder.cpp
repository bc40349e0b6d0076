// QR, and the products with its Q. A block of reflectors V acts as I - V T V^T. T is never formed: its inverse is the
// upper triangle of V^T V, with 1 / tau on the diagonal (the UT transform), so a triangular solve takes its place.
#include "ops/linalg/algorithms.hpp"

namespace tilemint::ops {
namespace {

/// `v` has the reflectors in full.
void reflect(Blas& blas, const Matrices& v, const Tensor& tau, const Matrices& c, bool transposed) {
  const std::int64_t width = v.cols();
  if (c.cols() == 0) return;
  blas.to.with_own_scratch([&] {
    const Matrices gram = blas.scratch(width, width);
    const Matrices w = blas.scratch(width, c.cols());
    blas.multiply(gram, v.transposed(), v, {.above = 0});
    blas.multiply(w, v.transposed(), c);
    const Triangle lower{.matrices = gram, .inverse_diagonal = tau};
    blas.solve(transposed ? lower : lower.transposed(), w);
    // The first rows of v are nearly all zeros, for which an emulated product has no error bound.
    const std::int64_t top = round_up(width, kernels::panel_width);
    const std::int64_t native = top < v.rows() && blas.emulates(v.rows() - top, c.cols(), width) ? top : v.rows();
    blas.subtract_product(c.rows(0, native), v.rows(0, native), w);
    blas.subtract_product(c.rows(native), v.rows(native), w);
  });
}

/// How many reflectors to apply at once to a matrix of this size. The extra work grows with that number, but an
/// emulated product needs a large one.
std::int64_t block_width(const Blas& blas, std::int64_t rows, std::int64_t cols) {
  constexpr std::int64_t emulated = 2048;
  if (cols >= 6 * emulated && rows >= 4 * emulated && blas.emulates(rows, cols, emulated)) return emulated;
  return cols >= 8192 ? 512 : cols >= 2048 ? 256 : 128;
}

/// `v` gets the reflectors of the block `a` in full, unless it is absent.
void factor_block(Blas& blas, const Matrices& a, const Tensor& tau, const Matrices& v) {
  const std::int64_t width = a.cols();
  const std::int64_t leaf = blas.panel_width(a.rows());
  if (width <= leaf) return blas.factor_panel("qr.cuh", "factor_qr_panel", a, {tau, v.tensor});
  const std::int64_t half = recursive_split(width, leaf);
  factor_block(blas, a.cols(0, half), tau.slice(1, 0, half), v.cols(0, half));
  reflect(blas, v.cols(0, half), tau.slice(1, 0, half), a.cols(half), true);
  factor_block(blas, a.trailing(half), tau.slice(1, half, tau.extent(1)), v.trailing(half));
}

}  // namespace

void factor_qr(Blas& blas, const Matrices& a, const Tensor& tau) {
  const std::int64_t count = columns_in_panels(a);
  blas.prepare_panels(a.rows());
  for (std::int64_t first = 0, width = 0; first < count; first += width) {
    const Matrices rest = a.trailing(first);
    width = std::min(block_width(blas, rest.rows(), rest.cols()), count - first);
    const Tensor own = tau.slice(1, first, std::min(first + width, tau.extent(1)));
    if (rest.cols() == width && width <= blas.panel_width(rest.rows())) return factor_block(blas, rest, own, {});
    blas.to.with_own_scratch([&] {
      const Matrices v = blas.scratch(rest.rows(), own.extent(1));
      blas.copy({}, v.rows(0, v.cols()));
      factor_block(blas, rest.cols(0, width), own, v);
      reflect(blas, v, own, rest.cols(width), true);
    });
  }
}

void apply_reflectors(Blas& blas, const Matrices& factors, const Tensor& tau, const Matrices& c,
                      Reflection reflection) {
  const std::int64_t count = tau.extent(1);
  const auto part_of_c = [&](std::int64_t first) {
    return reflection == Reflection::q_of_identity ? c.trailing(first) : c.rows(first);
  };
  std::vector<std::array<std::int64_t, 2>> blocks;
  for (std::int64_t first = 0; first < count; first = blocks.back()[1]) {
    const Matrices part = part_of_c(first);
    blocks.push_back({first, std::min(first + block_width(blas, part.rows(), part.cols()), count)});
  }
  if (reflection != Reflection::transposed_q) std::ranges::reverse(blocks);
  for (const std::array<std::int64_t, 2>& block : blocks) {
    blas.to.with_own_scratch([&] {
      const auto [first, end] = block;
      const Matrices v = blas.scratch(factors.rows() - first, end - first);
      blas.copy(factors.cols(first, end).rows(first), v, MatrixPart::unit_lower);
      reflect(blas, v, tau.slice(1, first, end), part_of_c(first), reflection == Reflection::transposed_q);
    });
  }
}

}  // namespace tilemint::ops
