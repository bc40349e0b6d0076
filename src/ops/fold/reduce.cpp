#include <algorithm>

#include "base/integers.hpp"
#include "base/profiler.hpp"
#include "base/tensor/dtype.hpp"
#include "driver/device_fault.hpp"
#include "ops/checks.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/fold/problem.hpp"
#include "ops/plain_launch.hpp"

namespace tilemint {
namespace ops {
namespace {

constexpr std::string_view reduce_call = "reduce";

std::int64_t power_within(std::int64_t wanted, std::int64_t most) {
  return next_power_of_two(std::clamp<std::int64_t>(wanted, 1, most));
}

/// The first five are the kernel's ReduceTiling. A thread has 64 to 128 bytes under way, or 16 single elements.
struct RowsPlan {
  std::int64_t lanes = 1;
  std::int64_t warps = 1;
  std::int64_t run = 1;
  std::int64_t steps = 1;
  std::int64_t rows = 1;
  std::int64_t pieces = 1;
  std::int64_t piece_length;

  RowsPlan(const FoldProblem& p, const Target& target) : piece_length(p.cols) {
    const auto element = static_cast<std::int64_t>(size_of(p.dtype));
    const std::int64_t bytes = p.cols * element;
    if (p.aligned && bytes >= 16) run = 16 / element;
    const std::int64_t loads = ceil_div(p.cols, run);
    if (!p.crosswise) lanes = power_within(run > 1 ? loads : ceil_div(loads, 4), 32);
    const bool are_few = p.rows < std::int64_t{32} * target.sm_count;
    if (!p.crosswise && bytes >= (are_few ? 8 << 10 : 32 << 10)) warps = 8;
    steps = power_within(ceil_div(loads, lanes * warps), run > 1 ? 8 : 16);
    if (warps == 1) rows = std::max<std::int64_t>((run > 1 ? 4 : 16) / steps, 1);

    if (warps > 1) {
      piece_length =
          round_up(std::max(std::min((64 << 10) / element, p.cols), ceil_div(p.cols, 65536)), warps * lanes * run);
    } else if (p.crosswise && p.cols > 256) {
      piece_length = std::max<std::int64_t>(ceil_div(p.cols, ceil_div(16 * target.sm_count, row_blocks(p))), 128);
    }
    pieces = p.cols == 0 ? 1 : ceil_div(p.cols, piece_length);
  }

  [[nodiscard]] std::int64_t row_blocks(const FoldProblem& p) const {
    return ceil_div(p.rows, 256 / (lanes * warps) * rows);
  }
  [[nodiscard]] ScratchParts<1> scratch(const FoldProblem& p) const {
    return {pieces > 1 ? p.rows * pieces * p.value_bytes() : 0};
  }
};

struct SegmentsPlan {
  std::int64_t step;
  std::int64_t tiles;
  ScratchParts<3> scratch;

  explicit SegmentsPlan(const FoldProblem& p) {
    const auto element = static_cast<std::int64_t>(size_of(p.dtype));
    step = stage_size(std::max(element, p.value_bytes())) - 16 / element;
    tiles = ceil_div(p.cols + p.segments + 1, step);
    scratch = {8 * (tiles + 2), tiles * p.value_bytes(), tiles * p.value_bytes()};
  }
};

struct ReduceProblem : FoldProblem {
  [[nodiscard]] bool is_empty() const { return rows == 0 || segments == 0; }

  [[nodiscard]] std::string line() const {
    return line_with(reduce_call, has_offsets() ? ""
                                  : crosswise   ? " crosswise=1"
                                                : aligned_field(aligned, rows, cols, dtype));
  }

  [[nodiscard]] std::vector<Kernel> kernels(const Target& target) const {
    if (is_empty()) return {};
    if (has_offsets()) {
      const std::string type = fmt::format(", {}", device_name_of(offsets));
      return {kernel("reduce/segments.cuh", "reduce_segments", type, true), bounds_kernel(),
              kernel("reduce/segments.cuh", "fix_up_segments", type, true)};
    }
    const RowsPlan plan(*this, target);
    const std::string tiling =
        fmt::format(", ReduceTiling{{{}, {}, {}, {}, {}}}", plan.lanes, plan.warps, plan.run, plan.steps, plan.rows);
    std::vector all{kernel("reduce/rows.cuh", "reduce_rows", tiling, true)};
    if (plan.pieces > 1) all.push_back(kernel("reduce/rows.cuh", "reduce_partials", "", false));
    return all;
  }

