#include "ops/reduce/operator.hpp"
#include "ops/scan/arguments.hpp"

namespace tilemint {
namespace ops {
namespace {

/// How far ahead of its own tile a block prefetches: a small part of L2, so that the data is still there when needed.
constexpr std::int64_t prefetched_bytes = 8 << 20;

/// As one row if it can be, which the kernel then moves 16 bytes at a time.
Tensor flattened(const Tensor& matrix) {
  if (matrix.stride(0) != matrix.extent(1) * matrix.stride(1)) return matrix;
  return {matrix.data(), matrix.dtype(), {1, matrix.size()}, {0, matrix.stride(1)}};
}

struct Scan {
  struct Reference : OperatorReference {
    using OperatorReference::OperatorReference;

    void with_arguments(const auto& f) const {
      f(ScanArguments{x(), out(), {.op = Operator(p.op.expression()), .exclusive = p.exclusive, .offsets = offsets()}});
    }
  };

  OperatorProblem problem;
  ScanOptions options{};
  MergedDims dims{};  ///< Of out and x.

  static Scan describe(const ScanArguments& given) {
    const auto& [x, out, options] = given;
    OperatorProblem p = OperatorProblem::of(true, x, out, options.op, options.extras, options.offsets);
    check_extents(p.name(), {"out", out}, {"x", x});
    MergedDims dims({&out, &x}, x.rank() - 1);
    dims.keep(1);
    p.rows = dims.slices() == 0 ? 0 : dims.extent(1);
    p.exclusive = options.exclusive;
    return {p, options, dims};
  }

  void enqueue(OnlyPlan /*plan*/, Launches& to) const {
    const OperatorProblem& p = problem;
    const KernelRef kernel = to.kernel([&] {
      const std::string_view segments = p.has_offsets() ? "by_offsets" : p.rows > 1 ? "fixed" : "one";
      return p.kernel("scan/kernel.cuh", "scan",
                      fmt::format(", Segments::{}, {}, {}", segments, p.exclusive, device_name_of(p.offsets)), true);
    });
    if (options.refuse_narrowing) p.check_not_narrowed(kernel);
    const std::int64_t tile = blocked_tile_size(static_cast<std::int64_t>(std::max(size_of(p.dtype), size_of(p.out))));
    const std::int64_t tiles = ceil_div(p.rows * p.cols, tile);
    // The look-back tree has room for two nodes a tile, each twice as large as a value.
    const Tensor tree = to.scratch(tiles > 1 ? 4 * tiles * p.value_bytes() : 0);
    const Tensor firsts = to.scratch(p.has_offsets() ? 8 * (tiles + 2) : 0);
    const Tensor& offsets = or_absent(options.offsets, 1);
    to.for_each(dims.slices(), [&](std::int64_t i) {
      to.clear(tree);
      if (p.has_offsets()) {
        const std::int64_t threads = std::max(tiles + 1, offsets.size() / 16);  // they check the offsets too
        to.launch(to.kernel([&] { return p.partition_kernel(); }), Grid{ceil_div(threads, 128), 128},
                  {offsets, p.cols, tile, 0, firsts, tiles + 1, to.fault_word()});
      }
      to.launch(kernel, Grid{tiles, 256},
                {flattened(dims.rows(1, i)), flattened(dims.rows(0, i)), tree, p.cols, offsets, firsts,
                 prefetched_bytes / static_cast<std::int64_t>(size_of(p.dtype)), 0},
                options.extras);
    });
  }
};

}  // namespace

Problem parse_scan(const Fields::Values& values) { return parse<Scan>(values, {.op = {}, .is_scan = true}); }

}  // namespace ops

void scan(StreamRef stream, const Tensor& x, const Tensor& out, const ScanOptions& options) {
  ops::run<ops::Scan>(stream, ops::ScanArguments{x, out, options});
}

Problem scan_problem(const Tensor& x, const Tensor& out, const ScanOptions& options) {
  return ops::problem_of<ops::Scan>(ops::ScanArguments{x, out, options});
}

}  // namespace tilemint
