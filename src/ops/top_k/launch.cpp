#include <algorithm>

#include "base/integers.hpp"
#include "base/profiler.hpp"
#include "driver/device_fault.hpp"
#include "ops/checks.hpp"
#include "ops/fixed_problem.hpp"
#include "ops/folded.hpp"
#include "ops/top_k/problem.hpp"
#include "tilemint/search.hpp"

namespace tilemint {
namespace ops {
namespace {

struct Launch {
  StreamRef stream;
  const TopProblem& p;
  const TopPlan& plan;
  const LoadedKernels& kernels;
  const std::array<Tensor, 3>& scratch;
  Tensor x, values, indices;

  void few() const {
    const auto& [sieves, kept, unused] = scratch;
    if (plan.way == TopPlan::filtered) {
      const std::int64_t tiles = ceil_div(p.cols, 4096);
      if (plan.surveys)
        launch_plain(*kernels[3], stream, {p.rows * 128, 256}, {x, p.largest, plan.spacing, kept, plan.capacity});
      launch_plain(*kernels[1], stream, {p.rows, plan.sample_threads},
                   {x, p.largest, plan.spacing, plan.place, sieves, kept, plan.capacity});
      launch_plain(*kernels[0], stream, {p.rows * tiles, 256}, {x, p.largest, tiles, sieves, kept, plan.capacity});
    }
    launch_plain(*kernels[plan.way == TopPlan::filtered ? 2 : 0], stream,
                 {std::min<std::int64_t>(p.rows, INT32_MAX), plan.threads},
                 {x, p.largest, values, indices, sieves, kept, plan.capacity});
  }

  void many() const {
    constexpr std::int64_t sorted_run = 2048;
    const Grid by_piece{p.rows * plan.pieces, 256};
    clear(stream, scratch[0]);
    for (std::size_t known = 0; known <= size_of(p.dtype); ++known)
      launch_plain(*kernels[0], stream, by_piece, {x, p.largest, scratch[0], plan.pieces, p.k, known});
    launch_plain(*kernels[1], stream, by_piece,
                 {x, p.largest, values, indices, scratch[0], plan.pieces, p.sorted, scratch[1]});
    if (!p.sorted) return;
    launch_plain(*kernels[2], stream, {p.rows * ceil_div(p.k, sorted_run), 1024}, {scratch[1], p.k});
    for (std::int64_t width = sorted_run, from = 1; width < p.k; width *= 2, from = 3 - from) {
      launch_plain(*kernels[3], stream, {p.rows * ceil_div(p.k, 256), 256},
                   {x, p.largest, values, indices, scratch.at(from), scratch.at(3 - from), width});
    }
  }
};

}  // namespace
}  // namespace ops

void top_k(StreamRef stream, const Tensor& x, const Tensor& values, const Tensor& indices, const TopKOptions& options) {
  using namespace ops;
  const ProfilerRange range("top_k");
  check_has_rows(top_k_call, {"x", x});
  if (values.rank() != x.rank() ||
      !std::ranges::equal(values.extents().first(x.rank() - 1), x.extents().first(x.rank() - 1)))
    refuse("top_k: x is {}, and values is {}; all but their last extents must match", x.shape_text(),
           values.shape_text());
  check_type(top_k_call, {"values", values}, x.dtype());
  check_extents(top_k_call, {"indices", indices}, {"values", values});
  Folded folded({&x, &values, &indices}, x.rank() - 1);
  folded.keep(1);
  const TopProblem problem{folded.extent(1), x.extent(-1),    values.extent(-1), x.dtype(),
                           indices.dtype(),  options.largest, options.sorted,    folded.has_aligned_rows(0)};
  problem.check();
  if (values.size() == 0) return;
  const driver::CallScope scope(stream.device());
  const std::array<Named, 3> tensors{{{"values", values}, {"indices", indices}, {"x", x}}};
  check_memory(top_k_call, stream, tensors, 2);
  check_scratch(top_k_call, options.scratch, tensors);

  const LoadedKernels kernels = loaded_kernels(problem, stream);
  const TopPlan plan(problem, stream.target());
  runtime::ScratchArena arena(stream, options.scratch, plan.scratch.bytes(), top_k_call);
  const std::array scratch{plan.scratch.take(arena, 0), plan.scratch.take(arena, 1), plan.scratch.take(arena, 2)};
  for (std::int64_t i = 0; i < folded.launches(); ++i) {
    const Launch launch{stream,           problem, plan, kernels, scratch, folded.view(0, i), folded.view(1, i),
                        folded.view(2, i)};
    plan.way == TopPlan::many ? launch.many() : launch.few();
  }
}

}  // namespace tilemint
