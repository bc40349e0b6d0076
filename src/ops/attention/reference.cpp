#include "ops/attention/reference.hpp"
#include "ops/attention/sequences.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace tilemint::ops {

std::vector<std::int32_t> shuffled_pages(std::int64_t count, std::int64_t pages) {
  std::vector<std::int32_t> table(static_cast<std::size_t>(count));
  std::iota(table.begin(), table.end(), 0);
  std::ranges::shuffle(table, std::mt19937_64(1));  // NOLINT(cert-msc51-cpp): a trial is repeatable
  for (std::int32_t& page : table) page %= static_cast<std::int32_t>(pages);
  return table;
}

Attention::Reference::Reference(const AttentionProblem& problem, StreamRef stream)
    : SampleCall(stream), problem_(problem) {
  const AttentionProblem& p = problem;
  if (p.page > 0 && p.pages == 0 && p.batch * p.keys > 0) refuse("a problem with keys but no pages cannot be run");
  add(p.query_entries(), p.heads, p.queries, p.ragged_queries);
  for (int i = 0; i < 2; ++i) add(p.key_entries(), p.kv_heads, p.page > 0 ? p.page : p.keys, p.ragged_keys);
  add(p.query_entries(), p.heads, p.queries, p.ragged_queries);

  const auto list = [&](std::int64_t count, auto entry) {
    std::vector<std::int32_t> numbers;
    for (std::int64_t i = 0; i < count; ++i) numbers.push_back(static_cast<std::int32_t>(entry(i)));
    return upload(numbers, {count});
  };
  add_options();
  if (p.has_cache_rows) options_.cache_rows = list(p.batch, [](auto i) { return i; });
  if (p.has_left_padding) options_.left_padding = list(p.batch, [](auto /*i*/) { return 0; });
  if (const UserCode* const code = p.scoring.code) {
    for (const auto [spread, dtype, rank] : std::span(p.scoring.list).first(p.scoring.count()))
      add_extra(dtype, std::vector<std::int64_t>(rank, 1));
    options_.scoring = Scoring(code->expressions[0], code->expressions[1], code->extra_names, code->options);
    options_.extras = extras();
  }
  if (p.ragged_queries) options_.query_offsets = list(p.batch + 1, [&](auto i) { return first_token(false, i); });
  if (p.ragged_keys) options_.key_offsets = list(p.batch + 1, [&](auto i) { return first_token(true, i); });
  if (p.has_lengths) options_.key_lengths = list(p.batch, [&](auto i) { return length(true, i); });
  if (p.page == 0) return;
  table_ = shuffled_pages(p.batch * (p.keys / p.page), p.pages);
  options_.page_table = upload(table_, {p.batch, p.keys / p.page});
}

void Attention::Reference::add_options() {
  const AttentionProblem& p = problem_;
  options_ = {.causal = p.causal,
              .window = p.window,
              .soft_cap = p.soft_cap(),
              .window_left = p.window_left,
              .window_right = p.window_right,
              .chunk = p.chunk,
              .alignment = p.top_left ? QueryAlignment::top_left : QueryAlignment::bottom_right,
              .mask_block = p.mask_block,
              .batch_invariant = p.batch_invariant};
  if (p.drops) options_.dropout = 0x1p-40, options_.seed_value = 1;
  if (p.sinks != Addend::none) options_.sinks = filled(dtype_of(p.sinks), {p.heads}, sink);
  if (p.alibi) options_.alibi_slopes = filled(DType::f32, {p.heads}, slope);
  if (p.mask_block > 0) options_.block_mask = filled(DType::boolean, {1}, 1);
  if (p.mask == Addend::none) return;
  const auto longest = [&](bool of_keys) { return p.batch == 0 ? 1 : length(of_keys, p.batch - 1); };
  options_.mask = filled(dtype_of(p.mask),
                         {p.mask_varies[0] ? p.batch : 1, p.mask_varies[1] ? p.heads : 1,
                          p.mask_varies[2] ? longest(false) : 1, longest(true)},
                         p.mask == Addend::boolean ? 1 : 0);
}

