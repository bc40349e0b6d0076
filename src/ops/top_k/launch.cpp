#include "ops/sort/sort.hpp"
#include "ops/top_k/top_k.hpp"

namespace tilemint::ops {
namespace {

/// The launches of one slice.
struct Selection {
  const TopKProblem& p;
  const TopKPlan& plan;
  Launches& to;
  Tensor x, values, indices;

  /// `more` follow the template's first argument.
  [[nodiscard]] auto named(std::string_view header, std::string_view name, const auto&... more) const {
    return [=, this] {
      const std::string text =
          fmt::format("{}<KeyedRow<{}, {}, {}>", name, device_name_of(p.dtype), device_name_of(p.index), p.is_huge());
      return built_in_kernel(header, (text + ... + fmt::format(", {}", more)) + ">",
                             {.compiler_options = {"--device-int128"}});
    };
  }

  void in_registers() const {
    to.launch(to.kernel(named("top_k/block_select.cuh", "held_select", plan.threads, plan.items, plan.sorts)),
              Grid{p.rows, plan.threads}, {x, p.largest, values, indices});
  }

  void in_a_block() const {
    const bool filters = plan.algorithm == TopKPlan::filtered;
    const Tensor thresholds = to.scratch(filters ? 32 * p.rows : 0);
    const Tensor candidates = to.scratch(p.rows * plan.capacity * p.key_bytes());
    if (filters) {
      constexpr std::string_view header = "top_k/filter.cuh";
      const std::int64_t tiles = ceil_div(p.cols, 4096);
      if (plan.presamples)
        to.launch(to.kernel(named(header, "presample")), Grid{p.rows * 128, 256},
                  {x, p.largest, plan.spacing, candidates, plan.capacity});
      to.launch(to.kernel(named(header, "choose_threshold", plan.presamples)), Grid{p.rows, plan.sample_threads},
                {x, p.largest, plan.spacing, plan.place, thresholds, candidates, plan.capacity});
      to.launch(to.main_kernel(named(header, "filter_candidates", p.aligned)), Grid{p.rows * tiles, 256},
                {x, p.largest, tiles, thresholds, candidates, plan.capacity});
    }
    to.launch(to.kernel(named("top_k/block_select.cuh", "block_select", plan.threads)),
              Grid{std::min<std::int64_t>(p.rows, INT32_MAX), plan.threads},
              {x, p.largest, values, indices, thresholds, candidates, plan.capacity});
  }

  void in_a_grid() const {
    constexpr std::string_view header = "top_k/grid_select.cuh";
    const auto digits = static_cast<std::int64_t>(size_of(p.dtype));
    const Tensor histograms = to.scratch(8 * p.rows * (256 * digits + 2 * plan.pieces));
    const Grid by_piece{p.rows * plan.pieces, 256};
    to.clear(histograms);
    to.for_each(digits + 1, [&](std::int64_t pass) {
      to.launch(to.kernel(named(header, "radix_histogram")), by_piece,
                {x, p.largest, histograms, plan.pieces, p.k, pass});
    });
    to.launch(to.kernel(named(header, "gather_selected")), by_piece,
              {x, p.largest, values, indices, histograms, plan.pieces});
    if (!p.sorted) return;
    // They are in the row's order, so a stable sort leaves the lowest index first among ties.
    const SortProblem pairs{.rows = p.rows,
                            .cols = p.k,
                            .dtype = p.dtype,
                            .payload = p.index,
                            .carry = Carry::values,
                            .descending = p.largest};
    enqueue_sort(pairs, default_plan<Sort>(pairs, to.target()), {values, values, indices, indices}, to);
  }
};

}  // namespace

void TopK::enqueue(const TopKPlan& plan, Launches& to) const {
  to.for_each(dims.slices(), [&](std::int64_t i) {
    const Selection selection{problem, plan, to, dims.rows(0, i), dims.rows(1, i), dims.rows(2, i)};
    if (plan.algorithm == TopKPlan::held) return selection.in_registers();
    plan.algorithm == TopKPlan::grid_select ? selection.in_a_grid() : selection.in_a_block();
  });
}

}  // namespace tilemint::ops
