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

constexpr std::string_view scan_call = "scan";

/// How far ahead of its own tile a block prefetches: a small part of L2, so that the data is still there when needed.
constexpr std::int64_t prefetched_bytes = 8 << 20;

struct ScanProblem : FoldProblem {
  [[nodiscard]] std::int64_t tile() const {
    return stage_size(static_cast<std::int64_t>(std::max(size_of(dtype), size_of(out))));
  }
  [[nodiscard]] std::int64_t tiles() const { return ceil_div(rows * cols, tile()); }

  /// The tree has room for two nodes a tile, each twice as large as a value.
  [[nodiscard]] ScratchParts<2> scratch() const {
    return {tiles() > 1 ? 4 * tiles() * value_bytes() : 0, has_offsets() && cols > 0 ? 8 * (tiles() + 2) : 0};
  }

  [[nodiscard]] std::string line() const { return line_with(scan_call, exclusive ? " exclusive=1" : ""); }

  [[nodiscard]] std::vector<Kernel> kernels(const Target& /*target*/) const {
    if (tiles() == 0) return {};
    const std::string_view kind = has_offsets() ? "by_offsets" : rows > 1 ? "fixed" : "one";
    std::vector all{kernel("scan/kernel.cuh", "scan",
                           fmt::format(", Segments::{}, {}, {}", kind, exclusive, device_name_of(offsets)), true)};
    if (has_offsets()) all.push_back(bounds_kernel());
    return all;
  }

  [[nodiscard]] std::size_t scratch_bytes(const Target& /*target*/) const { return scratch().bytes(); }
  [[nodiscard]] Trial run(StreamRef stream) const { return try_fold(*this, true, stream); }
};

/// As one row if it can be, which the kernel then moves 16 bytes at a time.
Tensor flattened(const Tensor& matrix) {
  if (matrix.stride(0) != matrix.extent(1) * matrix.stride(1)) return matrix;
  return {matrix.data(), matrix.dtype(), {1, matrix.size()}, {0, matrix.stride(1)}};
}

}  // namespace

Problem parse_scan(const Fields& fields) {
  fields.allow({"rows", "cols", "dtype", "out", "op", "exclusive", "segments", "offsets", "identity", "transform",
                "extras", "definitions", "link"});
  ScanProblem problem{FoldProblem::read(scan_call, fields)};
  problem.exclusive = fields.flag("exclusive");
  return fixed_problem(problem);
}

}  // namespace ops

void scan(StreamRef stream, const Tensor& x, const Tensor& out, const ScanOptions& options) {
  using namespace ops;
  const ProfilerRange range("scan");
  ScanProblem p{FoldProblem::of(scan_call, x, out, options.op, options.extras, options.offsets)};
  check_extents(scan_call, {"out", out}, {"x", x});
  if (out.size() == 0) return;
  const driver::CallScope scope(stream.device());
  check_memory(scan_call, stream, std::array<Named, 2>{{{"out", out}, {"offsets", options.offsets}}}, 1);
  check_memory(scan_call, stream, std::array<Named, 2>{{{"out", out}, {"x", x}}}, 1, InPlace::allowed);
  check_scratch(scan_call, options.scratch,
                std::array<Named, 3>{{{"out", out}, {"x", x}, {"offsets", options.offsets}}});
  Folded folded({&out, &x}, x.rank() - 1);
  folded.keep(1);
  p.rows = folded.extent(1);
  p.exclusive = options.exclusive;

  const LoadedKernels kernels = loaded_kernels(p, stream);
  if (options.refuse_narrowing) p.check_not_narrowed(scan_call, kernels[0]->description);
  runtime::ScratchArena arena(stream, options.scratch, p.scratch().bytes(), scan_call);
  const Tensor tree = p.scratch().take(arena, 0);
  const Tensor firsts = p.scratch().take(arena, 1);
  const Tensor& offsets = or_absent(options.offsets, 1);
  for (std::int64_t launch = 0; launch < folded.launches(); ++launch) {
    clear(stream, tree);
    if (p.has_offsets()) {
      const std::int64_t threads = std::max(p.tiles() + 1, offsets.size() / 16);  // they check the offsets too
      launch_plain(*kernels[1], stream, {ceil_div(threads, 128), 128},
                   {offsets, p.cols, p.tile(), 0, firsts, p.tiles() + 1, driver::fault_word(stream.device())});
    }
    launch_plain(*kernels[0], stream, {p.tiles(), 256},
                 {flattened(folded.view(1, launch)), flattened(folded.view(0, launch)), tree, p.cols, offsets, firsts,
                  prefetched_bytes / static_cast<std::int64_t>(size_of(p.dtype)), 0},
                 options.extras);
  }
}

}  // namespace tilemint
