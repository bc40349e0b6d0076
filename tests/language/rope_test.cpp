// Rotary position embedding on the host lowering.
#include <complex>
#include <optional>

#include "language/runner.hpp"
#include "rope/append.cuh"
#include "rope/kernel.cuh"
#include "support/compare.hpp"

using namespace test;
using namespace tilemint::kernels;

namespace {

/// Column `col` of a head after its pairs have turned. head(col) gives it before, and turn(pair) is a complex number.
template <bool interleaved>
Near rotated(std::int64_t col, std::int64_t pairs, double accuracy, auto head, auto turn) {
  if (col >= 2 * pairs) return {head(col), (accuracy - 0x1p-23) * std::abs(head(col))};
  const std::int64_t pair = interleaved ? col / 2 : col % pairs;
  const std::int64_t first = interleaved ? 2 * pair : pair;
  const std::complex<double> turned = std::complex(head(first), head(first + (interleaved ? 1 : pairs))) * turn(pair);
  return {col == first ? turned.real() : turned.imag(), accuracy * std::abs(turned)};
}

/// With `spoils`, one token has a position outside the tables.
template <class T, bool interleaved, int width>
void check_rope(std::mt19937_64& random, bool has_positions, bool in_place, bool spoils = false) {
  const std::int64_t batch = pick(random, 1, 2), heads = pick(random, 1, 5), tokens = pick(random, 1, 9);
  const std::int64_t pairs = random() % 2 == 0 ? width : pick(random, 1, 2 * width + 3);
  const std::int64_t dim = 2 * pairs + (random() % 2 == 0 ? 0 : pick(random, 1, 3 * width));
  const std::int64_t rows = has_positions ? 12 : tokens;
  const Sizes extents{batch, heads, tokens, dim};
  CAPTURE(extents, pairs);
  Array<T, 4> x(random, extents, {tokens * (heads + 1) * dim, dim, (heads + 1) * dim, 1}, pick(random, 0, 1));
  Array<T, 4> apart(extents);
  Array<T, 4>& out = in_place ? x : apart;
  Array<f32, 3> cosines(random, {batch, rows, pairs}), sines(random, {batch, rows, pairs});
  Array<i64> positions({batch, has_positions ? tokens : 0});
  positions.randomize(random, 0, 11);
  const double outside = std::array{-1.0, 12.0, 0x1p32}[random() % 3];
  if (spoils) positions.set({batch - 1, tokens / 2}, outside);

  const AnyArray before = x;
  u64 fault = 0;
  host::launch<rope<T, f32, i64, interleaved, width>>(out.view(), x.view(), cosines.view(), sines.view(),
                                                      positions.view(), host::tensor(&fault, 1, 1));
  check_elements(out, [&](const Sizes& at) -> Near {
    const auto row = has_positions ? static_cast<std::int64_t>(positions(at[0], at[2])) : at[2];
    if (at[3] < 2 * pairs && (row < 0 || row >= rows)) return {NAN};
    return rotated<interleaved>(
        at[3], pairs, 0x1p-23, [&](std::int64_t col) { return before(at[0], at[1], at[2], col); },
        [&](std::int64_t pair) { return std::complex(cosines(at[0], row, pair), sines(at[0], row, pair)); });
  });
  const Fault wanted{Fault::position, static_cast<u32>((batch - 1) * tokens + tokens / 2),
                     static_cast<int>(std::min<double>(outside, INT32_MAX))};
  CHECK(fault == (spoils ? wanted.word() : 0));
}

/// check_elements allows for the rounding to a wider type, but takes fp8 as exact.
template <class Cached>
Near rounded_to(Near exact) {
  if (!std::is_same_v<Cached, e4m3> || std::isnan(exact.value)) return exact;
  const double half_ulp = std::ldexp(1.0, std::ilogb(std::max(std::abs(exact.value), 0x1p-6)) - 4);
  return {exact.value, exact.slack + half_ulp};
}

enum class Spoil { nothing, position, length, offsets };

/// Two sequences of the same number of new tokens: in a batch, or ragged; in their own rows of a cache, or in pages.
template <class T, class Cached, bool has_norm, bool interleaved, int width>
Fault check_rope_append(std::mt19937_64& random, Spoil spoil = Spoil::nothing) {
  const bool is_ragged = random() % 2 == 0 || spoil == Spoil::offsets, is_paged = random() % 2 == 0;
  const std::int64_t kv_heads = pick(random, 1, 3), heads = kv_heads * pick(random, 1, 4), fresh = pick(random, 1, 7);
  const std::int64_t batch = is_ragged ? 1 : 2, tokens = is_ragged ? 2 * fresh : fresh, page = is_paged ? 4 : 12;
  const std::int64_t pairs = random() % 2 == 0 ? width : pick(random, 1, 2 * width + 3);
  const std::int64_t dim = 2 * pairs + (random() % 2 == 0 ? 0 : pick(random, 1, 3 * width));
  const std::int64_t value_dim = random() % 2 == 0 ? dim : pick(random, 1, dim);
  CAPTURE(is_ragged, is_paged, heads, kv_heads, fresh, pairs, dim, value_dim);
  Array<T, 4> q(random, {batch, heads, tokens, dim}), k(random, {batch, kv_heads, tokens, dim});
  Array<T, 4> v(random, {batch, kv_heads, tokens, value_dim}), apart({batch, heads, tokens, dim});
  Array<T, 4>& out = random() % 2 == 0 ? q : apart;
  Array<Cached, 4> k_cache(random, {24 / page, kv_heads, page, dim});
  Array<Cached, 4> v_cache(random, {24 / page, kv_heads, page, value_dim});
  Array<f32, 3> cosines(random, {batch, 12, pairs}), sines(random, {batch, 12, pairs});
  Array<T, 1> q_weight(random, {dim}), k_weight(random, {dim});
  Array<i32> positions({batch, tokens});
  positions.randomize(random, 0, 11);
  if (spoil == Spoil::position) positions.set({0, 0}, 12);
  std::array lengths{static_cast<int>(fresh) + 5, static_cast<int>(spoil == Spoil::length ? 12 + fresh : fresh)};
  std::array offsets{0, static_cast<int>(fresh), static_cast<int>(spoil == Spoil::offsets ? 99 : 2 * fresh)};
  std::array table{3, 0, 5, 2, 4, 1};
  const float offset = random() % 2 == 0 ? 1 : 0, scale = std::is_same_v<T, Cached> ? 1 : 0.25F;

  const AnyArray old_q = q, old_k_cache = k_cache, old_v_cache = v_cache;
  u64 fault = 0;
  host::launch<rope_append_kv<T, Cached, f32, i32, T, has_norm, interleaved, width>>(
      out.view(), q.view(), cosines.view(), sines.view(), positions.view(), q_weight.view(), k_weight.view(), 0.125F,
      offset, k.view(), k_cache.view(), tile::Tensor<f32, 3>{}, scale, v.view(), v_cache.view(), tile::Tensor<f32, 3>{},
      scale, host::tensor(offsets.data(), is_ragged ? 3 : 0), host::tensor(lengths.data(), 2), tile::Tensor<i32, 1>{},
      host::tensor(table.data(), is_paged ? 2 : 0, 3), is_paged, host::tensor(&fault, 1));

  const auto wanted = [&](const AnyArray& x, const AnyArray& weight, const Sizes& at, double factor) -> Near {
    const auto row = static_cast<std::int64_t>(positions(at[0], at[2]));
    if (at[3] < 2 * pairs && row == 12) return {NAN};
    double squares = 0;
    for (std::int64_t col = 0; col < dim; ++col) squares += std::pow(x(at[0], at[1], at[2], col), 2);
    const auto head = [&](std::int64_t col) {
      const double gain = (weight(col) + offset) / std::sqrt(squares / static_cast<double>(dim) + 0.125);
      return x(at[0], at[1], at[2], col) * (has_norm ? gain : 1) * factor;
    };
    return rotated<interleaved>(at[3], pairs, has_norm ? 0x1p-21 : 0x1p-23, head, [&](std::int64_t pair) {
      return std::complex(cosines(at[0], row, pair), sines(at[0], row, pair));
    });
  };
  /// The new token whose place this is, if any.
  const auto source_of = [&](const Sizes& at) -> std::optional<Sizes> {
    const std::int64_t slot = (is_paged ? std::ranges::find(table, at[0]) - table.begin() : at[0]) * page + at[2];
    const std::int64_t sequence = slot / 12, token = slot % 12 - (lengths[sequence] - fresh);
    if (token < 0 || token >= fresh || spoil == Spoil::offsets) return std::nullopt;
    return Sizes{is_ragged ? 0 : sequence, at[1], token + (is_ragged ? sequence * fresh : 0), at[3]};
  };
  check_elements(out, [&](const Sizes& at) { return wanted(old_q, q_weight, at, 1); });
  check_elements(k_cache, [&](const Sizes& at) {
    const auto source = source_of(at);
    return source ? rounded_to<Cached>(wanted(k, k_weight, *source, 1 / scale)) : Near{old_k_cache.get(at)};
  });
  check_elements(v_cache, [&](const Sizes& at) {
    const auto source = source_of(at);
    return source ? rounded_to<Cached>({v.get(*source) / scale}) : Near{old_v_cache.get(at)};
  });
  return Fault::from_word(fault);
}

}  // namespace

