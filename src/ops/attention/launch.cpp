#include "ops/attention/attention.hpp"
#include "ops/attention/sequences.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::ops {
namespace {

std::string rule_of(const AttentionProblem& p) { return p.has_user_code() ? "tilemint::kernels::UserRule" : "NoRule"; }

/// What classify_cells tells apart.
struct MaskExtents {
  std::int64_t entries;
  std::int64_t heads;
  bool rows_differ;
  bool share_rows;  ///< Ragged sequences do.

  explicit MaskExtents(const AttentionProblem& p)
      : entries(!p.is_uniform() || p.mask_varies[0] || (p.has_mask_rule() && p.mask_uses("batch")) ? p.batch : 1),
        heads(p.mask_varies[1] || (p.has_mask_rule() && p.mask_uses("head")) ? p.heads : 1),
        rows_differ(p.mask_varies[2] || p.has_mask_rule()),
        share_rows(rows_differ && p.ragged_queries) {}

  [[nodiscard]] std::int64_t own_entries() const { return share_rows ? 1 : entries; }
  [[nodiscard]] double size(std::int64_t rows, std::int64_t cols) const {
    return static_cast<double>(own_entries() * heads) * static_cast<double>((rows_differ ? rows : 1) * cols);
  }
};

const Kernel& attention_kernel(const AttentionProblem& p, const AttentionTiling& t, bool has_bits) {
  const auto loop = static_cast<std::size_t>(t.loop);
  const std::string_view loop_name = std::array{"chained", "side_by_side", "by_warps"}.at(loop);
  std::string tiling =
      fmt::format(".queries={}, .keys={}, .dim={}, .pack_gqa={}, .staged={}, .query_stages={}, .resident={}", t.queries,
                  t.keys, t.dim, t.pack_gqa, t.staged, t.query_stages, t.resident);
  const auto add = [](std::string& to, bool is_unusual, std::string_view member, const auto& value) {
    if (is_unusual) to += fmt::format("{}.{}={}", to.empty() ? "" : ", ", member, value);
  };
  add(tiling, loop != 0, "loop", fmt::format("AttentionLoop::{}", loop_name));
  add(tiling, t.value_dim != t.dim, "value_dim", t.value_dim);
  add(tiling, t.key_stages != 0, "key_stages", t.key_stages);
  add(tiling, t.values_in_keys, "values_in_keys", true);
  add(tiling, t.aligned_steps, "aligned_steps", true);
  add(tiling, t.chunked, "chunked", true);
  add(tiling, t.whole_heads, "whole_heads", true);
  add(tiling, t.gathers_queries, "gathers_queries", true);
  add(tiling, t.warps != 0, "warps", t.warps);
  const std::string options = score_options_of(p, p.skips_tiles());
  const std::string name = fmt::format(
      "attention{}<AttentionTypes<{}, {}, {}, {}{}>, AttentionTiling{{{}}}, KvLayout::{}, ScoreMod<ScoreOptions{{{}}}, "
      "{}, {}>{}>",
      loop == 0 ? "" : fmt::format("_{}", loop_name), device_name_of(p.dtype), device_name_of(p.cache),
      device_name_of(p.out), device_name_of(dtype_of(p.sinks)), p.widened_bytes() > 0 ? ", f16" : "", tiling,
      std::array{"dense", "varlen", "paged", "gathered"}.at(static_cast<std::size_t>(p.layout())), options,
      has_bits ? "MaskBits" : mask_type_of(p), rule_of(p), p.scoring.parameter_types());
  return built_in_kernel(fmt::format("attention/{}.cuh", loop_name), name, {scoring_source(p.scoring), p.scoring.code});
}

/// The squares of queries and keys of which classify_cells tells whether the masks hide or change them.
struct MaskCells {
  Tensor flags = absent(4);
  int shift = 7;
  std::optional<Tensor> bits;
};

/// Where split-KV leaves its partial results.
struct SplitKv {
  Tensor outs = absent(5);
  Tensor lses = absent(5);
  Tensor records = absent(3);
};

/// The launches of one call.
class AttentionLaunches {
 public:
  AttentionLaunches(const Attention& call, const AttentionPlan& plan, Launches& to)
      : call_(call),
        p_(call.problem),
        options_(call.given == nullptr ? defaults<AttentionOptions> : call.given->options),
        to_(to),
        q_(input(Role::q, !completed(p_, plan.main.tiling).takes_any_queries())),
        k_(input(Role::k, p_.key_rows() > 0)),
        v_(p_.widened_bytes() > 0 ? widened_values() : input(Role::v, p_.key_rows() > 0)),
        out_(call.view(Role::o)),
        lse_(options_.lse ? by_head(unsqueezed(*options_.lse, options_.lse->rank())) : absent(4)) {
    if (plan.main.cuda_tile) {
      call.enqueue_cuda_tile(plan.main.tiling, lse_, to);
      return;
    }
    if (plan.main.cluster > 0) {
      enqueue_short_decode(plan.main);
      return;
    }
    if (p_.mask != Addend::none || p_.has_mask_rule()) classify_cells();
    // A merge has ended before the next pass begins.
    partials_ = to.scratch(std::max(partial_bytes(plan.main), plan.decode ? partial_bytes(*plan.decode) : 0));
    if (plan.decode) enqueue(*plan.decode, false);
    enqueue(plan.main, true);
  }

