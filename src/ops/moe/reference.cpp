#include "ops/moe/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "ops/gemm/reference.hpp"

namespace tilemint::ops {
namespace {

/// The positions of the greatest, in order. The first wins a tie.
std::vector<std::int64_t> best_of(const std::vector<double>& values, std::int64_t count) {
  std::vector<std::int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int64_t i) { return values[i]; });
  order.resize(count);
  return order;
}

}  // namespace

Moe::Reference::Experts::Experts(Reference& owner, const ExpertWeights& kind, bool has_bias, std::int64_t rows,
                                 std::int64_t cols, std::uint64_t seed) {
  const MoeProblem& p = owner.p_;
  const double deviation = 1 / std::sqrt(static_cast<double>(cols));
  if (has_bias) bias = (bias_ = &owner.input(p.biases, p.local, rows))->tensor();
  if (kind.packing) {
    packed_.emplace(owner.stream, kind.packing.with_extents(rows, cols), p.local).fill(seed, deviation);
    tensor_ = packed_->tensor();
    return;
  }
  const DType dtype = p.is_fp8 ? DType::e4m3 : p.dtype;
  const std::int64_t pitch = round_up(kind.along_k ? cols : rows, 16);
  const std::int64_t matrix = pitch * (kind.along_k ? rows : cols);
  plain_.emplace(owner.stream, dtype, p.local * matrix + 1).randomize(seed, p.is_fp8 ? 1 : deviation);
  tensor_.emplace(plain_->data() + (kind.aligned ? 0 : size_of(dtype)), dtype, Dims{p.local, rows, cols},
                  Dims{matrix, kind.along_k ? pitch : 1, kind.along_k ? 1 : pitch});
  if (!p.is_fp8) return;
  SampleRows& blocks = owner.input(DType::f32, p.local * rows / 128, cols / 128);
  const std::int64_t stride = blocks.tensor().stride(0);
  blocks.assign([&](std::int64_t i) { return deviation * (0.4 + static_cast<double>((i * i + seed) % 11) / 8); },
                p.local * rows / 128 * stride);
  scales_ = &blocks;
  scales.emplace(blocks.tensor().data(), DType::f32, Dims{p.local, rows / 128, cols / 128},
                 Dims{rows / 128 * stride, stride, 1});
}

double Moe::Reference::Experts::product(std::int64_t expert, std::int64_t row, std::span<const double> input) const {
  double sum = bias_ == nullptr ? 0 : (*bias_)(expert, row);
  if (packed_) return std::inner_product(input.begin(), input.end(), packed_->row(expert, row).begin(), sum);
  const Tensor& all = *tensor_;
  for (std::int64_t col = 0; col < all.extent(2); ++col) {
    const double scale = scales_ == nullptr ? 1 : (*scales_)((expert * all.extent(1) + row) / 128, col / 128);
    sum +=
        input[col] * scale * plain_->at(all.data(), expert * all.stride(0) + row * all.stride(1) + col * all.stride(2));
  }
  return sum;
}

Moe::Reference::Reference(const MoeProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
  options_ = {.top_k = p_.top_k,
              .scoring = p_.scoring,
              .routed_scale = 1.5,
              .first_expert = p_.experts - p_.local,
              .activation = p_.activation,
              .interleaved = p_.gating == Gating::interleaved,
              .up_bias = up_.bias,
              .down_bias = down_.bias,
              .up_scale = up_.scales,
              .down_scale = down_.scales};
  if (p_.groups > 1) std::tie(options_.groups, options_.top_groups) = std::pair(p_.groups, p_.top_groups);
  if (p_.is_clamped)
    std::tie(options_.gate_limit, options_.gate_alpha, options_.up_offset) = std::tuple(1.5, 1.702, 1.0);
  if (p_.up.packing) options_.up_weights = p_.up.packing.with_extents(p_.up_rows(), p_.hidden).code();
  if (p_.down.packing) options_.down_weights = p_.down.packing.with_extents(p_.hidden, p_.intermediate).code();
  if (p_.gating == Gating::separate) {
    options_.gate = gate_.emplace(*this, p_.up, p_.has_gate_bias, p_.intermediate, p_.hidden, 3).tensor();
    options_.gate_bias = gate_->bias;
    options_.gate_scale = gate_->scales;
  }
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): a trial is repeatable
  if (p_.has_router_bias) {
    router_bias_ = &input(p_.router_bias, 1, p_.experts);
    router_bias_->assign([&](std::int64_t /*i*/) { return static_cast<double>(random() % 1024) * 0x1p-14; },
                         p_.experts);
    options_.router_bias = router_bias_->row();
  }
  if (p_.has_ids) {
    ids_ = &input(p_.ids, p_.tokens, p_.top_k);
    ids_->assign([&](std::int64_t /*i*/) { return static_cast<double>(random() % (p_.experts + 1)) - 1; },
                 p_.tokens * ids_->tensor().stride(0));
    options_.expert_ids = ids_->tensor();
    options_.experts = p_.experts;
  }
}

