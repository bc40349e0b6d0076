// The checks of the arguments, and their views as batches of matrices.
#include <fmt/ranges.h>

#include "ops/gemm/emulator.hpp"
#include "ops/linalg/linalg.hpp"

namespace tilemint::ops {
namespace {

std::string list_of(Dims extents) { return fmt::format("{}", fmt::join(extents, ", ")); }

/// Gathers a call, from the matrix that it factors or solves with.
class LinalgCall {
 public:
  LinalgCall(Routine routine, const Named& matrix, bool emulate, std::uint64_t scratch_limit) : matrix_(matrix) {
    const Tensor& a = *matrix.tensor;
    p_.routine = routine;
    p_.dtype = a.dtype();
    p_.scratch_limit = emulation_limit(name(), emulate, scratch_limit);
    p_.check();
    if (a.rank() < 2 || (p_.is_square() && a.extent(-1) != a.extent(-2)))
      refuse("{}: {} has the shape [{}], but must be [..., {}, n]", name(), matrix.name, list_of(a.extents()),
             p_.is_square() ? "n" : "m");
    p_.m = a.extent(-2);
    p_.n = a.extent(-1);
    call_.tensors[Linalg::a] = a;
  }

  LinalgProblem& problem() { return p_; }
  void transpose(Linalg::Slot slot) { call_.tensors.at(slot) = call_.tensors.at(slot)->transposed(); }

  /// One with the batch dimensions of the matrix, and then these.
  void add(Linalg::Slot slot, const Named& named, DType dtype, std::initializer_list<std::int64_t> extents) {
    const Tensor& tensor = *named.tensor;
    check_type(name(), named, dtype);
    check_shape(named, batched(*matrix_.tensor, extents));
    call_.tensors.at(slot) = extents.size() == 1 ? unsqueezed(tensor, tensor.rank() - 1) : tensor;
  }

  /// The right-hand sides and their result, which has the batch dimensions that they and the matrix broadcast to.
  void add_sides(const Named& sides, const Tensor& out, bool left) {
    const Tensor& a = *matrix_.tensor;
    const Tensor& b = *sides.tensor;
    check_type(name(), sides, p_.dtype);
    check_type(name(), {"out", out}, p_.dtype);
    if (b.rank() < (a.rank() == 2 ? 1 : 2) || b.extent(left && b.rank() > 1 ? -2 : -1) != p_.m) {
      refuse("{}: {} has the shape {}, so {} must be {}, but has the shape {}", name(), matrix_.name, a.shape_text(),
             sides.name, left ? fmt::format("[..., {}, k]", p_.m) : fmt::format("[..., k, {}]", p_.m), b.shape_text());
    }
    std::vector<std::int64_t> wanted(b.extents().begin(), b.extents().end());
    for (int back = 3; back <= a.rank(); ++back) {
      if (back > b.rank()) wanted.insert(wanted.begin(), 1);
      std::int64_t& extent = wanted.end()[-back];
      if (extent != 1 && a.extent(-back) != 1 && extent != a.extent(-back)) {
        refuse("{}: {} has the shape {} and {} {}, whose batch dimensions do not broadcast", name(), matrix_.name,
               a.shape_text(), sides.name, b.shape_text());
      }
      if (extent == 1) extent = a.extent(-back);
    }
    check_shape({"out", out}, wanted);
    const auto as_columns = [&](const Tensor& tensor) {
      return tensor.rank() == 1 ? unsqueezed(tensor, 1) : left ? tensor : tensor.transposed();
    };
    call_.tensors[Linalg::b] = as_columns(b);
    call_.tensors[Linalg::out] = as_columns(out);
    p_.k = as_columns(b).extent(-1);
  }

  Linalg finished(const std::optional<Tensor>& info = std::nullopt) {
    if (info) {
      check_type(name(), {"info", info}, DType::i32);
      const Tensor& model = call_.batch_model();
      // One matrix's may as well have a dimension.
      const bool is_single = model.rank() == 2 && info->size() == 1;
      if (!is_single) check_shape({"info", info}, batched(model, {}));
      call_.tensors[Linalg::info] = is_single ? Tensor(info->data(), DType::i32, {1, 1})
                                              : unsqueezed(unsqueezed(*info, info->rank()), info->rank());
    }
    const MergedDims dims = call_.dims();
    p_.batch = dims.slices() == 0 ? 0 : dims.extent(1);
    p_.check();
    // Every slice must be aligned, and so the dimensions that are not kept count too.
    const auto storage_of = [&](Linalg::Slot slot) {
      const std::optional<Tensor>& tensor = call_.tensors.at(slot);
      return tensor ? p_.storage_of(*tensor) : Storage{};
    };
    p_.result = storage_of(Linalg::out);
    if (p_.is_solve()) p_.factor = storage_of(Linalg::a);
    return call_;
  }

 private:
  [[nodiscard]] std::string_view name() const { return p_.name(); }

  static std::vector<std::int64_t> batched(const Tensor& matrices, std::initializer_list<std::int64_t> last) {
    std::vector<std::int64_t> extents(matrices.extents().begin(), matrices.extents().end() - 2);
    extents.insert(extents.end(), last);
    return extents;
  }

