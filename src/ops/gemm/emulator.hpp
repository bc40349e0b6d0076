// A product of f64 or f32 on the 8-bit tensor cores, by the Ozaki scheme II. docs/f64.md describes the method.
#pragma once

#include "dispatch/operation.hpp"
#include "gemm/config.cuh"

namespace tilemint::ops {

inline constexpr std::string_view emulation_header = "emulation/products.cuh";

/// A problem's scratch_limit, from its options; 0 if it is not emulated.
std::int64_t emulation_limit(std::string_view call, bool emulate, std::uint64_t given);
void emulation_fields(Fields& line, std::int64_t& scratch_limit);

struct EmulatedProduct {
  DType dtype;
  std::int64_t batch;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::int64_t scratch_limit;
  kernels::Band band{};

  /// More than the limit if even the smallest pieces do not fit.
  [[nodiscard]] std::int64_t scratch_bytes() const;
  /// Whether it is faster than the native product, or the setting asks for it anyway.
  [[nodiscard]] bool pays(const Target& target) const;
};

/// The tensors have the same batch dimensions.
struct EmulatedCall {
  Tensor a;
  Tensor b;
  Tensor out;
  Tensor moduli;  ///< One word, or absent.
  /// An instance of `rebuild`, with the epilogue, and what adds the epilogue's arguments.
  std::function<Kernel()> rebuild_kernel;
  std::function<void(ArgumentList&)> add_terms;
};

/// Gives a word on the device with the number of matrices that are left for the native product: all or none.
Tensor enqueue_emulated(const EmulatedProduct& product, const EmulatedCall& call, Launches& to);

}  // namespace tilemint::ops