Tensor Attention::Reference::filled(DType dtype, Dims extents, double value) {
  const std::int64_t count = Tensor(nullptr, dtype, extents).size();
  Sample& sample = samples_.emplace_back(stream, dtype, count);
  sample.assign([&](std::int64_t /*i*/) { return value; }, count);
  return {sample.data(), dtype, extents};
}

void Attention::Reference::add(std::int64_t entries, std::int64_t heads, std::int64_t tokens, bool ragged) {
  const AttentionProblem& p = problem_;
  const std::size_t operand = samples_.size();
  const DType dtype = operand == Role::o ? p.out : operand == Role::q ? p.dtype : p.cache;
  const std::int64_t dim = operand >= Role::v ? p.value_dim : p.dim;
  const bool is_in_keys = operand == Role::v && p.values_in_keys;
  const std::int64_t pitch = round_up(dim, p.aligned.at(operand) ? 16 / static_cast<std::int64_t>(size_of(dtype)) : 1);
  Sample& sample = samples_.emplace_back(stream, dtype, is_in_keys ? 1 : entries * heads * tokens * pitch + 1);
  if (is_in_keys) return tensors_.push_back(tensors_[Role::k].slice(tensors_[Role::k].rank() - 1, 0, dim));
  operand == Role::o ? add_output(sample) : sample.randomize(operand, 1);
  const std::byte* const data = sample.data() + (p.aligned.at(operand) ? 0 : size_of(dtype));
  const Tensor padded =
      ragged ? Tensor(data, dtype, {tokens, heads, pitch}) : Tensor(data, dtype, {entries, heads, tokens, pitch});
  tensors_.push_back(padded.slice(padded.rank() - 1, 0, dim));
}

Tensor Attention::Reference::upload(const std::vector<std::int32_t>& numbers, Dims extents) {
  return numbers_.emplace_back(stream, std::span(numbers)).view(extents);
}

std::int64_t Attention::Reference::first_token(bool of_keys, std::int64_t sequence) const {
  if (!(of_keys ? problem_.ragged_keys : problem_.ragged_queries) || sequence == 0) return 0;
  return (of_keys ? problem_.keys : problem_.queries) * sequence / problem_.batch;
}

std::int64_t Attention::Reference::length(bool of_keys, std::int64_t sequence) const {
  if (!(of_keys ? problem_.ragged_keys : problem_.ragged_queries)) return of_keys ? problem_.keys : problem_.queries;
  return first_token(of_keys, sequence + 1) - first_token(of_keys, sequence);
}

std::pair<std::int64_t, std::int64_t> Attention::Reference::keys_seen(std::int64_t sequence, std::int64_t query) const {
  const std::int64_t keys = length(true, sequence);
  const std::int64_t position = position_of(sequence, query);
  const std::int64_t chunk = problem_.chunk > 0 ? std::min(problem_.chunk, max_length) : 2 * max_length;
  const std::int64_t start = std::max<std::int64_t>(position, 0) / chunk * chunk;
  const std::int64_t begin = std::max(position - problem_.before(), start);
  if (position < 0 && problem_.chunk > 0) return {0, 0};
  return {begin, std::max(std::min({position + problem_.after() + 1, keys, start + chunk}), begin)};
}

std::int64_t Attention::Reference::position_of(std::int64_t sequence, std::int64_t query) const {
  return problem_.top_left ? query : query + length(true, sequence) - length(false, sequence);
}

void Attention::Reference::count_work(Trial& trial) const {
  for (std::int64_t sequence = 0; sequence < problem_.batch; ++sequence) {
    for (std::int64_t query = 0; query < length(false, sequence); ++query) {
      const auto [begin, end] = keys_seen(sequence, query);
      trial.flop += 2 * static_cast<double>((end - begin) * problem_.heads) *
                    static_cast<double>(problem_.dim + problem_.value_dim);
    }
  }
}

