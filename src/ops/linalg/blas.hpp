// The level-3 BLAS that the factorizations are made of. Each function queues the launches for a batch of matrices.
#pragma once

#include <map>

#include "linalg/config.cuh"
#include "ops/gemm/emulator.hpp"

namespace tilemint::ops {

using kernels::Band;
using kernels::MatrixPart;

/// [batch, rows, cols]. An operand of a product is aligned in its order, and so are its blocks that start at multiples
/// of 8.
struct Matrices {
  Tensor tensor = absent(3);
  bool column_major = false;

  [[nodiscard]] std::int64_t batch() const { return tensor.extent(0); }
  [[nodiscard]] std::int64_t rows() const { return tensor.extent(1); }
  [[nodiscard]] std::int64_t cols() const { return tensor.extent(2); }
  [[nodiscard]] Matrices transposed() const { return {tensor.transposed(), !column_major}; }
  /// These go on to the last one if there is no end.
  [[nodiscard]] Matrices rows(std::int64_t begin, std::optional<std::int64_t> end = {}) const {
    return {tensor.slice(1, begin, end.value_or(rows())), column_major};
  }
  [[nodiscard]] Matrices cols(std::int64_t begin, std::optional<std::int64_t> end = {}) const {
    return {tensor.slice(2, begin, end.value_or(cols())), column_major};
  }
  /// What lies from this row and column on.
  [[nodiscard]] Matrices trailing(std::int64_t first) const { return rows(first).cols(first); }
};

/// The columns that the panels of LU or QR cover. In a wide matrix, what lies beyond them is then aligned.
inline std::int64_t columns_in_panels(const Matrices& a) {
  return std::min(a.cols(), round_up(a.rows(), kernels::panel_width));
}

struct Triangle {
  Matrices matrices;
  bool upper = false;
  bool unit = false;
  Tensor inverse_diagonal = absent(2);  ///< [batch, order], in place of the matrices' own.

  [[nodiscard]] Triangle transposed() const { return {matrices.transposed(), !upper, unit, inverse_diagonal}; }
  [[nodiscard]] Triangle diagonal_block(std::int64_t begin, std::int64_t end) const;
};

/// The most columns of a panel of LU or QR that has so many rows.
std::int64_t panel_width(DType dtype, std::int64_t rows);

/// Where a recursion cuts so many columns: near the middle, at a multiple of `leaf` and of the products' tiles.
std::int64_t recursive_split(std::int64_t extent, std::int64_t leaf);

class Blas {
 public:
  /// `scratch_limit` is 0 unless products may be emulated.
  Blas(DType dtype, std::int64_t batch, std::int64_t scratch_limit, Launches& to);

  /// Row-major, aligned, and not yet filled.
  Matrices scratch(std::int64_t rows, std::int64_t cols);
  /// An instance, for the element type, of a template in that file of kernels_templates/linalg.
  KernelRef kernel(std::string_view file, std::string_view name);

  /// An absent source is zeros. With a `status`, elements that are not finite are reported.
  void copy(const Matrices& from, const Matrices& into, MatrixPart part = MatrixPart::all,
            const Tensor& status = absent(1));
  /// c -= a * b.
  void subtract_product(const Matrices& c, const Matrices& a, const Matrices& b, Band band = {});
  /// c = a * b, for a row-major c and what may be a long k.
  void multiply(const Matrices& c, const Matrices& a, const Matrices& b, Band band = {});
  /// b = t^-1 * b.
  void solve(const Triangle& t, const Matrices& b);
  [[nodiscard]] bool emulates(std::int64_t m, std::int64_t n, std::int64_t k, Band band = {}) const;

  [[nodiscard]] std::int64_t panel_width(std::int64_t rows) const { return ops::panel_width(dtype_, rows); }
  /// Makes room for the messages within panels of up to so many rows.
  void prepare_panels(std::int64_t rows);
  /// Launches a panel's kernel for as many matrices at a time as have room on the GPU. `more` follow the arguments that
  /// both kernels begin with, and the first dimension of each tensor is the batch.
  void factor_panel(std::string_view file, std::string_view name, const Matrices& panel,
                    std::initializer_list<Argument> more);

  Launches& to;

 private:
  /// Each is named once, however often it is launched.
  KernelRef named_once(const std::string& header, const std::string& name, bool portable = false);
  KernelRef product_kernel(bool splits, const kernels::Tiling& t, const Matrices& a, const Matrices& b);
  void product(const Matrices& c, const Matrices& a, const Matrices& b, Band band, bool subtracts);
  [[nodiscard]] kernels::Tiling tiling_for(std::int64_t m, std::int64_t n, std::int64_t k) const;

  DType dtype_;
  std::int64_t batch_;
  std::int64_t scratch_limit_;
  std::map<std::string, KernelRef, std::less<>> kernels_;
  Tensor mailboxes_ = absent(1);
  std::int64_t next_tag_ = 1;
};

}  // namespace tilemint::ops
