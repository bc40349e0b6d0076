// Written by scripts/generate from src/ops/linalg/schema.toml. Do not edit.
// schema 7ec5923e5afb6751
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/linalg.hpp"

namespace tilemint::ops {

struct CholeskyArguments {
  static constexpr const char* name = "cholesky";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 5;

  const Tensor& a;
  const Tensor& out;
  const std::optional<Tensor>& info;
  const CholeskyOptions& options = dispatch::defaults<CholeskyOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("a", a, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::write);
    to.tensor("info", info, dispatch::Use::write);
    to.value(options.upper);
    to.value(options.check);
    to.value(options.emulate);
    to.value(options.scratch_limit);
    to.scratch(options.scratch);
  }
};

struct LuFactorArguments {
  static constexpr const char* name = "lu_factor";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 4;

  const Tensor& a;
  const Tensor& lu;
  const Tensor& pivots;
  const std::optional<Tensor>& info;
  const FactorOptions& options = dispatch::defaults<FactorOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("a", a, dispatch::Use::in_place);
    to.tensor("lu", lu, dispatch::Use::write);
    to.tensor("pivots", pivots, dispatch::Use::write);
    to.tensor("info", info, dispatch::Use::write);
    to.value(options.check);
    to.value(options.emulate);
    to.value(options.scratch_limit);
    to.scratch(options.scratch);
  }
};

struct GeqrfArguments {
  static constexpr const char* name = "geqrf";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 4;

  const Tensor& a;
  const Tensor& factors;
  const Tensor& tau;
  const std::optional<Tensor>& info;
  const FactorOptions& options = dispatch::defaults<FactorOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("a", a, dispatch::Use::in_place);
    to.tensor("factors", factors, dispatch::Use::write);
    to.tensor("tau", tau, dispatch::Use::write);
    to.tensor("info", info, dispatch::Use::write);
    to.value(options.check);
    to.value(options.emulate);
    to.value(options.scratch_limit);
    to.scratch(options.scratch);
  }
};

struct QrArguments {
  static constexpr const char* name = "qr";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 5;

  const Tensor& a;
  const Tensor& q;
  const Tensor& r;
  const std::optional<Tensor>& info;
  const QrOptions& options = dispatch::defaults<QrOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("a", a, dispatch::Use::read);
    to.tensor("q", q, dispatch::Use::write);
    to.tensor("r", r, dispatch::Use::write);
    to.tensor("info", info, dispatch::Use::write);
    to.value(options.mode);
    to.value(options.check);
    to.value(options.emulate);
    to.value(options.scratch_limit);
    to.scratch(options.scratch);
  }
};

struct SolveTriangularArguments {
  static constexpr const char* name = "solve_triangular";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 7;

  const Tensor& a;
  const Tensor& b;
  const Tensor& out;
  const std::optional<Tensor>& info;
  const SolveTriangularOptions& options = dispatch::defaults<SolveTriangularOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("a", a, dispatch::Use::read);
    to.tensor("b", b, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::write);
    to.tensor("info", info, dispatch::Use::write);
    to.value(options.upper);
    to.value(options.left);
    to.value(options.unitriangular);
    to.value(options.check);
    to.value(options.emulate);
    to.value(options.scratch_limit);
    to.scratch(options.scratch);
  }
};

struct CholeskySolveArguments {
  static constexpr const char* name = "cholesky_solve";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 4;

  const Tensor& b;
  const Tensor& factor;
  const Tensor& out;
  const CholeskySolveOptions& options = dispatch::defaults<CholeskySolveOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("b", b, dispatch::Use::in_place);
    to.tensor("factor", factor, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.upper);
    to.value(options.emulate);
    to.value(options.scratch_limit);
    to.scratch(options.scratch);
  }
};

struct LuSolveArguments {
  static constexpr const char* name = "lu_solve";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 5;

  const Tensor& lu;
  const Tensor& pivots;
  const Tensor& b;
  const Tensor& out;
  const LuSolveOptions& options = dispatch::defaults<LuSolveOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("lu", lu, dispatch::Use::read);
    to.tensor("pivots", pivots, dispatch::Use::read);
    to.tensor("b", b, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.left);
    to.value(options.adjoint);
    to.value(options.emulate);
    to.value(options.scratch_limit);
    to.scratch(options.scratch);
  }
};

struct OrmqrArguments {
  static constexpr const char* name = "ormqr";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 5;

  const Tensor& factors;
  const Tensor& tau;
  const Tensor& c;
  const Tensor& out;
  const OrmqrOptions& options = dispatch::defaults<OrmqrOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("factors", factors, dispatch::Use::read);
    to.tensor("tau", tau, dispatch::Use::read);
    to.tensor("c", c, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.left);
    to.value(options.transpose);
    to.value(options.emulate);
    to.value(options.scratch_limit);
    to.scratch(options.scratch);
  }
};

Problem parse_cholesky(const dispatch::Fields::Values& values);
Problem parse_lu_factor(const dispatch::Fields::Values& values);
Problem parse_geqrf(const dispatch::Fields::Values& values);
Problem parse_qr(const dispatch::Fields::Values& values);
Problem parse_solve_triangular(const dispatch::Fields::Values& values);
Problem parse_cholesky_solve(const dispatch::Fields::Values& values);
Problem parse_lu_solve(const dispatch::Fields::Values& values);
Problem parse_ormqr(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
