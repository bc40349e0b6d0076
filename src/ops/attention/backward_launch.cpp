#include "ops/attention/backward.hpp"
#include "ops/attention/sequences.hpp"
#include "ops/gemm_backward/sums.hpp"

namespace tilemint::ops {
namespace {

/// The launches of one call. All its tensors are [batch, heads, tokens, any].
class BackwardLaunches {
 public:
  BackwardLaunches(const AttentionBackward& call, const AttentionBackwardArguments& given, const BackwardPlan& plan,
                   Launches& to)
      : call_(call), given_(given), plan_(plan), to_(to) {}

  void enqueue() {
    prepare();
    if (p_.has_masks()) find_turns();
    const Tensor grad_k = parts_of(given_.grad_k, p_.dim);
    const Tensor grad_v = parts_of(given_.grad_v, p_.value_dim);
    if (p_.key_rows() > 0) multiply(grad_k, grad_v);
    finish_queries();
    if (plan_.parts > 1) {
      const KernelRef kernel = to_.kernel(finish_header, "add_parts<{}>", type_);
      for (const auto& [parts, whole] : {std::pair(grad_k, by_head(given_.grad_k)), {grad_v, by_head(given_.grad_v)}}) {
        const std::int64_t tiles =
            whole.extent(0) * whole.extent(1) * ceil_div(whole.extent(2), 32) * ceil_div(whole.extent(3), 64);
        to_.launch(kernel, Tiles{tiles}, {parts, plan_.parts, whole});
      }
    }
    if (!p_.is_uniform()) {
      to_.launch(to_.kernel(finish_header, "fill_gradients<{}>", type_), Tiles{to_.target().sm_count},
                 {by_head(given_.grad_q), by_head(given_.grad_k), by_head(given_.grad_v),
                  or_absent(forward_.query_offsets, 1), or_absent(forward_.key_offsets, 1), is_bad_});
    }
    if (p_.sinks != Addend::none) add_up_sinks();
  }

 private:
  static constexpr std::string_view finish_header = "attention/backward/finish.cuh";

  static Tensor per_query(const Tensor& lse) { return by_head(unsqueezed(lse, lse.rank())); }

  [[nodiscard]] Tensor terms(bool is_needed = true) const {
    return is_needed ? to_.scratch(DType::f32, {sums_, t_.queries}) : absent(2);
  }

  [[nodiscard]] Tensor operand(Role role, std::string_view name, const Tensor& given) const {
    const Tensor tensor = by_head(given);
    if (p_.aligned[role]) return tensor;
    const Tensor packed = to_.packed_like(tensor, false);
    to_.repack(name, tensor, packed, false, false);
    return packed;
  }

  [[nodiscard]] Tensor parts_of(const Tensor& gradient, std::int64_t dim) const {
    if (plan_.parts == 1) return by_head(gradient);
    return to_.scratch(DType::f32, {p_.key_entries(), p_.kv_heads * plan_.parts, p_.keys, round_up(dim, 4)})
        .slice(3, 0, dim);
  }

  void add_masks(ArgumentList& list) const {
    list.add_all(
        {mask_of(p_, forward_), block_mask_of(p_, forward_), std::max<std::int64_t>(p_.mask_block, 1), turns_});
  }

  void prepare() {
    const bool adds = p_.mask > Addend::boolean;
    const KernelRef kernel =
        to_.kernel("attention/backward/prepare.cuh", "prepare_backward<{}, {}, {}, {}, {}, {}, {}>", type_,
                   device_name_of(p_.out), device_name_of(dtype_of(p_.sinks)), adds ? mask_type_of(p_) : "bool",
                   t_.queries, t_.value_dim, p_.aligned[Role::o] && p_.value_dim == t_.value_dim);
    if (!p_.aligned[Role::o]) {
      grad_out_ = to_.scratch(p_.dtype, {p_.query_entries(), p_.heads, p_.queries, round_up(p_.value_dim, 8)})
                      .slice(3, 0, p_.value_dim);
    }
    const std::optional<Tensor>& grad_lse = given_.options.grad_lse;
    ArgumentList list;
    list.add_all({by_head(given_.out), by_head(given_.grad_out), per_query(given_.lse),
                  grad_lse ? per_query(*grad_lse) : absent(4), or_absent(forward_.sinks, 1),
                  adds ? mask_of(p_, forward_) : absent(4), p_.aligned[Role::o] ? absent(4) : grad_out_, lse_, delta_,
                  log_ties_, of_sinks_, counts_, counter_, is_bad_});
    add_sequences(list, p_, forward_, p_.batch);
    list.add(p_.is_uniform() ? absent(1) : to_.fault_word());
    to_.launch(kernel, Tiles{sums_ * t_.queries / kernel.tile_rows()}, {}, list);
  }

  void find_turns() {
    const KernelRef kernel = to_.kernel("attention/backward/masks.cuh", "find_turns<ScoreOptions{{{}}}, {}, {}, {}>",
                                        score_options_of(p_, false), mask_type_of(p_), t_.queries, t_.keys);
    // The problem does not say whether a block mask varies with the head.
    const std::int64_t heads = p_.mask_varies[1] || p_.mask_block > 0 ? p_.heads : 1;
    const std::int64_t slots = sums_ / p_.heads;
    turns_ = to_.scratch(DType::i32, {heads, ceil_div(p_.keys, t_.keys), slots});
    ArgumentList list;
    add_sequences(list, p_, forward_, p_.batch);
    add_masks(list);
    to_.launch(kernel, Tiles{heads * slots}, {}, list);
    turns_ = broadcast_to(turns_, {p_.heads, turns_.extent(1), slots});
  }

