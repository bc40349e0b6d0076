// A call of sample; see dispatch/operation.hpp.
#pragma once

#include "dispatch/operation.hpp"
#include "ops/sample/arguments.hpp"

namespace tilemint::ops {

/// The settings are arguments of the kernels, so they are no part of it.
struct SamplingProblem {
  std::int64_t rows = 0;
  std::int64_t vocab = 0;
  DType dtype{};
  DType out = DType::i64;
  std::array<std::uint8_t, 6> padding{};

  static std::string_view name() { return "sample"; }
  [[nodiscard]] bool is_empty() const { return rows == 0; }
  void fields(Fields& line);
  void check() const;
};

struct Sampling {
  class Reference;

  SamplingProblem problem;
  const SampleArguments* given = nullptr;

  static Sampling describe(const SampleArguments& given);
  void enqueue(OnlyPlan plan, Launches& to) const;
};

}  // namespace tilemint::ops