 private:
  [[nodiscard]] Tensor input(Role role, bool must_be_aligned) const {
    const Tensor tensor = call_.view(role);
    if (p_.aligned[role] || !must_be_aligned) return tensor;
    const Tensor packed = to_.packed_like(tensor, false);
    to_.repack(role == Role::q ? "q" : role == Role::k ? "k" : "v", tensor, packed, false, false);
    return packed;
  }

  [[nodiscard]] Tensor widened_values() const {
    const Tensor v = call_.view(Role::v);
    const Tensor wide = to_.scratch(DType::f16, {v.extent(0), v.extent(1), v.extent(2), round_up(p_.value_dim, 8)})
                            .slice(3, 0, p_.value_dim);
    to_.launch(to_.kernel("attention/widen.cuh", "widen_values<{}>", device_name_of(p_.cache)), {v, wide});
    return wide;
  }

  [[nodiscard]] Tensor per_head(const std::optional<Tensor>& tensor, std::int64_t heads) const {
    return tensor ? broadcast_to(*tensor, {p_.batch, heads}) : absent(2);
  }

  [[nodiscard]] std::int64_t cache_entries() const {
    return (options_.page_table ? *options_.page_table : k_).extent(0);
  }

  /// Cells that cannot differ share their memory.
  void classify_cells() {
    constexpr double most_flags = 4 << 20;
    constexpr double most_words = 4 << 20;
    const bool has_rule = p_.has_mask_rule();
    const MaskExtents own(p_);
    const std::int64_t words = ceil_div(p_.keys, 32);
    const bool packs =
        p_.mask == Addend::boolean && !p_.has_mask_of_keys() && words > 0 && own.size(p_.queries, words) <= most_words;
    // The kernel's loader reads a short mask of keys faster than a launch could.
    const bool is_read_directly = p_.has_mask_of_keys() && !has_rule && p_.mask_block == 0 && p_.keys <= 1024;
    if ((!p_.skips_tiles() && !packs) || is_read_directly) return;
    const auto rows = [&] { return (p_.queries >> cells_.shift) + (p_.ragged_queries ? p_.batch + 1 : 1); };
    const auto cols = [&] { return ceil_div(p_.keys, std::int64_t{1} << cells_.shift); };
    while (own.size(rows(), cols()) > most_flags && cells_.shift < 12) ++cells_.shift;
    const std::int64_t row_groups = own.rows_differ ? ceil_div(ceil_div(p_.queries, p_.ragged_queries ? p_.batch : 1),
                                                               std::int64_t{1} << cells_.shift)
                                                    : 1;
    const double items = static_cast<double>(own.entries * own.heads) * static_cast<double>(row_groups * cols());
    if (own.size(rows(), cols()) > most_flags || items > max_length) return;

    const auto make = [&](DType dtype, std::int64_t down, std::int64_t across) {
      return broadcast_to(to_.scratch(dtype, {own.own_entries(), own.heads, own.rows_differ ? down : 1, across}),
                          {p_.batch, p_.heads, down, across});
    };
    cells_.flags = make(DType::u8, rows(), cols());
    if (packs) cells_.bits = make(DType::u32, p_.queries, words);
    const KernelRef kernel = to_.kernel([&] {
      if (!has_rule)
        return built_in_kernel("attention/classify.cuh", fmt::format("classify_cells<{}>", mask_type_of(p_)));
      return built_in_kernel(
          "attention/classify.cuh",
          fmt::format("classify_cells<{}, {}{}>", mask_type_of(p_), rule_of(p_), p_.scoring.parameter_types()),
          {scoring_source(p_.scoring), p_.scoring.code});
    });
    ArgumentList list;
    add_sequences(list, p_, options_, cache_entries());
    list.add_all({mask_of(p_, options_), cells_.bits.value_or(absent(4)), cells_.flags, cells_.shift, own.entries,
                  own.heads, row_groups, !own.rows_differ});
    for (const Argument& extra : has_rule ? options_.extras : std::span<const Argument>{}) list.add(extra);
    to_.launch(kernel, Tiles{static_cast<std::int64_t>(items)}, {}, list);
  }

