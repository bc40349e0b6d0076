#include "ops/linalg/blas.hpp"
#include "ops/linalg/linalg.hpp"
#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace {

/// Its usual value is that of a dense tensor.
void storage_field(Fields& line, std::string_view name, Storage& storage, Storage usual) {
  constexpr std::array<std::string_view, 3> words{"row", "col", "unaligned"};
  std::string word(words.at(static_cast<std::size_t>(storage)));
  line.optional(name, word, std::string(words.at(static_cast<std::size_t>(usual))));
  const auto* const found = std::ranges::find(words, word);
  if (found == words.end()) refuse("{} is '{}', but must be row, col or unaligned", name, word);
  storage = static_cast<Storage>(found - words.begin());
}

}  // namespace

std::string_view LinalgProblem::name() const {
  constexpr std::array names{"cholesky",         "lu_factor",      "geqrf",    "qr",
                             "solve_triangular", "cholesky_solve", "lu_solve", "ormqr"};
  return names.at(static_cast<std::size_t>(routine));
}

void LinalgProblem::fields(Fields& line) {
  line.optional("batch", batch, 1);
  if (!is_square()) line.required("m", m);
  line.required("n", n);
  if (is_square()) m = n;
  if (!is_factorization()) line.required("k", k);
  line.required("dtype", dtype);
  if (routine == Routine::qr) {
    line.choice("mode", mode, {"reduced", "complete", "r"});
    k = q_cols();
  }
  if (routine == Routine::solve_triangular) {
    line.optional("upper", upper, false);
    line.optional("unit", unit, false);
  }
  if (routine >= Routine::lu_solve) line.optional("transposed", transposed, false);
  if (line.is_reading()) check();
  if (is_solve()) storage_field(line, "a", factor, storage_of({nullptr, dtype, {batch, m, n}}));
  storage_field(line, "out", result, storage_of({nullptr, dtype, {batch, m, out_cols()}}));
  emulation_fields(line, scratch_limit);
}

void LinalgProblem::check() const {
  if (dtype != DType::f64 && dtype != DType::f32)
    refuse("{}: the matrix is {}, but must be f64 or f32", name(), name_of(dtype));
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  if (std::max({batch, m, n, k}) > 1 << 30 || real(batch) * real(m) * real(std::max(n, k)) > 0x1p38)
    refuse("{}: a batch of {} with {}x{} elements each is larger than any memory", name(), batch, m, std::max(n, k));
  if (routine == Routine::ormqr && n > m) refuse("ormqr: there are {} reflectors, but only {} rows", n, m);
}

bool LinalgProblem::has_products() const {
  if (routine == Routine::qr || routine == Routine::ormqr) return true;
  return n > (is_square() ? kernels::leaf_order : panel_width(dtype, m));
}

Storage LinalgProblem::storage_of(const Tensor& matrices) const {
  if (!has_products() || runtime::is_aligned_operand(matrices, false)) return Storage::row_major;
  return runtime::is_aligned_operand(matrices, true) ? Storage::column_major : Storage::unaligned;
}

double LinalgProblem::flop() const {
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  const double side = real(diagonal());
  const double lu = side * side * (real(std::max(m, n)) - side / 3);
  const double reflecting = 2 * side * real(k) * (2 * real(m) - side);
  const double solving = side * side * real(k);
  const std::array counts{
      lu / 2,  lu,          2 * lu,      2 * lu + (k > 0 ? reflecting - 2 * side * side * (real(m) - 2 * side / 3) : 0),
      solving, 2 * solving, 2 * solving, reflecting};
  return real(batch) * counts.at(static_cast<std::size_t>(routine));
}

}  // namespace tilemint::ops