std::vector<Moe::Reference::Choice> Moe::Reference::choices_of(std::int64_t token) const {
  std::vector<double> scores = logits_.values(token);
  std::vector<Choice> choices;
  if (p_.has_ids) {
    for (std::int64_t j = 0; j < p_.top_k; ++j)
      choices.push_back({static_cast<std::int64_t>((*ids_)(token, j)), scores[j]});
    return choices;
  }
  double total = 0;
  for (double& score : scores)
    total += score = p_.scoring == RouterScoring::sigmoid ? 1 / (1 + std::exp(-score)) : std::exp(score);
  std::vector<double> keys;
  for (std::int64_t e = 0; e < p_.experts; ++e) {
    if (p_.scoring == RouterScoring::softmax) scores[e] /= total;
    keys.push_back(scores[e] + (p_.has_router_bias ? (*router_bias_)(0, e) : 0));
  }
  const std::int64_t size = p_.experts / p_.groups;
  std::vector<double> of_groups;
  for (auto first = keys.begin(); first != keys.end(); first += size) {
    of_groups.push_back(0);
    for (const std::int64_t i : best_of({first, first + size}, p_.has_router_bias && size > 1 ? 2 : 1))
      of_groups.back() += first[i];
  }
  const std::vector<std::int64_t> kept = best_of(of_groups, p_.top_groups);
  for (std::int64_t e = 0; e < p_.experts; ++e) keys[e] = std::ranges::count(kept, e / size) > 0 ? keys[e] : -HUGE_VAL;
  total = 0;
  for (const std::int64_t expert : best_of(keys, p_.top_k))
    total += choices.emplace_back(Choice{expert, scores[expert]}).weight;
  for (Choice& choice : choices) choice.weight /= total;
  return choices;
}

std::vector<double> Moe::Reference::narrowed(std::vector<double> values) const {
  for (std::size_t first = 0; p_.is_fp8 && first < values.size(); first += 128) {
    const std::span block = std::span(values).subspan(first, 128);
    const double amax = std::abs(std::ranges::max(block, {}, [](double value) { return std::abs(value); }));
    // In the kernel's arithmetic, since many values of 16 bits lie just between two of fp8.
    const float scale = std::max(static_cast<float>(amax) / 448, 0x1p-126F);
    for (double& value : block) value = rounded(DType::e4m3, static_cast<float>(value) * (1 / scale)) * scale;
  }
  return values;
}

std::vector<double> Moe::Reference::middle_of(std::int64_t expert, std::span<const double> input) const {
  const Activation activation = activation_of(p_.activation);
  const double limit = options_.gate_limit;
  std::vector<double> middle;
  for (std::int64_t row = 0; row < p_.intermediate; ++row) {
    const double up = up_.product(expert, options_.interleaved ? 2 * row + 1 : row, input);
    const double gate = options_.interleaved ? up_.product(expert, 2 * row, input)
                        : gate_              ? gate_->product(expert, row, input)
                                             : up;
    const double clamped = (std::clamp(up, -limit, limit) + options_.up_offset) *
                           activate(activation, options_.gate_alpha * std::min(gate, limit)) / options_.gate_alpha;
    middle.push_back(p_.is_clamped ? clamped : activate(activation, gate) * (p_.gating == Gating::none ? 1 : up));
  }
  return middle;
}

/// Each of the intermediate values is rounded, and so is each packed weight. A few of fp8's round the other way here.
double Moe::Reference::error_of_token(std::int64_t token) const {
  const std::vector<double> input = narrowed(x_.values(token));
  const std::int64_t count = std::min<std::int64_t>(p_.hidden, 32);
  const auto col_of = [&](std::int64_t i) { return i * (p_.hidden - 1) / std::max<std::int64_t>(count - 1, 1); };
  std::vector<double> exact(count);
  double size = 0;
  for (const auto& [expert, weight] : choices_of(token)) {
    const std::int64_t own = expert - *options_.first_expert;
    if (expert < 0 || own < 0) continue;
    const std::vector<double> middle = narrowed(middle_of(own, input));
    const double squares = std::inner_product(middle.begin(), middle.end(), middle.begin(), 0.0);
    size = std::hypot(size, options_.routed_scale * weight *
                                (std::sqrt(squares / static_cast<double>(p_.intermediate)) + (down_.bias ? 1 : 0.1)));
    for (std::int64_t i = 0; i < count; ++i)
      exact[i] += options_.routed_scale * weight * down_.product(own, col_of(i), middle);
  }
  const double slack =
      size * (p_.is_fp8 ? 0x1p-4 : (p_.up.packing || p_.down.packing ? 10 : 6) * rounding_of(p_.dtype));
  double worst = 0;
  for (std::int64_t i = 0; i < count; ++i)
    worst = worse(worst, error_of(out_(token, col_of(i)), exact[i], slack, p_.out));
  return worst;
}

double Moe::Reference::error(bool thorough) const {
  if (out_.count_written() != p_.tokens * p_.hidden) return HUGE_VAL;
  const std::int64_t affordable = (thorough ? 1 << 26 : 1 << 22) / (p_.top_k * p_.hidden * p_.intermediate);
  const std::int64_t count = std::clamp<std::int64_t>(affordable, 1, p_.tokens);
  double worst = 0;
  for (std::int64_t i = 0; i < count; ++i) worst = worse(worst, error_of_token(p_.tokens - 1 - i * p_.tokens / count));
  return worst;
}

void Moe::Reference::count_work(Trial& trial) const {
  trial.flop = (p_.gating == Gating::none ? 4 : 6) * static_cast<double>(p_.expected_rows()) *
               static_cast<double>(p_.hidden * p_.intermediate);
}

}  // namespace tilemint::ops