  [[nodiscard]] std::int64_t partial_bytes(const AttentionPass& pass) const {
    return pass.splits() ? pass.partial_bytes(p_) * pass.slices * pass.lanes : 0;
  }

  [[nodiscard]] SplitKv split_of(const AttentionPass& pass) const {
    if (!pass.splits()) return {};
    auto* next = static_cast<float*>(partials_.data());
    const auto take = [&](DType dtype, Dims extents) {
      const Tensor taken(next, dtype, extents);
      if (!to_.is_dry()) next += taken.size();
      return taken;
    };
    return {take(DType::f32, {2, pass.slices, pass.lanes, pass.partial_rows(p_), completed(p_, pass.tiling).value_dim}),
            take(DType::f32, {2, pass.slices, pass.lanes, pass.partial_rows(p_), 1}),
            take(DType::i32, {pass.lanes, pass.slices, kernels::SplitRecord::fields})};
  }

  /// A WorkDivision. Each pass has half of a schedule.
  void add_division(ArgumentList& list, const AttentionPass& pass, bool is_main) const {
    const auto half = [&](const std::optional<Tensor>& schedule) {
      return schedule ? schedule->slice(0, is_main ? 0 : max_slices, is_main ? max_slices : 2 * max_slices) : absent(1);
    };
    // A schedule of other lengths is only slow, so this need not be certain.
    std::uint64_t tag = 1;
    for (const std::int64_t word : std::initializer_list<std::int64_t>{
             p_.batch, p_.heads, pass.lanes, pass.slices, pass.tiling.queries, p_.before(), p_.after(), p_.chunk})
      tag = (tag + static_cast<std::uint64_t>(word)) * 0x9E3779B97F4A7C15U;
    const bool is_uniform = p_.is_uniform() || p_.batch == 1;
    const std::int64_t length =
        is_uniform ? ((std::int64_t{1} << 32) / pass.slices) & UINT32_MAX : pass.even_entries | pass.even_slices << 16;
    list.add_all({pass.lanes, pass.slices, pass.paired, pass.splits(), is_uniform, length, pass.fewest_queries,
                  pass.most_queries, std::max<std::int64_t>(pass.tiling.queries / packing_of(p_, pass.tiling), 1),
                  4 * pass.least_steps(), static_cast<std::int64_t>(tag >> 1), half(options_.schedule),
                  half(options_.save_schedule)});
  }

  void enqueue(const AttentionPass& pass, bool is_main) const {
    const auto name = [&] { return attention_kernel(p_, completed(p_, pass.tiling), cells_.bits.has_value()); };
    const KernelRef kernel = is_main ? to_.main_kernel(name) : to_.kernel(name);
    const SplitKv split = split_of(pass);
    const std::uint32_t cleared = (options_.zero_outside ? 1 : 0) | (options_.clear_lse_outside ? 2 : 0);  // a Cleared
    const float cap = p_.soft_cap();
    const std::int64_t unit = std::max<std::int64_t>(p_.mask_block, 1);
    ArgumentList list;
    list.add_all({q_, k_, v_, out_, lse_, options_.sinks ? unsqueezed(*options_.sinks, 1) : absent(2), split.outs,
                  split.lses, split.records, is_main ? cleared : 0, p_.is_uniform() ? absent(1) : to_.fault_word()});
    add_sequences(list, p_, options_, cache_entries());
    list.add_all({p_.heads / packing_of(p_, pass.tiling), p_.group()});
    add_division(list, pass, is_main);
    list.add_all({per_head(options_.q_scale, p_.kv_heads), per_head(options_.k_scale, p_.kv_heads),
                  per_head(options_.v_scale, p_.kv_heads), options_.v_scale_value});
    list.add_all({cap > 0 ? call_.scale / cap : call_.scale, cap,
                  unsqueezed(per_head(options_.alibi_slopes, p_.heads), 2),
                  cells_.bits ? *cells_.bits : mask_of(p_, options_), block_mask_of(p_, options_), unit, cells_.flags,
                  cells_.shift, p_.ragged_queries});
    if (p_.drops) add_dropout(list, options_);
    for (const Argument& extra : options_.extras) list.add(extra);
    to_.launch(kernel, Tiles{std::int64_t{pass.lanes} * pass.slices}, {}, list);
    if (pass.splits()) merge(pass, split);
  }

