// The short path of a gemm() that differs from an earlier one on this thread only in where its tensors lie.
#pragma once

#include "runtime/launch.hpp"
#include "tilemint/gemm.hpp"

namespace tilemint::ops {

class RepeatedGemm {
 public:
  static constexpr std::size_t max_tensors = 12;
  using Key = std::array<std::int64_t, 40>;
  struct Record;

  RepeatedGemm(const StreamRef& stream, const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options,
               const Tensor* offsets);

  /// False, with nothing done, if the call is new or anything about its memory needs a closer look.
  [[nodiscard]] bool launch() const;

  /// Keeps the call, which was checked in full and made this one launch with the tensors in place.
  void remember(const runtime::Loaded& kernel, const driver::LaunchShape& shape, std::span<const Argument> arguments,
                bool swapped, bool swaps_scales) const;

 private:
  void add(const Tensor& tensor, std::int64_t tag);

  const StreamRef& stream_;
  Key key_{};
  std::size_t words_ = 0;  ///< More than the key holds if the call is too involved for this path.
  std::array<const Tensor*, max_tensors> tensors_{};  ///< In the order of the kernel's parameters, before any swap.
  std::size_t count_ = 0;
  std::size_t first_scale_ = 0;
  const Tensor& out_;
  Scratch scratch_;
  Record* record_ = nullptr;
};

}  // namespace tilemint::ops
