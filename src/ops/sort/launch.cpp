#include "ops/sort/sort.hpp"
#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace {

using kernels::radix;
using kernels::window_size;

std::string_view carry_name(Carry carry) {
  return std::array{"nothing", "positions", "values"}.at(static_cast<std::size_t>(carry));
}

class Sorter {
 public:
  Sorter(const SortProblem& problem, const SortPlan& plan, const SortTensors& tensors, Launches& to)
      : p_(problem), plan_(plan), t_(tensors), to_(to) {}

  void enqueue() const {
    to_.clear(zeroed_);
    if (p_.has_offsets()) {
      const std::int64_t threads = std::max(windows_, p_.segments / 16);  // they check the offsets too
      to_.launch(to_.kernel("sort/segments.cuh", "find_segments<{}>", device_name_of(p_.offsets)),
                 Grid{ceil_div(threads, 128), 128}, {t_.offsets, p_.cols, segments_, is_bad(), to_.fault_word()});
    }
    if (sweeps_) radix_sort();
    if (plan_.merge_items > 0) merge_sort();
  }

 private:
  [[nodiscard]] Tensor is_bad() const { return p_.has_offsets() ? zeroed_ : absent(1); }

  void merge_sort() const {
    const int items = plan_.merge_items;
    const KernelRef kernel = to_.kernel([&] {
      return built_in_kernel("sort/merge_sort.cuh",
                             fmt::format("merge_sort<{}, Carry::{}, {}, {}, {}, {}, {}>", device_name_of(p_.dtype),
                                         carry_name(p_.carry), device_name_of(payload_), items, most_merge_threads(p_),
                                         p_.has_offsets(), device_name_of(p_.offsets)),
                             {.compiler_options = {"--device-int128"}});
    });
    const std::int64_t team = ceil_div(p_.has_offsets() ? 2 * window_size : p_.cols, items);
    const std::int64_t rows = std::clamp<std::int64_t>(p_.rows / to_.target().sm_count, 1, ceil_div(100, team));
    const auto threads = static_cast<int>(round_up(rows * team, 32));
    const std::int64_t filled = p_.has_offsets() ? 1 : threads / team;
    to_.launch(
        kernel,
        Grid{
            p_.has_offsets() ? windows_ : ceil_div(p_.rows, filled), threads, 1,
            threads * items * std::max(kernels::composite_bytes(p_.key_bytes(), p_.has_offsets()), p_.carried_bytes())},
        {t_.keys, t_.keys_out, t_.values, t_.values_out, filled, t_.offsets, segments_, is_bad(), p_.descending});
  }

  /// A single pass cannot work in place, so it reads a copy of an input that is an output too.
  [[nodiscard]] Tensor unaliased(const Tensor& input, const Tensor& spare) const {
    const KernelRef copy = to_.kernel([&] { return runtime::copy_kernel(spare.dtype(), 2, false); });
    if (input.data() != t_.keys_out.data() && input.data() != t_.values_out.data()) return input;
    to_.launch(copy, {input, spare});
    return spare;
  }