  void multiply(const Tensor& grad_k, const Tensor& grad_v) const {
    const KernelRef kernel = to_.main_kernel([&] {
      const std::string name = fmt::format(
          "attention_backward<{}, {}, BackwardTiling{{.keys={}, .queries={}, .dim={}, .value_dim={}, .warps={}, "
          ".stages={}, .staged={}, .ragged={}, .chunked={}}}, BackwardScores<ScoreOptions{{{}}}, {}>>",
          type_, plan_.parts > 1 ? device_name_of(DType::f32) : type_, t_.keys, t_.queries, t_.dim, t_.value_dim,
          t_.warps, t_.stages, t_.staged, t_.ragged, t_.chunked, score_options_of(p_, false), mask_type_of(p_));
      return built_in_kernel("attention/backward/kernel.cuh", name, {.portable = plan_.is_portable});
    });
    const Tensor q = operand(Role::q, "q", given_.q);
    const Tensor k = operand(Role::k, "k", given_.k);
    const Tensor v = operand(Role::v, "v", given_.v);
    const std::int64_t units = p_.key_entries() * p_.kv_heads * plan_.parts;
    const std::int64_t tiles = slots_of(p_.keys, t_.keys, p_.ragged_keys, p_.batch);
    ArgumentList list;
    list.add_all({q, k, v, grad_out_, lse_, delta_, totals_, counts_, grad_k, grad_v, counter_, is_bad_});
    add_sequences(list, p_, forward_, p_.batch);
    list.add_all({units, tiles, plan_.band, plan_.steps, plan_.decline, plan_.lead, p_.kv_heads, plan_.parts,
                  p_.group() / plan_.parts, last_turn(given_.options)});
    list.add_all({call_.scale, p_.soft_cap(),
                  forward_.alibi_slopes ? broadcast_to(*forward_.alibi_slopes, {p_.batch, p_.heads}) : absent(2)});
    add_masks(list);
    list.add(log_ties_);
    if (p_.drops) add_dropout(list, forward_);
    to_.launch(kernel, Tiles{units * tiles}, {}, list);
  }

  static std::int64_t last_turn(const AttentionBackwardOptions& options) { return options.any_order ? 1 : INT32_MAX; }

  void finish_queries() const {
    const KernelRef kernel =
        to_.kernel(finish_header, "finish_queries<{}, {}, {}>", type_, t_.queries, call_.problem.gradients_aligned);
    ArgumentList list;
    list.add_all({totals_, counts_, by_head(given_.grad_q).transposed()});
    add_sequences(list, p_, forward_, p_.batch);
    list.add(call_.scale);
    to_.launch(kernel, Tiles{sums_ * t_.dim / 64}, {}, list);
  }

  /// First over the tiles, and then within one.
  void add_up_sinks() const {
    const std::int64_t cols = p_.heads * t_.queries;
    const Tensor of_places = to_.scratch(DType::f32, {1, cols});
    const std::optional<Tensor>& wanted = given_.options.grad_sinks;
    const Tensor own = to_.scratch(dtype_of(p_.sinks), {p_.heads});
    enqueue_sums(to_, {Tensor(of_sinks_.data(), DType::f32, {1, sums_ / p_.heads, cols}), of_places});
    enqueue_sums(
        to_, {Tensor(of_places.data(), DType::f32, {p_.heads, t_.queries, 1}), unsqueezed(wanted.value_or(own), 1)});
  }

  const AttentionBackward& call_;
  const AttentionBackwardArguments& given_;
  const BackwardPlan& plan_;
  Launches& to_;
  const AttentionProblem& p_ = call_.problem.forward;
  const AttentionOptions& forward_ = call_.forward;
  const kernels::BackwardTiling& t_ = plan_.tiling;
  const std::string_view type_ = device_name_of(p_.dtype);
  const std::int64_t sums_ =
      p_.query_entries() * slots_of(p_.queries, t_.queries, p_.ragged_queries, p_.batch) * p_.heads;
  const Tensor totals_ = to_.scratch(DType::f32, {sums_, std::int64_t{t_.dim} * t_.queries});
  const Tensor counts_ = to_.scratch(DType::u32, {sums_, 4});
  const Tensor counter_ = to_.scratch(DType::u32, {1});
  const Tensor is_bad_ = to_.scratch(DType::u32, {1});
  const Tensor lse_ = terms();
  const Tensor delta_ = terms();
  const Tensor log_ties_ = terms(p_.mask > Addend::boolean);
  const Tensor of_sinks_ = terms(p_.sinks != Addend::none);
  Tensor grad_out_ = by_head(given_.grad_out);
  Tensor turns_ = absent(3);
};

}  // namespace

void AttentionBackward::enqueue(const BackwardPlan& plan, Launches& to) const {
  const Attention dry{problem.forward};
  const Tensor q = dry.view(Role::q);
  const Tensor k = dry.view(Role::k);
  const Tensor v = dry.view(Role::v);
  const AttentionBackwardArguments of_dry_run{q, q, k, v, q, absent(3), q, k, v};
  BackwardLaunches(*this, given == nullptr ? of_dry_run : *given, plan, to).enqueue();
}

}  // namespace tilemint::ops
