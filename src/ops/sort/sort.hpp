// A call of sort, sort_keys or sort_pairs; see dispatch/operation.hpp.
#pragma once

#include "dispatch/operation.hpp"
#include "ops/sort/arguments.hpp"
#include "sort/config.cuh"

namespace tilemint::ops {

using kernels::Carry;
using kernels::SweepTiling;

struct SortProblem {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t segments = -1;  ///< If there are offsets.
  DType dtype{};
  DType payload = DType::i64;  ///< Of the indices or the values.
  DType offsets = DType::i32;
  Carry carry = Carry::positions;
  bool descending = false;
  std::array<std::uint8_t, 3> padding{};

  [[nodiscard]] std::string_view name() const {
    return carry == Carry::nothing ? "sort_keys" : carry == Carry::positions ? "sort" : "sort_pairs";
  }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return rows == 0 || cols == 0; }

  [[nodiscard]] bool has_offsets() const { return segments >= 0; }
  [[nodiscard]] int key_bytes() const { return static_cast<int>(size_of(dtype)); }
  /// Of a payload between the passes of the radix sort.
  [[nodiscard]] int carried_bytes() const {
    if (carry == Carry::positions) return cols > UINT32_MAX ? 8 : 4;
    return carry == Carry::nothing ? 0 : static_cast<int>(size_of(payload));
  }
};

/// All give the same result. Segments take both algorithms, each by its length.
struct SortPlan {
  int merge_items = 0;  ///< In a thread of the merge sort; 0 if there is none.
  SweepTiling sweep{};  ///< Of the radix sort; zeros if there is none.

  [[nodiscard]] std::string name() const {
    return fmt::format("merge={} sweep={}x{}", merge_items, sweep.threads, sweep.items);
  }
  bool operator==(const SortPlan&) const = default;
};

/// The most threads in a block of the merge sort.
inline int most_merge_threads(const SortProblem& p) { return p.key_bytes() == 8 || p.has_offsets() ? 256 : 512; }

/// Matrices of the problem's extents. Those that it has no use for are absent.
struct SortTensors {
  Tensor keys;
  Tensor keys_out;
  Tensor values;
  Tensor values_out;
  Tensor offsets = absent(1);
};

void enqueue_sort(const SortProblem& problem, const SortPlan& plan, const SortTensors& tensors, Launches& to);

struct Sort {
  class Reference;

  SortProblem problem;
  Tensor offsets = absent(1);
  MergedDims dims{};  ///< Of the first four of SortTensors.

  static Sort describe(const SortArguments& given);
  static Sort describe(const SortKeysArguments& given);
  static Sort describe(const SortPairsArguments& given);
  static Plans<SortPlan> plans(const SortProblem& problem, const Target& target, Search search);
  void enqueue(const SortPlan& plan, Launches& to) const;
};

}  // namespace tilemint::ops
