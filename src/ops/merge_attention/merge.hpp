// The merging of partial results: as an operation, and as the second kernel of split-KV.
#pragma once

#include "dispatch/operation.hpp"

namespace tilemint::ops {

struct MergeProblem {
  std::int64_t parts = 0;
  std::int64_t rows = 0;
  std::int64_t dim = 0;
  DType dtype{};
  DType out{};
  std::array<std::uint8_t, 6> padding{};

  static std::string_view name() { return "merge_attention"; }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return rows == 0; }
};

/// As kernels_templates/attention/merge.cuh takes them.
struct Partials {
  Tensor outs = absent(5);
  Tensor lses = absent(5);
  Tensor counts = absent(4);
};

/// Whether each query gets a block, which then loads all its parts at once.
bool merges_deep(std::int64_t rows, std::int64_t parts, const Target& target);

void enqueue_merge(const MergeProblem& problem, bool deep, const Partials& partials, const Tensor& offsets,
                   const Tensor& out, const Tensor& lse, Launches& to);

}  // namespace tilemint::ops
