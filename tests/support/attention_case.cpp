#include "support/attention_case.hpp"

#include <algorithm>
#include <numeric>

#include "support/compare.hpp"

namespace test {
namespace {

constexpr std::int64_t spare = 3;  // tokens before and after the ragged sequences, and pages that no sequence has
constexpr double minus_infinity = -HUGE_VAL;

AnyArray any_tensor(DType dtype, const Sizes& extents, bool any_layout, std::mt19937_64& random) {
  if (!any_layout) return {dtype, extents};
  std::array<int, 4> order{3, 2, 1, 0};
  std::shuffle(order.begin() + (random() % 12 == 0 ? 0 : 1), order.end(), random);
  const std::int64_t gap = random() % 8 == 0 ? 1 : 8 * pick(random, 0, 1);
  Sizes strides(4);
  std::int64_t next = 1;
  for (const int d : order) {
    strides[d] = next;
    next = next * extents[d] + gap;
  }
  return {dtype, extents, strides, random() % 8 == 0 ? 1 : 0};
}

Sizes query_extents(const AttentionShape& s, std::int64_t last) {
  return s.ragged_queries ? Sizes{1, s.heads, s.batch * s.queries + 2 * spare, last}
                          : Sizes{s.batch, s.heads, s.queries, last};
}

std::int64_t pages_of_one(const AttentionShape& s) { return s.page == 0 ? 0 : (s.keys + s.page - 1) / s.page; }

std::int64_t cache_entries(const AttentionShape& s) { return s.batch + (s.has_cache_rows ? 2 : 0); }

Sizes key_extents(const AttentionShape& s, std::int64_t last) {
  if (s.page > 0) return {cache_entries(s) * pages_of_one(s) + spare, s.kv_heads, s.page, last};
  return s.ragged_keys ? Sizes{1, s.kv_heads, s.batch * s.keys + 2 * spare, last}
                       : Sizes{cache_entries(s), s.kv_heads, s.keys, last};
}

AnyArray per_head(bool exists, const AttentionShape& s, std::int64_t heads, double least, std::mt19937_64& random) {
  AnyArray array(DType::f32, {s.batch, exists ? heads : 0});
  array.each([&](const Sizes& at) { array.set(at, least * static_cast<double>(pick(random, 10, 40)) / 10); });
  return array;
}

/// Squares of 128 are hidden, plain or mixed by chance.
AnyArray any_mask(std::optional<DType> dtype, const AttentionShape& s, std::int64_t unit, std::mt19937_64& random) {
  if (!dtype) return {DType::boolean, {0, 0, 0, 0}};
  const auto or_one = [&](std::int64_t extent) { return random() % 3 == 0 ? 1 : extent; };
  AnyArray mask(*dtype, {or_one(s.batch), s.mask_of_keys ? 1 : or_one(s.heads),
                         s.mask_of_keys ? 1 : or_one((s.queries + unit - 1) / unit),
                         std::max<std::int64_t>((s.keys + unit - 1) / unit, 1)});
  const std::uint64_t seed = random();
  mask.each([&](const Sizes& at) {
    const std::uint64_t kind =
        (seed + static_cast<std::uint64_t>(at[0] + 5 * at[1] + 7 * (at[2] * unit / 128) + 11 * (at[3] * unit / 128))) *
            0x9E3779B97F4A7C15U >>
        62;
    const bool is_seen = kind == 1 || (kind > 1 && random() % 4 != 0);
    const double added = kind == 1 ? 0 : static_cast<double>(pick(random, -8, 8)) / 4;
    mask.set(at, *dtype == DType::boolean ? static_cast<double>(is_seen) : is_seen ? added : minus_infinity);
  });
  return mask;
}

double mask_at(const AnyArray& mask, const ScoreAt& at, std::int64_t unit) {
  const auto within = [&](int d, std::int64_t i) { return mask.extents[d] == 1 ? 0 : i; };
  return mask(within(0, at.batch), within(1, at.head), within(2, at.query / unit), within(3, at.key / unit));
}

double scale_at(const AnyArray& scales, const AttentionShape& s, const ScoreAt& at) {
  return scales.size() == 0 ? 1 : scales(at.batch, at.head / (s.heads / s.kv_heads));
}

/// Often none, all, or very few.
std::int64_t any_length(std::mt19937_64& random, std::int64_t most) {
  const std::array lengths{std::int64_t{0}, most, most, pick(random, 0, most / 8)};
  return random() % 2 == 0 ? pick(random, 0, most) : lengths[random() % lengths.size()];
}

Sizes draw_counts(const AttentionShape& s, std::int64_t most, AnyArray& offsets, std::mt19937_64& random) {
  Sizes counts(s.batch, most);
  if (offsets.size() == 0) return counts;
  offsets.set({0}, spare);
  for (std::int64_t i = 0; i < s.batch; ++i) {
    counts[i] = any_length(random, most);
    offsets.set({i + 1}, offsets(i) + static_cast<double>(counts[i]));
  }
  return counts;
}

using Rows = std::vector<std::vector<double>>;

template <class At>
Rows rows_of(const AnyArray& array, std::int64_t count, At at) {
  Rows rows(count, std::vector<double>(array.extents[3]));
  for (std::int64_t row = 0; row < count; ++row) {
    for (std::int64_t i = 0; i < array.extents[3]; ++i) rows[row][i] = array.get(at(row, i));
  }
  return rows;
}

/// With the slack of f32 arithmetic, and of a tanh that is good to 11 bits.
Near score_of(const AttentionCase& c, const ScoreAt& at, const std::vector<double>& q, const std::vector<double>& k) {
  const AttentionShape& s = c.shape;
  if (!c.sees(at) || (s.mask_block > 0 && mask_at(c.block_mask, at, s.mask_block) == 0)) return {minus_infinity};
  const double scale = s.scale * scale_at(c.q_scales, s, at) * scale_at(c.k_scales, s, at);
  Near score = sum_of(s.dim, [&](auto i) { return q[i] * k[i] * scale; });
  // Tensor cores keep about 13 bits of a sum of fp8 products.
  for (std::int64_t i = 0; i < s.dim && s.has_fp8_queries(); ++i)
    score.slack += 0x1p-12 * std::abs(q[i] * k[i] * scale);
  if (s.soft_cap > 0) {
    score.value = s.soft_cap * std::tanh(score.value / s.soft_cap);
    score.slack += 0x1p-10 * std::abs(score.value);
  }
  const double bias =
      s.alibi ? c.slopes(at.batch, at.head) * static_cast<double>(std::abs(c.position_of(at) - at.key)) : 0;
  score = {score.value - bias, score.slack + 0x1p-21 * bias};
  if (c.rule) score.value = c.rule(score.value, at);
  if (s.mask)
    score.value += s.mask != DType::boolean ? mask_at(c.mask, at, 1) : mask_at(c.mask, at, 1) != 0 ? 0 : minus_infinity;
  return {score.value, score.slack + 0x1p-21 * (1 + std::abs(score.value))};
}

/// The elements of one row of the output, and then its log-sum-exp.
std::vector<Near> weigh(const std::vector<Near>& scores, const Rows& values, const AttentionShape& s) {
  std::vector<Near> row(s.value_dim + 1, Near{0, s.sinks ? 0x1p-126 : 0});  // beside a sink, a result may be subnormal
  double top = minus_infinity;
  for (const Near& score : scores) top = std::max(top, score.value);
  row.back().value = top;
  if (top == minus_infinity) return row;
  double total = 0;
  for (const Near& score : scores) total += std::exp(score.value - top);
  const double summing = 0x1p-23 * (4 + std::sqrt(static_cast<double>(scores.size())));
  const double subnormal = s.dtype == DType::f16 || s.has_scales() ? 0x1p-25 : 0;
  std::vector<double> variances(s.value_dim);
  row.back() = {top + std::log(total), summing};
  for (std::size_t key = 0; key < scores.size(); ++key) {
    if (scores[key].value == minus_infinity) continue;
    const double weight = std::exp(scores[key].value - top) / total;
    row.back().slack += weight * scores[key].slack;
    for (std::int64_t i = 0; i < s.value_dim; ++i) {
      const double value = values[key][i];
      const double rounding = (weight * rounding_of(s.has_fp8_queries() ? DType::f16 : s.dtype) + subnormal) * value;
      row[i].value += weight * value;
      row[i].slack += weight * std::abs(value) * (scores[key].slack + summing);
      variances[i] += rounding * rounding;
    }
  }
  // The weights are rounded to the inputs' type, and this allows about seven deviations of that.
  for (std::int64_t i = 0; i < s.value_dim; ++i)
    row[i].slack += 4 * std::sqrt(variances[i]) + std::abs(row[i].value) * row.back().slack;
  return row;
}

void clear(AnyArray& array) { std::ranges::fill(array.memory, 0xFF); }

}  // namespace

AttentionCase::AttentionCase(const AttentionShape& s, std::mt19937_64& random)
    : shape(s),
      q(any_tensor(s.dtype, query_extents(s, s.dim), s.any_layout, random)),
      k(any_tensor(s.cache, key_extents(s, s.dim), s.any_layout, random)),
      v(any_tensor(s.cache, key_extents(s, s.value_dim), s.any_layout, random)),
      out(any_tensor(s.out, query_extents(s, s.value_dim), s.any_layout, random)),
      lse(any_tensor(DType::f32, query_extents(s, 1), s.any_layout, random)),
      query_offsets(DType::i32, {s.ragged_queries ? s.batch + 1 : 0}),
      key_offsets(DType::i32, {s.ragged_keys ? s.batch + 1 : 0}, {s.any_layout ? 2 : 1}),
      key_lengths(DType::i32, {s.has_lengths || s.page > 0 ? s.batch : 0}),
      table(DType::i32, {s.page > 0 ? cache_entries(s) : 0, pages_of_one(s)},
            s.any_layout ? Sizes{1, cache_entries(s)} : Sizes{}),
      cache_rows(DType::i32, {s.has_cache_rows ? s.batch : 0}),
      left_padding(DType::i32, {s.has_left_padding ? s.batch : 0}),
      sinks(s.sinks.value_or(DType::f32), {s.sinks ? s.heads : 0, 1}),
      slopes(per_head(s.alibi, s, s.heads, 0.01, random)),
      q_scales(per_head(s.has_fp8_queries(), s, s.kv_heads, 0.4, random)),
      k_scales(per_head(s.has_scales(), s, s.kv_heads, 0.4, random)),
      v_scales(per_head(s.has_scales(), s, s.kv_heads, 0.4, random)),
      mask(any_mask(s.mask, s, 1, random)),
      block_mask(any_mask(s.mask_block > 0 ? std::optional(DType::boolean) : std::nullopt, s, s.mask_block, random)) {
  sinks.each([&](const Sizes& at) { sinks.set(at, static_cast<double>(pick(random, -8, 24)) / 4); });
  refill(random);
}

void AttentionCase::refill(std::mt19937_64& random) {
  for (AnyArray* array : {&q, &k, &v, &out, &lse, &table}) clear(*array);
  query_counts = draw_counts(shape, shape.queries, query_offsets, random);
  key_counts = draw_counts(shape, shape.keys, key_offsets, random);
  key_lengths.each([&](const Sizes& at) {
    key_counts[at[0]] = any_length(random, key_counts[at[0]]);
    key_lengths.set(at, static_cast<double>(key_counts[at[0]]));
  });
  cache_rows.each([&](const Sizes& at) { cache_rows.set(at, static_cast<double>(cache_entries(shape) - 1 - at[0])); });
  left_padding.each(
      [&](const Sizes& at) { left_padding.set(at, static_cast<double>(any_length(random, key_counts[at[0]] / 2))); });
  std::vector<double> pages(k.extents[0]);
  std::iota(pages.begin(), pages.end(), 0);
  std::ranges::shuffle(pages, random);
  table.each([&](const Sizes& at) {
    const std::int64_t sequence = shape.has_cache_rows ? cache_entries(shape) - 1 - at[0] : at[0];
    if (sequence < shape.batch && at[1] * shape.page < key_counts[sequence])
      table.set(at, pages[at[0] * table.extents[1] + at[1]]);
  });
  std::normal_distribution<double> normal;
  for (std::int64_t i = 0; i < shape.batch; ++i) {
    AnyArray(DType::u8, {shape.heads, query_counts[i], shape.dim}).each([&](const Sizes& at) {
      q.set(query_at(i, at[0], at[1], at[2]), normal(random));
    });
    // As if it had the most queries, which leaves their keys for NewTokens.
    const ScoreAt first{.batch = i, .query_length = shape.queries, .key_length = key_counts[i]};
    const std::int64_t reach =
        std::min(shape.window > 0 ? shape.window : INT32_MAX, shape.window_left > 0 ? shape.window_left : INT32_MAX);
    AnyArray(DType::u8, {shape.kv_heads, key_counts[i], std::max(shape.dim, shape.value_dim)})
        .each([&](const Sizes& at) {
          if (at[1] < padding_of(i) || at[1] + reach <= position_of(first)) return;
          const Sizes slot = key_at(i, at[0], at[1], at[2]);
          if (at[2] < shape.dim) k.set(slot, normal(random));
          if (at[2] < shape.value_dim) v.set(slot, shape.values_in_keys ? k.get(slot) : normal(random));
        });
  }
}

std::int64_t AttentionCase::padding_of(std::int64_t sequence) const {
  return shape.has_left_padding ? std::llround(left_padding(sequence)) : 0;
}

std::int64_t AttentionCase::position_of(const ScoreAt& at) const {
  return at.query + (shape.top_left ? padding_of(at.batch) : at.key_length - at.query_length);
}

bool AttentionCase::sees(const ScoreAt& at) const {
  const AttentionShape& s = shape;
  const std::int64_t position = position_of(at) - padding_of(at.batch);
  const std::int64_t key = at.key - padding_of(at.batch);
  const auto within = [](std::int64_t distance, std::int64_t window) { return window == 0 || distance < window; };
  if (s.chunk > 0 && (position < 0 || position / s.chunk != key / s.chunk)) return false;
  return key >= 0 && (!s.causal || key <= position) && within(std::abs(position - key), s.window) &&
         within(position - key, s.window_left) && within(key - position, s.window_right);
}

Sizes AttentionCase::query_at(std::int64_t sequence, std::int64_t head, std::int64_t query, std::int64_t i) const {
  if (shape.ragged_queries) return {0, head, std::llround(query_offsets(sequence)) + query, i};
  return {sequence, head, query, i};
}

Sizes AttentionCase::key_at(std::int64_t sequence, std::int64_t head, std::int64_t key, std::int64_t i) const {
  const std::int64_t entry = shape.has_cache_rows ? std::llround(cache_rows(sequence)) : sequence;
  if (shape.page > 0) return {std::llround(table(entry, key / shape.page)), head, key % shape.page, i};
  if (shape.ragged_keys) return {0, head, std::llround(key_offsets(sequence)) + key, i};
  return {entry, head, key, i};
}

void AttentionCase::check() const {
  const auto number_of = [&](const Sizes& at) { return (at[0] * shape.heads + at[1]) * q.extents[2] + at[2]; };
  const std::vector<Near> nans(shape.value_dim + 1, Near{std::nan("")});
  std::vector<std::vector<Near>> wanted(lse.size(),
                                        shape.clears_outside && !is_all_spoiled ? weigh({}, {}, shape) : nans);
  const std::int64_t group = shape.heads / shape.kv_heads;
  for (std::int64_t unit = 0; unit < shape.batch * shape.kv_heads && !is_all_spoiled; ++unit) {
    const std::int64_t sequence = unit / shape.kv_heads;
    const std::int64_t kv_head = unit % shape.kv_heads;
    if (sequence == spoiled_sequence) {
      AnyArray(DType::u8, {shape.heads, query_counts[sequence]}).each([&](const Sizes& at) {
        wanted[number_of(query_at(sequence, at[0], at[1], 0))] = nans;
      });
      continue;
    }
    ScoreAt at{.batch = sequence, .query_length = query_counts[sequence], .key_length = key_counts[sequence]};
    const auto slot = [&](auto key, auto i) { return key_at(sequence, kv_head, key, i); };
    const Rows keys = rows_of(k, at.key_length, slot);
    Rows values = rows_of(v, at.key_length, slot);
    for (std::vector<double>& row : values) {
      for (double& value : row) value *= shape.has_scales() ? v_scales(sequence, kv_head) : 1;
    }
    values.emplace_back(shape.value_dim);  // of the sink
    for (at.head = kv_head * group; at.head < (kv_head + 1) * group; ++at.head) {
      const Rows queries =
          rows_of(q, at.query_length, [&](auto row, auto i) { return query_at(sequence, at.head, row, i); });
      for (at.query = 0; at.query < at.query_length; ++at.query) {
        std::vector<Near> scores;
        for (at.key = 0; at.key < at.key_length; ++at.key)
          scores.push_back(score_of(*this, at, queries[at.query], keys[at.key]));
        if (shape.sinks) scores.push_back({sinks(at.head, 0), 0x1p-21});
        wanted[number_of(query_at(sequence, at.head, at.query, 0))] = weigh(scores, values, shape);
      }
    }
  }
  check_elements(out, [&](const Sizes& at) { return wanted[number_of(at)][at[3]]; });
  check_elements(lse, [&](const Sizes& at) { return wanted[number_of(at)].back(); });
  // A NaN that the GPU computes is positive, and so differs from the first filling.
  std::int64_t written_nans = 0;
  out.each([&](const Sizes& at) {
    const bool is_written = out.memory[out.byte_of(at) + out.element_bytes - 1] != 0xFF;
    written_nans += is_written && std::isnan(wanted[number_of(at)].back().value) ? 1 : 0;
  });
  const std::int64_t spoiled = spoiled_sequence ? shape.heads * query_counts[*spoiled_sequence] * shape.value_dim : 0;
  CHECK(written_nans == (is_all_spoiled ? out.size() : spoiled));
}

std::optional<std::int64_t> AttentionCase::spoil(Flaw flaw) {
  std::int64_t i = shape.batch - 1;
  while (i >= 0 && (query_counts[i] == 0 || key_counts[i] == 0)) --i;
  if (i < 0 || (flaw == Flaw::key_offset && i + 1 < shape.batch)) return std::nullopt;
  spoiled_sequence = i;
  is_all_spoiled = flaw == Flaw::query_offset;
  const auto put = [](AnyArray& numbers, const Sizes& at, std::int64_t value) {
    numbers.set(at, static_cast<double>(value));
    return value;
  };
  switch (flaw) {
    case Flaw::length:
      return put(key_lengths, {i}, (shape.page > 0 ? pages_of_one(shape) * shape.page : shape.keys) + 1);
    case Flaw::page: return put(table, {i, (key_counts[i] - 1) / shape.page}, k.extents[0]);
    case Flaw::cache_row: return put(cache_rows, {i}, cache_entries(shape));
    case Flaw::left_padding: return put(left_padding, {i}, -1);
    case Flaw::key_offset: return put(key_offsets, {i + 1}, k.extents[2] + 1);
    default: return put(query_offsets, {shape.batch}, std::llround(query_offsets(shape.batch - 1)) - 1);
  }
}

AttentionShape any_attention_shape(std::mt19937_64& random, std::int64_t longest) {
  const auto one_in = [&](int count) { return random() % count == 0; };
  const std::int64_t kv_heads = pick(random, 1, 2);
  const std::int64_t keys = one_in(20) ? 0 : pick(random, 1, longest);
  const std::int64_t queries = one_in(3) ? pick(random, 1, 5) : one_in(3) && keys > 0 ? keys : pick(random, 1, longest);
  AttentionShape shape{.batch = pick(random, 1, 3),
                       .heads = kv_heads * pick(random, 1, queries <= 5 ? 20 : 3),
                       .kv_heads = kv_heads,
                       .queries = queries,
                       .keys = keys,
                       .dim = 8 * pick(random, 1, one_in(2) ? 16 : 32),
                       .dtype = one_in(2) ? DType::f16 : DType::bf16,
                       .causal = one_in(2),
                       .window = one_in(3) ? pick(random, 1, longest) : 0,
                       .soft_cap = one_in(4) ? 2.5F : 0,
                       .ragged_queries = one_in(3),
                       .has_lengths = one_in(4),
                       .page = one_in(3) ? 16 << pick(random, 0, 4) : 0,
                       .any_layout = true};
  shape.ragged_keys = shape.page == 0 && one_in(3);
  if (one_in(6)) shape.out = DType::f32;
  if (one_in(4)) shape.scale *= 4;
  shape.clears_outside = shape.keys % 2 == 0;
  return shape;
}

AttentionShape with_any_positions(AttentionShape s, std::mt19937_64& random) {
  const auto maybe_size = [&] { return random() % 3 == 0 ? pick(random, 1, std::max<std::int64_t>(s.keys, 1)) : 0; };
  s.window_left = maybe_size();
  s.window_right = maybe_size();
  s.top_left = random() % 4 == 0;
  s.has_cache_rows = !s.ragged_keys && random() % 3 == 0;
  s.has_left_padding = random() % 3 == 0;
  return s;
}

void scramble(AnyArray& numbers, std::mt19937_64& random) {
  numbers.each([&](const Sizes& at) {
    const Sizes choices{INT32_MIN, INT32_MAX, pick(random, INT32_MIN, INT32_MAX), pick(random, -20, 2000)};
    if (random() % 2 == 0) numbers.set(at, static_cast<double>(choices[random() % choices.size()]));
  });
}

NewTokens::NewTokens(AttentionCase& from, std::mt19937_64& random, bool ragged)
    : k(DType::u8, {0}), v(k), offsets(DType::i32, {ragged ? from.shape.batch + 1 : 0}) {
  const AttentionShape& s = from.shape;
  const Sizes counts = draw_counts(s, s.queries, offsets, random);
  const Sizes extents{ragged ? 1 : s.batch, s.kv_heads, ragged ? s.batch * s.queries + 2 * spare : s.queries, s.dim};
  k = any_tensor(s.cache, extents, s.any_layout, random);
  v = any_tensor(s.cache, extents, s.any_layout, random);
  k.fill(7);  // the tokens that no sequence has room for
  v.fill(7);
  for (std::int64_t i = 0; i < s.batch; ++i) {
    AnyArray(DType::u8, {s.kv_heads, counts[i], s.dim}).each([&](const Sizes& at) {
      const std::int64_t key = from.key_counts[i] - counts[i] + at[1];
      if (key < 0) return;
      const Sizes slot = from.key_at(i, at[0], key, at[2]);
      const Sizes token{ragged ? 0 : i, at[0], at[1] + (ragged ? std::llround(offsets(i)) : 0), at[2]};
      k.set(token, from.k.get(slot));
      v.set(token, from.v.get(slot));
      from.k.set(slot, -7);
      from.v.set(slot, -7);
    });
  }
}

}  // namespace test