  void enqueue_short_decode(const AttentionPass& pass) const {
    const auto dim = static_cast<int>(p_.dim);
    const KernelRef kernel =
        to_.kernel("short_decode/kernel.cuh", "attention_short_decode<{}, {}, {}, {}, {}>", device_name_of(p_.dtype),
                   device_name_of(dtype_of(p_.sinks)), dim, pass.tiling.queries, p_.page > 0);
    const Target& target = to_.target();
    const std::int64_t blocks = p_.batch * p_.kv_heads * pass.cluster;
    // A multiprocessor takes in only so much, so blocks must not share one while another is free.
    const int shared_bytes = blocks <= runtime::usable_multiprocessors(target, pass.cluster)
                                 ? target.shared_bytes / 2 + 1024
                                 : kernels::short_decode_shared_bytes(dim, pass.tiling.queries);
    const Grid grid{blocks, 32 * kernels::short_decode_warps(dim, pass.tiling.queries), pass.cluster, shared_bytes};
    to_.launch(kernel, grid,
               {q_,
                k_,
                v_,
                out_,
                lse_,
                or_absent(options_.sinks, 1),
                or_absent(options_.key_lengths, 1),
                or_absent(options_.left_padding, 1),
                or_absent(options_.cache_rows, 1),
                or_absent(options_.page_table, 2),
                p_.is_uniform() ? absent(1) : to_.fault_word(),
                p_.kv_heads,
                p_.group(),
                p_.keys,
                cache_entries(),
                p_.before(),
                p_.after(),
                p_.top_left,
                call_.scale,
                2 * target.sm_count});
  }

  void merge(const AttentionPass& pass, const SplitKv& split) const {
    const std::int64_t length = split.outs.extent(4);
    const std::int64_t cols = std::min<std::int64_t>(length & -length, 128);
    const KernelRef kernel =
        to_.kernel("attention/merge.cuh", "merge_splits<{}, {}, {}>", device_name_of(p_.out), pass.merges_deep, cols);
    // Most sequences of a ragged decode have one query.
    const bool is_decode = p_.ragged_queries && is_for_decode(pass.tiling);
    const std::int64_t rows = std::min(pass.partial_rows(p_),
                                       is_decode ? std::max<std::int64_t>(packing_of(p_, pass.tiling), 16) : INT32_MAX);
    const std::int64_t row_groups = ceil_div(rows, pass.merges_deep ? 1 : pass.merged_rows * 128 / cols);
    to_.launch(
        kernel, Tiles{row_groups * length / cols * pass.most_splits * pass.lanes},
        {split.outs, split.lses, split.records, pass.most_splits, row_groups, packing_of(p_, pass.tiling), out_, lse_});
  }

  const Attention& call_;
  const AttentionProblem& p_;
  const AttentionOptions& options_;
  Launches& to_;
  Tensor q_, k_, v_, out_, lse_;
  MaskCells cells_;
  Tensor partials_ = absent(1);
};

}  // namespace

Tensor Attention::view(Role role) const {
  const AttentionProblem& p = problem;
  if (given != nullptr) return by_head(*std::array{&given->q, &given->k, &given->v, &given->out}.at(role));
  const bool of_keys = role == Role::k || role == Role::v;
  return {placeholder(),
          of_keys ? p.cache : p.dtype,
          {1, 1, of_keys ? p.key_rows() : p.rows(), role == Role::v || role == Role::o ? p.value_dim : p.dim}};
}

void Attention::enqueue(const AttentionPlan& plan, Launches& to) const { AttentionLaunches(*this, plan, to); }

}  // namespace tilemint::ops
