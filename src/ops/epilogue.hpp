// The part of a Problem that says what happens to a product's sums, its text form, and the device code made from it.
#pragma once

#include <array>

#include "ops/user_code.hpp"
#include "tilemint/epilogue.hpp"

namespace tilemint::ops {

/// How a term lies over the output. An `element` is a tensor with one value for each matrix.
enum class Spread : std::uint8_t { absent, scalar, element, row, column, matrix };

struct Term {
  Spread spread = Spread::absent;
  DType dtype{};

  explicit operator bool() const { return spread != Spread::absent; }
  [[nodiscard]] bool is_tensor() const { return spread > Spread::scalar; }
};

/// Positions in EpilogueShape::terms, which is also the order of the kernel's arguments.
namespace term {
enum : std::size_t {
  alpha,
  beta,
  c,
  bias,
  gate_bias,
  residual,
  scale_a,
  scale_b,
  scale_gate,
  first_extra,
  count = first_extra + max_extras
};
}

struct EpilogueShape {
  const UserCode* custom = nullptr;
  std::array<Term, term::count> terms{};
  Activation activation = Activation::none;
  bool gated = false;
  DType number = DType::f32;  ///< In which it works.
  std::array<std::uint8_t, 3> padding{};

  [[nodiscard]] bool is_plain() const;
  [[nodiscard]] std::string_view name_of(std::size_t index) const;
  [[nodiscard]] int count(Spread spread) const;
};

/// The type in which the epilogue of an output works.
inline DType number_for(DType out) { return out == DType::f64 ? out : DType::f32; }

/// The fields epilogue, expression, extras, definitions and link. Tensors are of type `out` unless they say otherwise.
EpilogueShape parse_epilogue(const Fields& fields, DType out);
/// Those fields, without the scales, each with a space before it.
std::string epilogue_fields(const EpilogueShape& shape, DType out);

/// The definition of `struct Epilogue` (see kernels_templates/gemm/epilogue.cuh).
std::string finish_source(const EpilogueShape& shape, bool swapped, int columns_at_once);
/// The types of its extras, as template arguments.
std::string finish_parameters(const EpilogueShape& shape, int rank);

}  // namespace tilemint::ops