std::vector<double> Attention::Reference::row(Role operand, std::int64_t sequence, std::int64_t head,
                                              std::int64_t token) const {
  const bool of_keys = operand == Role::k || operand == Role::v;
  const Tensor view = by_head(tensors_[operand]);
  const bool is_paged = of_keys && problem_.page > 0;
  const std::int64_t entry = is_paged ? table_[(sequence * problem_.keys + token) / problem_.page] : sequence;
  const std::int64_t line = is_paged ? token % problem_.page : first_token(of_keys, sequence) + token;
  const std::int64_t offset = entry * view.stride(0) + head * view.stride(1) + line * view.stride(2);
  std::vector<double> values;
  const Sample& sample = samples_[operand == Role::v && problem_.values_in_keys ? Role::k : operand];
  for (std::int64_t i = 0; i < view.extent(3); ++i) values.push_back(sample.at(view.data(), offset + i));
  return values;
}

std::pair<double, double> Attention::Reference::score_at(std::int64_t sequence, std::int64_t head, std::int64_t query,
                                                         std::int64_t key) const {
  const std::vector<double> q = row(Role::q, sequence, head, query);
  const std::vector<double> k = row(Role::k, sequence, head / problem_.group(), key);
  const double cap = problem_.soft_cap();
  const double scaled = std::inner_product(q.begin(), q.end(), k.begin(), 0.0) / std::sqrt(q.size());
  const double squashed = cap > 0 ? std::tanh(scaled / cap) : 0;
  return {cap > 0 ? cap * squashed : scaled, 1 - squashed * squashed};
}

double Attention::Reference::bias_at(std::int64_t sequence, std::int64_t query, std::int64_t key) const {
  return problem_.alibi ? -slope * static_cast<double>(std::abs(position_of(sequence, query) - key)) : 0;
}

double Attention::Reference::error_at(std::int64_t sequence, std::int64_t head, std::int64_t query) const {
  const double cap = problem_.soft_cap();
  std::vector<double> sums(problem_.value_dim);
  std::vector<double> variances(problem_.value_dim);
  double total = problem_.sinks == Addend::none ? 0 : std::exp(sink);
  // Tensor cores keep about 13 bits of a sum of fp8 products.
  const double rounding = is_fp8(problem_.dtype) ? 0x1p-9 : rounding_of(problem_.dtype);
  const auto [begin, end] = keys_seen(sequence, query);
  for (std::int64_t key = begin; key < end; ++key) {
    const std::vector<double> v = row(Role::v, sequence, head / problem_.group(), key);
    const double score = score_at(sequence, head, query, key).first;
    const double weight = std::exp(score + bias_at(sequence, query, key));
    // Each weight is rounded to the inputs' type, and the GPU's tanh is good to 11 bits.
    const double error = weight * (rounding + (cap > 0 ? 0x1p-10 * std::abs(score) : 0));
    total += weight;
    for (std::size_t i = 0; i < v.size(); ++i) {
      sums[i] += weight * v[i];
      variances[i] += error * error * v[i] * v[i];
    }
  }
  const std::vector<double> got = row(Role::o, sequence, head, query);
  const double scale = total > 0 ? 1 / total : 0;
  double worst = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const double slack = 4 * std::sqrt(variances[i]) * scale + 0x1p-16;  // about seven deviations
    worst = worse(worst, error_of(got[i], sums[i] * scale, slack, problem_.out));
  }
  return worst;
}

double Attention::Reference::error(bool thorough) const {
  const auto count =
      static_cast<int>(thorough ? std::clamp<std::int64_t>((1 << 23) / (problem_.keys * problem_.dim + 1), 2, 256) : 2);
  if (problem_.is_empty()) return 0;
  if (samples_[Role::o].count_written() != problem_.rows() * problem_.value_dim) return HUGE_VAL;
  return worst_error({problem_.batch, problem_.heads, length(false, problem_.batch - 1)}, count, [&](const auto& at) {
    const std::int64_t queries = length(false, at[0]);
    return queries == 0 ? 0 : error_at(at[0], at[1], std::min(at[2], queries - 1));
  });
}

}  // namespace tilemint::ops