  [[nodiscard]] std::size_t scratch_bytes(const Target& target) const {
    return is_empty()      ? 0
           : has_offsets() ? SegmentsPlan(*this).scratch.bytes()
                           : RowsPlan(*this, target).scratch(*this).bytes();
  }

  [[nodiscard]] Trial run(StreamRef stream) const { return try_fold(*this, false, stream); }
};

void reduce_rows(StreamRef stream, ReduceProblem p, const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  Folded folded({&x, &out}, out.rank());
  folded.keep(1);
  p.rows = folded.extent(1);
  p.aligned = folded.has_aligned_rows(0);
  p.crosswise = p.cols > 1 && p.rows >= 8 && std::abs(folded.stride(0, 1)) == 1 && std::abs(x.stride(-1)) > 1;
  const LoadedKernels kernels = loaded_kernels(p, stream);
  if (options.refuse_narrowing) p.check_not_narrowed(reduce_call, kernels[0]->description);
  const RowsPlan plan(p, stream.target());
  runtime::ScratchArena arena(stream, options.scratch, plan.scratch(p).bytes(), reduce_call);
  const Tensor partials = plan.scratch(p).take(arena, 0);
  for (std::int64_t launch = 0; launch < folded.launches(); ++launch) {
    const Tensor results = folded.view(1, launch);
    launch_plain(*kernels[0], stream, {plan.row_blocks(p) * plan.pieces, 256},
                 {folded.view(0, launch), results, partials, plan.pieces, plan.piece_length, 0}, options.extras);
    const auto threads = static_cast<int>(32 * power_within(ceil_div(plan.pieces, 256), 32));
    if (plan.pieces > 1) launch_plain(*kernels[1], stream, {p.rows, threads}, {partials, plan.pieces, results});
  }
}

void reduce_segments(StreamRef stream, const ReduceProblem& p, const Tensor& x, const Tensor& out,
                     const ReduceOptions& options) {
  const LoadedKernels kernels = loaded_kernels(p, stream);
  if (options.refuse_narrowing) p.check_not_narrowed(reduce_call, kernels[0]->description);
  const auto [step, tiles, parts] = SegmentsPlan(p);
  runtime::ScratchArena arena(stream, options.scratch, parts.bytes(), reduce_call);
  const Tensor firsts = parts.take(arena, 0);
  const Tensor opening = parts.take(arena, 1);
  const Tensor closing = parts.take(arena, 2);
  const Tensor& offsets = or_absent(options.offsets, 1);
  const Tensor results = unsqueezed(out, 1);
  launch_plain(*kernels[1], stream, {ceil_div(tiles + 1, 128), 128},
               {offsets, p.cols, step, 1, firsts, tiles + 1, absent(1)});
  launch_plain(*kernels[0], stream, {tiles, 256},
               {unsqueezed(x, 0), offsets, results, step, firsts, opening, closing, 0}, options.extras);
  launch_plain(*kernels[2], stream, {ceil_div(tiles, 128), 128},
               {unsqueezed(x, 0), offsets, results, step, firsts, opening, closing, tiles}, options.extras);
}

}  // namespace

Problem parse_reduce(const Fields& fields) {
  fields.allow({"rows", "cols", "dtype", "out", "op", "segments", "offsets", "identity", "transform", "extras",
                "definitions", "link", "unaligned", "crosswise"});
  ReduceProblem p{FoldProblem::read(reduce_call, fields)};
  if (!p.has_offsets()) {
    p.crosswise = fields.flag("crosswise");
    p.aligned = !p.crosswise && read_aligned(fields, p.rows, p.cols, p.dtype);
  }
  return fixed_problem(p);
}

}  // namespace ops

void reduce(StreamRef stream, const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  using namespace ops;
  const ProfilerRange range("reduce");
  const ReduceProblem problem{FoldProblem::of(reduce_call, x, out, options.op, options.extras, options.offsets)};
  if (!problem.has_offsets()) {
    check_extents(reduce_call, {"out", out}, {"x", x}, 0, 1);
  } else if (out.rank() != 1 || out.size() != problem.segments) {
    refuse("reduce: offsets has {} entries, so out must be {}, but it is {}", problem.segments + 1, problem.segments,
           out.shape_text());
  }
  if (out.size() == 0) return;
  const driver::CallScope scope(stream.device());
  const std::array<Named, 3> tensors{{{"out", out}, {"x", x}, {"offsets", options.offsets}}};
  check_memory(reduce_call, stream, tensors, 1);
  check_scratch(reduce_call, options.scratch, tensors);
  (problem.has_offsets() ? reduce_segments(stream, problem, x, out, options)
                         : reduce_rows(stream, problem, x, out, options));
}

}  // namespace tilemint
