#include "ops/attention/backward_reference.hpp"

#include <cmath>
#include <numeric>

#include "ops/attention/sequences.hpp"

namespace tilemint::ops {

AttentionBackward::Reference::Reference(const BackwardProblem& problem, StreamRef stream)
    : SampleCall(stream), p_(problem.forward) {
  const std::vector<Tensor>& t = forward_.tensors_;
  AttentionOptions o = forward_.options_;
  o.lse = lse_;
  attention(stream, t[Role::q], t[Role::k], t[Role::v], t[Role::o], o);
  forward_.download();
  lse_sample_.download();
  for (const Role role : {Role::q, Role::k, Role::v, Role::o}) {
    const Tensor& like = t[role];
    const bool is_aligned = role == Role::o ? p_.aligned[Role::o] : problem.gradients_aligned;
    std::vector extents(like.extents().begin(), like.extents().end());
    if (is_aligned) extents.back() = round_up(extents.back(), 8);
    Sample& sample = samples_.emplace_back(stream, like.dtype(), Tensor(nullptr, like.dtype(), extents).size() + 1);
    role == Role::o ? sample.randomize(4, 1) : add_output(sample);
    own_.push_back(Tensor(sample.data() + (is_aligned ? 0 : size_of(like.dtype())), like.dtype(), extents)
                       .slice(-1, 0, like.extent(-1)));
  }
  options_ = {o.scale,      o.causal,        o.window,       o.window_left, o.window_right, o.chunk,     o.alignment,
              o.soft_cap,   o.query_offsets, o.key_offsets,  o.key_lengths, o.left_padding, o.mask,      o.block_mask,
              o.mask_block, o.sinks,         o.alibi_slopes, o.dropout,     o.seed,         o.seed_value};
}

void AttentionBackward::Reference::count_work(Trial& trial) const {
  forward_.count_work(trial);
  trial.flop *= static_cast<double>(3 * p_.dim + 2 * p_.value_dim) / static_cast<double>(p_.dim + p_.value_dim);
}

std::vector<double> AttentionBackward::Reference::own_row(Role role, std::int64_t sequence, std::int64_t head,
                                                          std::int64_t token) const {
  const Tensor view = by_head(own_[role]);
  const std::int64_t line = forward_.first_token(role == Role::k || role == Role::v, sequence) + token;
  std::vector<double> values;
  for (std::int64_t i = 0; i < view.extent(3); ++i)
    values.push_back(
        samples_[role].at(view.data(), sequence * view.stride(0) + head * view.stride(1) + line * view.stride(2) + i));
  return values;
}

auto AttentionBackward::Reference::pair_at(std::int64_t sequence, std::int64_t head, std::int64_t query,
                                           std::int64_t key) const -> Pair {
  const auto dot = [](const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  const auto [score, slope] = forward_.score_at(sequence, head, query, key);
  const std::int64_t row = p_.ragged_queries ? (forward_.first_token(false, sequence) + query) * p_.heads + head
                                             : (sequence * p_.heads + head) * p_.queries + query;
  const double weight = std::exp(score + forward_.bias_at(sequence, query, key) - lse_sample_.at(lse_.data(), row));
  const std::vector<double> grad_out = own_row(Role::o, sequence, head, query);
  const double incoming = dot(grad_out, forward_.row(Role::v, sequence, head / p_.group(), key));
  const double delta = dot(grad_out, forward_.row(Role::o, sequence, head, query));
  const double scale = 1 / std::sqrt(static_cast<double>(p_.dim));
  // An f32 grad_out is rounded too, and the GPU's tanh is good to 11 bits.
  const double rounding = rounding_of(p_.dtype) + (p_.soft_cap() > 0 ? 0x1p-10 * (1 + std::abs(score)) : 0);
  return {weight, weight * (incoming - delta) * slope * scale, rounding};
}

double AttentionBackward::Reference::error_at(Role role, std::int64_t sequence, std::int64_t head,
                                              std::int64_t token) const {
  const std::vector<double> got = own_row(role, sequence, head, token);
  std::vector<double> sums(got.size());
  std::vector<double> variances(got.size());
  const auto add = [&](std::int64_t of_head, std::int64_t query, std::int64_t key) {
    const Pair pair = pair_at(sequence, of_head, query, key);
    const std::vector<double> row = role == Role::q   ? forward_.row(Role::k, sequence, of_head / p_.group(), key)
                                    : role == Role::k ? forward_.row(Role::q, sequence, of_head, query)
                                                      : own_row(Role::o, sequence, of_head, query);
    const double factor = role == Role::v ? pair.weight : pair.gradient;
    const double deviation = pair.deviation * (std::abs(factor) + (p_.out == DType::f32 ? pair.weight : 0));
    for (std::size_t i = 0; i < row.size(); ++i) {
      sums[i] += factor * row[i];
      variances[i] += deviation * deviation * row[i] * row[i];
    }
  };
  for (std::int64_t query = role == Role::q ? token : 0;
       query < (role == Role::q ? token + 1 : forward_.length(false, sequence)); ++query) {
    const auto [begin, end] = forward_.keys_seen(sequence, query);
    for (std::int64_t key = begin; key < end && role == Role::q; ++key) add(head, query, key);
    for (std::int64_t i = 0; i < p_.group() && role != Role::q && token >= begin && token < end; ++i)
      add(head * p_.group() + i, query, token);
  }
  double worst = 0;
  for (std::size_t i = 0; i < got.size(); ++i)
    worst = worse(worst, error_of(got[i], sums[i], 4 * std::sqrt(variances[i]) + 0x1p-16, p_.dtype));
  return worst;
}

double AttentionBackward::Reference::error(bool thorough) const {
  double worst = 0;
  for (const Role role : {Role::q, Role::k, Role::v}) {
    if (samples_[role].count_written() != own_[role].size()) return HUGE_VAL;
    const bool of_keys = role != Role::q;
    const std::int64_t work = (of_keys ? p_.queries * p_.group() : p_.keys) * p_.dim;
    const auto count = static_cast<int>(thorough ? std::clamp<std::int64_t>((1 << 20) / (work + 1), 2, 64) : 2);
    const Point extents{p_.batch, of_keys ? p_.kv_heads : p_.heads,
                        p_.batch == 0 ? 0 : forward_.length(of_keys, p_.batch - 1)};
    worst = worse(worst, worst_error(extents, count, [&](const Point& at) {
                    const std::int64_t tokens = forward_.length(of_keys, at[0]);
                    return tokens == 0 ? 0 : error_at(role, at[0], at[1], std::min(at[2], tokens - 1));
                  }));
  }
  return worst;
}

}  // namespace tilemint::ops
