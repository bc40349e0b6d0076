#include "ops/reduce/arguments.hpp"
#include "ops/reduce/operator.hpp"

namespace tilemint {
namespace ops {
namespace {

std::int64_t power_within(std::int64_t wanted, std::int64_t most) {
  return next_power_of_two(std::clamp<std::int64_t>(wanted, 1, most));
}

/// The first five are the kernel's ReduceTiling. A thread has 64 to 128 bytes in flight, or 16 single elements.
struct RowTiles {
  std::int64_t lanes = 1;
  std::int64_t warps = 1;
  std::int64_t vector = 1;
  std::int64_t loads = 1;
  std::int64_t rows = 1;
  std::int64_t pieces = 1;
  std::int64_t piece_length;

  RowTiles(const OperatorProblem& p, const Target& target) : piece_length(p.cols) {
    const auto element = static_cast<std::int64_t>(size_of(p.dtype));
    const std::int64_t bytes = p.cols * element;
    if (p.aligned && bytes >= 16) vector = 16 / element;
    const std::int64_t count = ceil_div(p.cols, vector);
    if (!p.crosswise) lanes = power_within(vector > 1 ? count : ceil_div(count, 4), 32);
    const bool are_few = p.rows < std::int64_t{32} * target.sm_count;
    if (!p.crosswise && bytes >= (are_few ? 8 << 10 : 32 << 10)) warps = 8;
    loads = power_within(ceil_div(count, lanes * warps), vector > 1 ? 8 : 16);
    if (warps == 1) rows = std::max<std::int64_t>((vector > 1 ? 4 : 16) / loads, 1);

    if (warps > 1) {
      piece_length =
          round_up(std::max(std::min((64 << 10) / element, p.cols), ceil_div(p.cols, 65536)), warps * lanes * vector);
    } else if (p.crosswise && p.cols > 256) {
      piece_length = std::max<std::int64_t>(ceil_div(p.cols, ceil_div(16 * target.sm_count, row_blocks(p))), 128);
    }
    pieces = p.cols == 0 ? 1 : ceil_div(p.cols, piece_length);
  }

  [[nodiscard]] std::int64_t row_blocks(const OperatorProblem& p) const {
    return ceil_div(p.rows, 256 / (lanes * warps) * rows);
  }
};

struct Reduce {
  struct Reference : OperatorReference {
    using OperatorReference::OperatorReference;

    void with_arguments(const auto& f) const {
      f(ReduceArguments{x(), out(), {.op = Operator(p.op.expression()), .offsets = offsets()}});
    }
  };

  OperatorProblem problem;
  ReduceOptions options{};
  MergedDims dims{};  ///< Of x and out.

  static Reduce describe(const ReduceArguments& given) {
    const auto& [x, out, options] = given;
    OperatorProblem p = OperatorProblem::of(false, x, out, options.op, options.extras, options.offsets);
    if (p.has_offsets()) {
      if (out.rank() != 1 || out.size() != p.segments)
        refuse("reduce: offsets has {} entries, so out must be {}, but it is {}", p.segments + 1, p.segments,
               out.shape_text());
      return {p, options, MergedDims({&x, &out}, 0)};
    }
    check_extents(p.name(), {"out", out}, {"x", x}, 0, 1);
    MergedDims dims({&x, &out}, out.rank());
    dims.keep(1);
    p.rows = out.size() == 0 ? 0 : dims.extent(1);
    p.aligned = dims.has_aligned_rows(0);
    p.crosswise = p.cols > 1 && p.rows >= 8 && std::abs(dims.stride(0, 1)) == 1 && std::abs(x.stride(-1)) > 1;
    return {p, options, dims};
  }

  void enqueue(OnlyPlan /*plan*/, Launches& to) const {
    problem.has_offsets() ? enqueue_segments(to) : enqueue_rows(to);
  }

  void enqueue_rows(Launches& to) const {
    constexpr std::string_view header = "reduce/rows.cuh";
    const OperatorProblem& p = problem;
    const RowTiles t(p, to.target());
    const KernelRef kernel = to.kernel([&] {
      return p.kernel(header, "reduce_rows",
                      fmt::format(", ReduceTiling{{{}, {}, {}, {}, {}}}", t.lanes, t.warps, t.vector, t.loads, t.rows),
                      true);
    });
    if (options.refuse_narrowing) p.check_not_narrowed(kernel);
    const Tensor partials = to.scratch(t.pieces > 1 ? p.rows * t.pieces * p.value_bytes() : 0);
    to.for_each(dims.slices(), [&](std::int64_t i) {
      const Tensor out = dims.rows(1, i);
      to.launch(kernel, Grid{t.row_blocks(p) * t.pieces, 256},
                {dims.rows(0, i), out, partials, t.pieces, t.piece_length, 0}, options.extras);
      if (t.pieces == 1) return;
      to.launch(to.kernel([&] { return p.kernel(header, "reduce_partials", "", false); }),
                Grid{p.rows, static_cast<int>(32 * power_within(ceil_div(t.pieces, 256), 32))},
                {partials, t.pieces, out});
    });
  }

  /// By merge path: each tile takes an equal share of the elements and the offsets together.
  void enqueue_segments(Launches& to) const {
    const OperatorProblem& p = problem;
    const auto named = [&](std::string_view name) {
      return [&p, name] {
        return p.kernel("reduce/segments.cuh", name, fmt::format(", {}", device_name_of(p.offsets)), true);
      };
    };
    const auto element = static_cast<std::int64_t>(size_of(p.dtype));
    const std::int64_t step = blocked_tile_size(std::max(element, p.value_bytes())) - 16 / element;
    const std::int64_t tiles = ceil_div(p.cols + p.segments + 1, step);
    const Tensor firsts = to.scratch(8 * (tiles + 2));
    const Tensor opening = to.scratch(tiles * p.value_bytes());
    const Tensor closing = to.scratch(tiles * p.value_bytes());
    const Tensor& offsets = or_absent(options.offsets, 1);
    const Tensor x = dims.rows(0, 0);
    const Tensor out = dims.rows(1, 0).transposed();
    to.launch(to.kernel([&] { return p.partition_kernel(); }), Grid{ceil_div(tiles + 1, 128), 128},
              {offsets, p.cols, step, 1, firsts, tiles + 1, absent(1)});
    const KernelRef kernel = to.main_kernel(named("reduce_segments"));
    if (options.refuse_narrowing) p.check_not_narrowed(kernel);
    to.launch(kernel, Grid{tiles, 256}, {x, offsets, out, step, firsts, opening, closing, 0}, options.extras);
    to.launch(to.kernel(named("fix_up_segments")), Grid{ceil_div(tiles, 128), 128},
              {x, offsets, out, step, firsts, opening, closing, tiles}, options.extras);
  }
};

}  // namespace

Problem parse_reduce(const Fields::Values& values) { return parse<Reduce>(values); }

}  // namespace ops

void reduce(StreamRef stream, const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  ops::run<ops::Reduce>(stream, ops::ReduceArguments{x, out, options});
}

Problem reduce_problem(const Tensor& x, const Tensor& out, const ReduceOptions& options) {
  return ops::problem_of<ops::Reduce>(ops::ReduceArguments{x, out, options});
}

}  // namespace tilemint