  void radix_sort() const {
    const Tensor histograms = zeroed_.slice(0, 1, 1 + histogram_words_);
    const Tensor states = zeroed_.slice(0, 1 + histogram_words_, zeroed_.size());
    const std::int64_t chunks =
        std::clamp<std::int64_t>(4 * to_.target().sm_count / p_.rows, 1, ceil_div(p_.cols, 8192));
    const std::int64_t chunk =
        p_.has_offsets() ? 1 << 15 : std::min<std::int64_t>(round_up(ceil_div(p_.cols, chunks), 512), 1 << 30);
    const std::int64_t in_row = ceil_div(p_.cols, chunk);
    to_.launch(to_.kernel(header, "digit_histograms<{}, {}>", device_name_of(p_.dtype), device_name_of(count_)),
               Grid{p_.has_offsets() ? windows_ : p_.rows * in_row, 512},
               {t_.keys, histograms, in_row, chunk, segments_, is_bad()});

    // The passes alternate between scratch and the outputs, so that the inputs may be the outputs. Indices are narrower
    // until the last pass, and so alternate within scratch.
    const DType carried = unsigned_of(static_cast<std::size_t>(p_.carried_bytes()));
    const auto spare = [&](DType dtype, bool is_needed) {
      return to_.scratch(dtype, {is_needed ? p_.rows : 0, p_.cols});
    };
    const bool is_narrower = p_.carry != Carry::nothing && carried != payload_;
    const std::array keys{spare(p_.dtype, true), t_.keys_out};
    const std::array values{spare(carried, p_.carry != Carry::nothing),
                            is_narrower ? spare(carried, p_.key_bytes() > 2) : t_.values_out};
    const SweepTiling& tiling = plan_.sweep;
    const int passes = p_.key_bytes();
    const Tensor first_keys = passes == 1 ? unaliased(t_.keys, keys[0]) : t_.keys;
    const Tensor first_values = passes == 1 && p_.carry == Carry::values ? unaliased(t_.values, values[0]) : t_.values;
    for (int pass = 0; pass < passes; ++pass) {
      const bool is_last = pass == passes - 1;
      const Carry carry = pass > 0 && p_.carry == Carry::positions ? Carry::values : p_.carry;
      const KernelRef kernel = to_.kernel(header, "onesweep<{}, Carry::{}, {}, {}, {}, SweepTiling{{{}, {}, {}, {}}}>",
                                          device_name_of(p_.dtype), carry_name(carry), device_name_of(carried),
                                          device_name_of(is_last ? payload_ : carried), device_name_of(count_),
                                          tiling.threads, tiling.items, tiling.resident, tiling.look_back);
      to_.launch(kernel, Grid{tiles_, tiling.threads, 1, tiling.shared_bytes(p_.key_bytes() + p_.carried_bytes())},
                 {pass == 0 ? first_keys : keys.at(1 - pass % 2), is_last ? t_.keys_out : keys.at(pass % 2),
                  pass == 0 ? first_values : values.at(1 - pass % 2), is_last ? t_.values_out : values.at(pass % 2),
                  histograms, states, tiles_ / p_.rows, segments_, is_bad(), pass, p_.descending,
                  to_.target().sm_count * tiling.resident / 4});
    }
  }

  static constexpr std::string_view header = "sort/onesweep.cuh";

  const SortProblem& p_;
  const SortPlan& plan_;
  const SortTensors& t_;
  Launches& to_;
  DType payload_ = p_.carry == Carry::nothing ? DType::u32 : unsigned_of(size_of(p_.payload));
  DType count_ = p_.cols < 1 << 30 ? DType::u32 : DType::u64;
  bool sweeps_ = plan_.sweep.threads > 0;
  std::int64_t windows_ = p_.has_offsets() ? ceil_div(p_.cols, window_size) : 0;
  std::int64_t tiles_ = !sweeps_ ? 0 : p_.has_offsets() ? windows_ : p_.rows * ceil_div(p_.cols, plan_.sweep.size());
  std::int64_t histogram_words_ = (p_.has_offsets() ? windows_ : p_.rows) * p_.key_bytes() * radix;
  Tensor segments_ = to_.scratch(windows_ * std::int64_t{sizeof(kernels::SegmentAtWindow)});
  /// A flag for bad offsets, the histograms, and the tiles' states.
  Tensor zeroed_ = to_.scratch(count_, {sweeps_ ? 1 + histogram_words_ + tiles_ * radix : 0});
};

}  // namespace

void enqueue_sort(const SortProblem& problem, const SortPlan& plan, const SortTensors& tensors, Launches& to) {
  Sorter(problem, plan, tensors, to).enqueue();
}

void Sort::enqueue(const SortPlan& plan, Launches& to) const {
  to.for_each(dims.slices(), [&](std::int64_t i) {
    enqueue_sort(problem, plan, {dims.rows(0, i), dims.rows(1, i), dims.rows(2, i), dims.rows(3, i), offsets}, to);
  });
}

}  // namespace tilemint::ops
