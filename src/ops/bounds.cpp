// lower_bound and upper_bound.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/integers.hpp"
#include "base/profiler.hpp"
#include "base/tensor/dtype.hpp"
#include "driver/device_fault.hpp"
#include "ops/checks.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/folded.hpp"
#include "ops/plain_launch.hpp"
#include "ops/sample_rows.hpp"
#include "ops/search.hpp"
#include "ops/user_code.hpp"
#include "tilemint/search.hpp"

namespace tilemint {
namespace ops {
namespace {

/// The blocks of 512 threads on a multiprocessor. These three targets hold 2048 threads, and all at least 1536.
std::int64_t resident_blocks(const Target& target) {
  return target.capability == 80 || target.capability == 90 || target.capability == 100 ? 4 : 3;
}

struct BoundsProblem {
  std::int64_t cols;
  std::int64_t values;
  DType dtype;
  DType out;
  bool upper;
  std::array<std::uint8_t, 5> padding{};

  [[nodiscard]] std::string_view call() const { return upper ? "upper_bound" : "lower_bound"; }

  void check() const {
    check_number_type(call(), "sorted", dtype);
    check_index_type(call(), "out", out, cols);
    check_size(call(), 1, std::max(cols, values));
  }

  /// Each block fetches its own pivots, which pays only over many searches.
  [[nodiscard]] int depth(const Target& target) const {
    return cols >= 4096 && values >= std::int64_t{8192} * target.sm_count ? 12 : 0;
  }

  [[nodiscard]] std::int64_t span() const { return next_power_of_two(cols); }
  [[nodiscard]] std::int64_t key_bytes() const { return size_of(dtype) == 8 ? 8 : 4; }

  /// Of the distance between marks: at least a line of the cache, and so far that they take at most 8 MiB. A mark costs
  /// one miss and saves each search several, so there are none if the searches are fewer, or L2 holds the elements.
  [[nodiscard]] int mark_shift(const Target& target) const {
    const auto element = static_cast<std::int64_t>(size_of(dtype));
    const std::int64_t distance = std::max(128 / element, span() / ((8 << 20) / key_bytes()));
    const bool pays = depth(target) > 0 && cols * element >= 32 << 20 && values >= cols / distance;
    return pays ? std::countr_zero(static_cast<std::uint64_t>(distance)) : 63;
  }
  [[nodiscard]] std::int64_t marks(const Target& target) const { return cols >> mark_shift(target); }
  [[nodiscard]] ScratchParts<1> scratch(const Target& target) const { return {marks(target) * key_bytes()}; }

  [[nodiscard]] std::string line() const {
    return fmt::format("{} cols={} values={} dtype={}{}", call(), cols, values, name_of(dtype),
                       type_field("out", out, DType::i64));
  }

  [[nodiscard]] std::vector<Kernel> kernels(const Target& target) const {
    if (values == 0) return {};
    const std::string source = "#include \"search/bounds.cuh\"\n";
    std::vector all{built_in_kernel(source, fmt::format("find_bounds<{}, {}, {}, {}>", device_name_of(dtype),
                                                        device_name_of(out), depth(target), resident_blocks(target)))};
    if (marks(target) > 0)
      all.push_back(built_in_kernel(source, fmt::format("gather_fence_keys<{}>", device_name_of(dtype))));
    return all;
  }

  [[nodiscard]] std::size_t scratch_bytes(const Target& target) const { return scratch(target).bytes(); }
  [[nodiscard]] Trial run(StreamRef stream) const;
};

void find_bounds(StreamRef stream, const Tensor& sorted, const Tensor& values, const Tensor& out, bool upper,
                 const BoundsOptions& options = {}) {
  BoundsProblem p{sorted.size(), 0, sorted.dtype(), out.dtype(), upper};
  check_rank(p.call(), {"sorted", sorted}, 1, "[elements]");
  check_type(p.call(), {"values", values}, sorted.dtype());
  check_extents(p.call(), {"out", out}, {"values", values});
  p.check();
  if (out.size() == 0) return;
  const driver::CallScope scope(stream.device());
  const std::array<Named, 3> tensors{{{"out", out}, {"sorted", sorted}, {"values", values}}};
  check_memory(p.call(), stream, tensors, 1);
  check_scratch(p.call(), options.scratch, tensors);
  Folded folded({&out, &values}, out.rank());
  folded.keep(2);
  p.values = folded.extent(1) * folded.extent(2);
  const LoadedKernels kernels = loaded_kernels(p, stream);
  const Target& target = stream.target();
  runtime::ScratchArena arena(stream, options.scratch, p.scratch_bytes(target), p.call());
  const Tensor marks = p.scratch(target).take(arena, 0);
  const int shift = p.mark_shift(target);
  if (marks.size() > 0)
    launch_plain(*kernels[1], stream, {ceil_div(p.marks(target), 256), 256}, {sorted, marks, shift});
  const Grid grid =
      p.depth(target) > 0 ? Grid{resident_blocks(target) * target.sm_count, 512} : Grid{ceil_div(p.values, 128), 128};
  for (std::int64_t i = 0; i < folded.launches(); ++i) {
    launch_plain(*kernels[0], stream, grid,
                 {sorted, folded.view(1, i, false), folded.view(0, i, false), upper, p.span(), marks, shift});
  }
}

Trial BoundsProblem::run(StreamRef stream) const {
  SampleRows sorted(stream, dtype, 1, cols, true, 1);
  std::vector<double> elements = sorted.values(0);
  std::ranges::sort(elements);
  sorted.assign([&](std::int64_t i) { return elements[i]; }, cols);
  const SampleRows wanted(stream, dtype, 1, values, true, 2);
  SampleRows found(stream, out, 1, values, true);
  const auto error_at = [&](std::int64_t i) {
    const auto [first, last] = std::equal_range(elements.begin(), elements.end(), wanted(0, i));
    return found(0, i) == static_cast<double>((upper ? last : first) - elements.begin()) ? 0 : HUGE_VAL;
  };
  Trial trial = try_calls(
      stream, [&] { find_bounds(stream, sorted.row(), wanted.row(), found.row(), upper); },
      [&] {
        found.download();
        return worst_of_rows(values, 1, error_at);
      });
  trial.bytes = bytes_of(wanted.row()) + bytes_of(found.row());
  return trial;
}

}  // namespace

Problem parse_bounds(bool upper, const Fields& fields) {
  fields.allow({"cols", "values", "dtype", "out"});
  const BoundsProblem problem{fields.count("cols"), fields.count("values"), parse_dtype(fields.text("dtype")),
                              fields.type("out", DType::i64), upper};
  problem.check();
  return fixed_problem(problem);
}

}  // namespace ops

void lower_bound(StreamRef stream, const Tensor& sorted, const Tensor& values, const Tensor& out,
                 const BoundsOptions& options) {
  const ProfilerRange range("lower_bound");
  ops::find_bounds(stream, sorted, values, out, false, options);
}
void upper_bound(StreamRef stream, const Tensor& sorted, const Tensor& values, const Tensor& out,
                 const BoundsOptions& options) {
  const ProfilerRange range("upper_bound");
  ops::find_bounds(stream, sorted, values, out, true, options);
}

}  // namespace tilemint