  void check_shape(const Named& named, Dims wanted) const {
    if (std::ranges::equal(wanted, named.tensor->extents())) return;
    refuse("{}: {} has the shape {}, so {} must have the shape [{}], not [{}]", name(), matrix_.name,
           matrix_.tensor->shape_text(), named.name, list_of(wanted), list_of(named.tensor->extents()));
  }

  Named matrix_;
  Linalg call_;
  LinalgProblem& p_ = call_.problem;
};

Linalg describe_factors(Routine routine, const Tensor& a, const Named& factors, const Named& vector, DType of_vector,
                        const std::optional<Tensor>& info, const FactorOptions& options) {
  LinalgCall call(routine, {"a", a}, options.emulate, options.scratch_limit);
  const LinalgProblem& p = call.problem();
  call.add(Linalg::out, factors, p.dtype, {p.m, p.n});
  call.add(Linalg::vector, vector, of_vector, {p.diagonal()});
  return call.finished(info);
}

}  // namespace

Linalg Linalg::describe(const CholeskyArguments& given) {
  const CholeskyOptions& options = given.options;
  LinalgCall call(Routine::cholesky, {"a", given.a}, options.emulate, options.scratch_limit);
  const LinalgProblem& p = call.problem();
  call.add(out, {"out", given.out}, p.dtype, {p.m, p.n});
  if (options.upper) call.transpose(a);
  if (options.upper) call.transpose(out);
  return call.finished(given.info);
}

Linalg Linalg::describe(const LuFactorArguments& given) {
  return describe_factors(Routine::lu_factor, given.a, {"lu", given.lu}, {"pivots", given.pivots}, DType::i32,
                          given.info, given.options);
}

Linalg Linalg::describe(const GeqrfArguments& given) {
  return describe_factors(Routine::geqrf, given.a, {"factors", given.factors}, {"tau", given.tau}, given.a.dtype(),
                          given.info, given.options);
}

Linalg Linalg::describe(const QrArguments& given) {
  const QrOptions& options = given.options;
  LinalgCall call(Routine::qr, {"a", given.a}, options.emulate, options.scratch_limit);
  LinalgProblem& p = call.problem();
  if (options.mode > QrMode::r) refuse("qr: {} is no mode", static_cast<int>(options.mode));
  p.mode = options.mode;
  p.k = p.q_cols();
  if (p.mode != QrMode::r) {
    call.add(out, {"q", given.q}, p.dtype, {p.m, p.k});
  } else if (given.q.size() > 0) {
    refuse("qr: with the mode r, q must have no elements, but is {}", given.q.shape_text());
  }
  call.add(r, {"r", given.r}, p.dtype, {p.r_rows(), p.n});
  return call.finished(given.info);
}

Linalg Linalg::describe(const SolveTriangularArguments& given) {
  const SolveTriangularOptions& options = given.options;
  LinalgCall call(Routine::solve_triangular, {"a", given.a}, options.emulate, options.scratch_limit);
  call.add_sides({"b", given.b}, given.out, options.left);
  if (!options.left) call.transpose(a);
  call.problem().upper = options.upper == options.left;
  call.problem().unit = options.unitriangular;
  return call.finished(given.info);
}

Linalg Linalg::describe(const CholeskySolveArguments& given) {
  const CholeskySolveOptions& options = given.options;
  LinalgCall call(Routine::cholesky_solve, {"factor", given.factor}, options.emulate, options.scratch_limit);
  call.add_sides({"b", given.b}, given.out, true);
  if (options.upper) call.transpose(a);
  return call.finished();
}

Linalg Linalg::describe(const LuSolveArguments& given) {
  const LuSolveOptions& options = given.options;
  LinalgCall call(Routine::lu_solve, {"lu", given.lu}, options.emulate, options.scratch_limit);
  call.add(vector, {"pivots", given.pivots}, DType::i32, {call.problem().n});
  call.add_sides({"b", given.b}, given.out, options.left);
  call.problem().transposed = options.adjoint == options.left;
  return call.finished();
}

Linalg Linalg::describe(const OrmqrArguments& given) {
  const OrmqrOptions& options = given.options;
  LinalgCall call(Routine::ormqr, {"factors", given.factors}, options.emulate, options.scratch_limit);
  LinalgProblem& p = call.problem();
  // Fewer entries of tau than there are reflectors mean the first ones.
  p.n = std::min(p.diagonal(), given.tau.rank() > 0 ? given.tau.extent(-1) : p.n);
  call.add(vector, {"tau", given.tau}, p.dtype, {p.n});
  call.add_sides({"c", given.c}, given.out, options.left);
  p.transposed = options.transpose == options.left;
  return call.finished();
}

MergedDims Linalg::dims() const {
  std::array<const Tensor*, slots> all{};
  std::ranges::transform(tensors, all.begin(), or_null);
  const Tensor& model = batch_model();
  MergedDims dims(all, model.extents().first(model.rank() - 2), 2, MergedDims::as_given);
  dims.keep(1);
  return dims;
}

Tensor Linalg::view(const MergedDims& dims, Slot slot, std::int64_t slice) const {
  const std::optional<Tensor>& tensor = tensors.at(slot);
  return tensor ? dims.view(slot, slice, tensor->extents().last(2), tensor->strides().last(2)) : absent(3);
}

}  // namespace tilemint::ops
