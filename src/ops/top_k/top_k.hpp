// A call of top_k; see dispatch/operation.hpp.
#pragma once

#include "dispatch/operation.hpp"
#include "ops/top_k/arguments.hpp"

namespace tilemint::ops {

struct TopKProblem {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t k = 0;
  DType dtype{};
  DType index = DType::i64;
  bool largest = true;
  bool sorted = true;
  bool aligned = true;  ///< Rows are dense, and start at multiples of 16 bytes.
  std::array<std::uint8_t, 3> padding{};

  static std::string_view name() { return "top_k"; }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return rows == 0 || k == 0; }

  [[nodiscard]] bool is_huge() const { return cols > UINT32_MAX; }
  /// Of a key: an element's sortable bits and its index.
  [[nodiscard]] std::int64_t key_bytes() const { return is_huge() || size_of(dtype) == 8 ? 16 : 8; }
};

/// All that a problem may be tuned to give the same result.
struct TopKPlan {
  enum Algorithm {
    block_select,  ///< One block's radix select over a whole row.
    held,          ///< The same over a row that fits the block's registers.
    filtered,      ///< The same over the candidates that pass a sampled threshold.
    grid_select,   ///< A radix select of several passes, where k is too large for a block.
  };

  Algorithm algorithm = block_select;
  int threads = 0;    ///< Of the block that selects.
  int items = 0;      ///< The most elements that one of them holds.
  bool sorts = true;  ///< Or else a held row's results are in an order that depends on the threads.
  int sample_threads = 0;
  bool presamples = false;    ///< Many blocks read the samples.
  std::int64_t spacing = 0;   ///< Of the samples.
  std::int64_t place = 0;     ///< Of the threshold among them, from 0.
  std::int64_t capacity = 0;  ///< For the candidates of a row.
  std::int64_t pieces = 0;    ///< Of a row, in grid_select.

  [[nodiscard]] std::string name() const {
    return fmt::format("filtered={:d} threads={}", algorithm == filtered, threads);
  }
  bool operator==(const TopKPlan&) const = default;
};

struct TopK {
  class Reference;

  TopKProblem problem;
  MergedDims dims{};  ///< Of x, values and indices.

  static TopK describe(const TopKArguments& given);
  static Plans<TopKPlan> plans(const TopKProblem& problem, const Target& target, Search search);
  void enqueue(const TopKPlan& plan, Launches& to) const;
};

}  // namespace tilemint::ops
