#include <optional>

#include "language/runner.hpp"
#include "rope/append.cuh"
#include "support/rotated.hpp"

using namespace test;
using namespace tilemint::kernels;

namespace {

/// check_elements allows for the rounding to a wider type, but takes fp8 as exact.
template <class Cached>
Near rounded_to(Near exact) {
  if (!std::is_same_v<Cached, e4m3> || std::isnan(exact.value)) return exact;
  const double half_ulp = std::ldexp(1.0, std::ilogb(std::max(std::abs(exact.value), 0x1p-6)) - 4);
  return {exact.value, exact.slack + half_ulp};
}

enum class Spoil { nothing, position, length, offsets };

/// Two sequences of the same number of new tokens: in a batch, or ragged; in their own rows of a cache, or in pages.
template <class T, class Cached, bool has_norm, bool interleaved>
Fault check_rope_append(std::mt19937_64& random, Spoil spoil = Spoil::nothing) {
  const bool is_ragged = random() % 2 == 0 || spoil == Spoil::offsets, is_paged = random() % 2 == 0;
  const std::int64_t kv_heads = pick(random, 1, 3), heads = kv_heads * pick(random, 1, 4), fresh = pick(random, 1, 7);
  const std::int64_t batch = is_ragged ? 1 : 2, tokens = is_ragged ? 2 * fresh : fresh, page = is_paged ? 4 : 12;
  const std::int64_t unit = random() % 2 == 0 ? 1 : rope_append_run, pairs = unit * pick(random, 1, 40 / unit);
  const std::int64_t dim = 2 * pairs + (random() % 2 == 0 ? 0 : unit * pick(random, 1, 5));
  const std::int64_t value_dim = random() % 2 == 0 ? dim : unit * pick(random, 1, 120 / unit);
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
  const bool is_aligned = (pairs | dim | value_dim) % rope_append_run == 0;
  const auto shift = static_cast<int>(pick(random, 0, 5));
  const Index threads = batch * tokens * (heads + 2 * kv_heads) << shift;
  simt::launch(random, {ceil_div(threads, rope_append_threads), rope_append_threads}, [&] {
    rope_append_kv<T, Cached, f32, i32, T, has_norm, interleaved>(
        out.view(), q.view(), cosines.view(), sines.view(), positions.view(), q_weight.view(), k_weight.view(), 0.125F,
        offset, k.view(), k_cache.view(), {}, scale, v.view(), v_cache.view(), {}, scale,
        host::tensor(offsets.data(), is_ragged ? 3 : 0), host::tensor(lengths.data(), 2), {},
        host::tensor(table.data(), is_paged ? 2 : 0, 3), is_paged, host::tensor(&fault, 1), shift, is_aligned);
  });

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

TEST_CASE("rope_append_kv normalises and turns q and k, and writes only the new tokens' places", "[rope]") {
  WITH_SEEDS(12);
  CHECK(check_rope_append<bf16, bf16, false, false>(random).kind == Fault::none);
  CHECK(check_rope_append<bf16, e4m3, true, false>(random).kind == Fault::none);
  CHECK(check_rope_append<f16, f16, true, true>(random).kind == Fault::none);
}

TEST_CASE("rope_append_kv reports a bad position, length or offset, and writes the rest", "[rope]") {
  WITH_SEEDS(4);
  CHECK(check_rope_append<f16, f16, true, true>(random, Spoil::position).kind == Fault::position);
  CHECK(check_rope_append<f16, f16, true, true>(random, Spoil::length).kind == Fault::appended_length);
  CHECK(check_rope_append<f16, f16, true, true>(random, Spoil::offsets).kind == Fault::appended_offsets);
}