TEST_CASE("rope turns the pairs of either kind, copies the rest, and works in place", "[rope]") {
  WITH_SEEDS(8);
  const bool has_positions = seed % 2 == 0, in_place = seed % 4 < 2;
  check_rope<bf16, false, 64>(random, has_positions, in_place);
  check_rope<f32, false, 16>(random, has_positions, in_place);
  check_rope<f16, true, 32>(random, has_positions, in_place);
}

TEST_CASE("a position outside the tables gives that token NaN, and is reported", "[rope]") {
  WITH_SEEDS(5);
  check_rope<bf16, false, 64>(random, true, false, true);
  check_rope<f16, true, 32>(random, true, true, true);
}

TEST_CASE("rope_append_kv normalises and turns q and k, and writes only the new tokens' places", "[rope]") {
  WITH_SEEDS(12);
  CHECK(check_rope_append<bf16, bf16, false, false, 64>(random).kind == Fault::none);
  CHECK(check_rope_append<bf16, e4m3, true, false, 16>(random).kind == Fault::none);
  CHECK(check_rope_append<f16, f16, true, true, 32>(random).kind == Fault::none);
}

TEST_CASE("rope_append_kv reports a bad position, length or offset, and writes the rest", "[rope]") {
  WITH_SEEDS(4);
  CHECK(check_rope_append<f16, f16, true, true, 32>(random, Spoil::position).kind == Fault::position);
  CHECK(check_rope_append<f16, f16, true, true, 32>(random, Spoil::length).kind == Fault::appended_length);
  CHECK(check_rope_append<f16, f16, true, true, 32>(random, Spoil::offsets).kind == Fault::appended_offsets);
}
