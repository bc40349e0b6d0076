// The part of a Problem that says what happens to a product's accumulator, its text form, and the device code made from
// it.
#pragma once

#include <array>

#include "dispatch/operation.hpp"
#include "tilemint/gemm.hpp"

namespace tilemint::ops {

/// Positions in an EpilogueShape, which is also the order of the kernel's arguments.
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
  Extras extras;
  std::array<Operand, term::first_extra> terms{};
  Activation activation = Activation::none;
  bool gated = false;
  DType number = DType::f32;  ///< In which it works.
  std::array<std::uint8_t, 2> padding{};

  Operand& operator[](std::size_t i) { return i < terms.size() ? terms[i] : extras.list[i - terms.size()]; }
  const Operand& operator[](std::size_t i) const { return i < terms.size() ? terms[i] : extras.list[i - terms.size()]; }

  [[nodiscard]] bool is_plain() const;
  [[nodiscard]] std::string_view name_of(std::size_t index) const;
  [[nodiscard]] int count(Spread spread) const;
  [[nodiscard]] ExtraRules rules(DType out) const { return {number, DType::i64, Spread::matrix, out, true}; }
  /// The field epilogue, without the scales, and those of the user's code. Tensors are usually of type `out`.
  void fields(Fields& line, DType out);

  /// An instance of a template whose last parameters are an Epilogue (see kernels_templates/gemm/epilogue.cuh) and its
  /// terms. `name` lacks those, and its closing bracket.
  struct Instance {
    std::string_view header;
    std::string name;
    int rank;
    bool swapped = false;
    int columns_at_once = 0;
    bool portable = false;
  };
  [[nodiscard]] const Kernel& kernel(Instance instance) const;
};

/// The type in which the epilogue of an output works.
inline DType number_for(DType out) { return out == DType::f64 ? out : DType::f32; }

}  // namespace tilemint::ops
