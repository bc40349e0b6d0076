#include "ops/top_k/problem.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/integers.hpp"
#include "base/tensor/dtype.hpp"
#include "ops/checks.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/user_code.hpp"

namespace tilemint::ops {
namespace {

bool is_huge(const TopProblem& p) { return p.cols > UINT32_MAX; }
std::int64_t rank_bytes(const TopProblem& p) { return is_huge(p) || size_of(p.dtype) == 8 ? 16 : 8; }

/// The number of samples among a row's first j is near a Poisson variable of mean j / spacing. These margins put the
/// chance that the threshold lets fewer than k pass, or more than the capacity, under one in a million.
void plan_filter(const TopProblem& p, TopPlan& plan) {
  // One block reads the samples and one what passes, so both are near the root of the length. In a very long row that
  // is too slow, and a survey takes as many samples as cost 2% of the row's traffic.
  const std::int64_t balanced = std::int64_t{1} << (std::bit_width(static_cast<std::uint64_t>(p.cols)) - 3) / 2;
  plan.spacing = std::min<std::int64_t>(balanced, 1024);
  plan.surveys = plan.spacing < balanced;
  plan.sample_threads = p.cols / plan.spacing > 2048 || p.k > 8 * plan.spacing ? 1024 : 256;
  const double mean = static_cast<double>(p.k) / static_cast<double>(plan.spacing);
  const double wanted = std::min(std::ceil(mean + 5 * std::sqrt(mean) + 5), static_cast<double>(p.k));
  plan.place = static_cast<std::int64_t>(wanted) - 1;
  // A thread offers only its best sample, so the threshold lies somewhat further down among all of them.
  const double threads = std::min<double>(
      plan.sample_threads, static_cast<double>(p.cols / plan.spacing));  // NOLINT(bugprone-integer-division)
  if (wanted > threads / 4) return;
  const double passed = -threads * std::log1p(-wanted / threads);
  plan.capacity = static_cast<std::int64_t>(passed + 6 * std::sqrt(passed) + 12) * plan.spacing;
  if (plan.capacity > p.cols / 4) {
    plan.capacity = 0;
    return;
  }
  plan.way = TopPlan::filtered;
  plan.scratch = {32 * p.rows, p.rows * plan.capacity * rank_bytes(p)};
}

}  // namespace

TopPlan::TopPlan(const TopProblem& p, const Target& target) {
  const bool fits_block = p.k <= (32 << 10) / rank_bytes(p);
  if (fits_block && p.cols >= 16384) plan_filter(p, *this);
  if (!fits_block) {
    way = many;
    pieces = std::clamp<std::int64_t>(std::max(ceil_div(8 * target.sm_count, p.rows), p.cols >> 30), 1,
                                      ceil_div(p.cols, 4096));
    const std::int64_t ranks = p.sorted ? p.rows * p.k * rank_bytes(p) : 0;
    scratch = {8 * p.rows * (256 * static_cast<std::int64_t>(size_of(p.dtype)) + 2 * pieces), ranks, ranks};
    return;
  }
  const std::int64_t count = way == filtered ? (place + 1) * spacing : p.cols;
  const bool are_many = p.rows >= std::int64_t{4} * target.sm_count;
  threads = p.k <= 128 && count <= (are_many ? 512 : 128)       ? 32
            : p.k <= 1024 && count <= (are_many ? 65536 : 4096) ? 256
                                                                : 1024;
}

void TopProblem::check() const {
  check_number_type(top_k_call, "x", dtype);
  check_index_type(top_k_call, "indices", index, cols - 1);
  check_size(top_k_call, rows, cols);
  if (k > cols) refuse("top_k: k is {}, but a row has only {} elements", k, cols);
}

std::string TopProblem::line() const {
  return fmt::format("top_k rows={} cols={} k={} dtype={}{}{}{}{}", rows, cols, k, name_of(dtype),
                     type_field("indices", index, DType::i64), largest ? "" : " largest=0", sorted ? "" : " sorted=0",
                     aligned_field(aligned, rows, cols, dtype));
}

std::vector<Kernel> TopProblem::kernels(const Target& target) const {
  if (rows == 0 || k == 0) return {};
  const TopPlan plan(*this, target);
  const auto kernel = [&](std::string_view name, const std::string& more = "") {
    return built_in_kernel(plan.way == TopPlan::many
                               ? "#include \"top_k/grid_select.cuh\"\n#include \"top_k/sort.cuh\"\n"
                               : "#include \"top_k/block_select.cuh\"\n",
                           fmt::format("{}<KeyedRow<{}, {}, {}>{}>", name, device_name_of(dtype), device_name_of(index),
                                       is_huge(*this), more),
                           nullptr, {"--device-int128"});
  };
  if (plan.way == TopPlan::many && sorted)
    return {kernel("radix_histogram"), kernel("gather_selected"), kernel("sort_runs"), kernel("merge_runs")};
  if (plan.way == TopPlan::many) return {kernel("radix_histogram"), kernel("gather_selected")};
  const Kernel chooser = kernel("block_select", fmt::format(", {}", plan.threads));
  if (plan.way == TopPlan::direct) return {chooser};
  std::vector all{kernel("filter_candidates", fmt::format(", {}", aligned)),
                  kernel("choose_threshold", fmt::format(", {}", plan.surveys)), chooser};
  if (plan.surveys) all.push_back(kernel("presample"));
  return all;
}

std::size_t TopProblem::scratch_bytes(const Target& target) const {
  return rows == 0 || k == 0 ? 0 : TopPlan(*this, target).scratch.bytes();
}

Problem parse_top_k(const Fields& fields) {
  fields.allow({"rows", "cols", "k", "dtype", "indices", "largest", "sorted", "unaligned"});
  TopProblem p{fields.count("rows", 1),
               fields.count("cols"),
               fields.count("k"),
               parse_dtype(fields.text("dtype")),
               fields.type("indices", DType::i64),
               fields.flag("largest", true),
               fields.flag("sorted", true)};
  p.check();
  p.aligned = read_aligned(fields, p.rows, p.cols, p.dtype);
  return fixed_problem(p);
}

}  // namespace tilemint::ops
