// top_k, lower_bound, upper_bound and find_if.
#include <numeric>

#include "gpu/resident.hpp"

using namespace test;
using namespace tilemint;

namespace {

void check_top(Resident& x, std::int64_t k, const TopKOptions& options, std::mt19937_64& random) {
  CAPTURE(name_of(x.dtype), x.extents, x.strides, k, options.largest, options.sorted);
  Sizes extents = x.extents;
  const std::int64_t cols = std::exchange(extents.back(), k);
  Resident values(any_layout(random, x.dtype, extents)),
      indices(any_layout(random, x.dtype == DType::f16 ? DType::i32 : DType::i64, extents));
  top_k(stream(), x.sent(), values.sent(), indices.sent(), options);
  const std::vector<double> all = x.elements();
  const std::vector<double> got = indices.fetched().elements();
  std::vector<Near> wanted;
  for (std::int64_t row = 0; row * cols < x.size(); ++row) {
    const double* const own = &all[row * cols];
    Sizes order(cols);
    std::iota(order.begin(), order.end(), 0);
    const auto beats = [&](auto i, auto j) {
      return options.largest ? comes_before(own[j], own[i]) : comes_before(own[i], own[j]);
    };
    std::ranges::partial_sort(order, order.begin() + k,
                              [&](auto i, auto j) { return beats(i, j) || (i < j && !beats(j, i)); });
    order.resize(k);
    const Sizes chosen(got.begin() + row * k, got.begin() + (row + 1) * k);
    const auto in_order = [&](Sizes list) { return options.sorted ? list : (std::ranges::sort(list), list); };
    REQUIRE((in_order(chosen) == in_order(order)));
    for (const std::int64_t i : chosen) wanted.push_back({own[i]});
  }
  CHECK(indices.gaps_are_untouched());
  check_in_order(values.fetched(), wanted);
}

}  // namespace

TEST_CASE("top_k has one order for NaN, infinities and zeros, for any k and strides", "[search][sanitize]") {
  std::mt19937_64 random(1);
  for (const DType dtype : {DType::f16, DType::f32, DType::f64, DType::i32}) {
    for (const auto& [cols, k] : std::vector<std::pair<int, int>>{
             {1, 1}, {5, 0}, {64, 8}, {700, 700}, {5000, 33}, {17000, 5}, {9000, 4097}, {8200, 8200}}) {
      Resident x(any_layout(random, dtype, {2, cols < 100 ? 3 : 1, cols}));
      dtype == DType::i32 ? x.randomize(random, -2'000'000'000, 2'000'000'000)
                          : x.assign([&](auto /*i*/) { return special_or_not(random); });
      check_top(x, k, {.largest = random() % 2 == 0, .sorted = k != 4097}, random);
    }
  }
}

TEST_CASE("top_k of 2048 over 100 positives and 8220 zeros gives the first zeros", "[search]") {
  std::mt19937_64 random(2);
  Resident x(DType::f32, {8320});
  x.assign([](auto i) { return i % 83 == 82 ? i : 0; });
  check_top(x, 2048, {}, random);
}

TEST_CASE("unsorted top_k of a short row is exact, with and without ties", "[search][sanitize]") {
  std::mt19937_64 random(4);
  for (const DType dtype : {DType::f16, DType::f32, DType::f64}) {
    for (const auto& [cols, k] : std::vector<std::pair<int, int>>{{300, 300}, {5659, 2048}, {16383, 257}}) {
      Resident x(any_layout(random, dtype, {3, cols}));
      x.assign([&, row = cols](auto i) {
        return i < row ? special_or_not(random) : pick(random, 0, i < 2 * row ? 3 : 60000);
      });
      check_top(x, k, {.largest = random() % 2 == 0, .sorted = false}, random);
    }
  }
}

TEST_CASE("top_k of a long row is exact for random, sorted and constant data", "[search]") {
  std::mt19937_64 random(3);
  constexpr std::int64_t cols = 200'000;
  Resident x(DType::f32, {4, cols});
  x.assign([&](auto i) { return std::array<std::int64_t, 4>{pick(random, 0, 1 << 20), i, -i, 7}.at(i / cols); });
  for (const std::int64_t k : {1, 50, 1024}) check_top(x, k, {.largest = k != 50}, random);
}

TEST_CASE("top_k of rows that many blocks sample is exact, and few elements pass its filter", "[search][sanitize]") {
  std::mt19937_64 random(6);
  constexpr std::int64_t cols = (1 << 24) + 5;
  const auto [dtype, k] = GENERATE(std::pair(DType::f32, 1024), std::pair(DType::f64, 3));
  const Buffer<std::uint64_t> room(stream(), 1 << 20);
  Resident x(dtype, {3, cols});
  x.assign([&](auto i) { return i < cols ? pick(random, 0, 1 << 30) : i < 2 * cols ? -i : 7; });
  check_top(x, k, {.scratch = {room.data(), 8 << 20}}, random);
  const std::vector<std::uint64_t> sieves = room.to_host();
  for (std::size_t row = 0; row < 3; ++row) {
    const auto passed = static_cast<std::int64_t>(sieves.at(4 * row + (dtype == DType::f32 ? 1 : 2)));
    CHECK(passed >= k);
    CHECK(passed < 30'000);
  }
}

TEST_CASE("top_k is exact when its sample misleads", "[search]") {
  // The scratch tells which element gave the threshold. Raising just those makes too few pass; lowering them, too many.
  std::mt19937_64 random(4);
  constexpr std::int64_t cols = 32768, k = 20;  // long enough that the default plan filters
  const Buffer<std::uint64_t> room(stream(), 1 << 16);
  const TopKOptions options{.scratch = {room.data(), 8 << 16}};
  for (const bool too_few : {true, false}) {
    Resident x(DType::f32, {cols});
    x.fill(0);
    std::uint64_t passed = 0;
    // Constant data puts the threshold at one of the first samples, and each change moves it to another.
    for (int round = 0; round < 200 && (round == 0 || (too_few ? passed >= k : passed <= cols / 4)); ++round) {
      check_top(x, k, options, random);
      const std::vector<std::uint64_t> sieve = room.to_host();
      passed = sieve[1];
      const auto sampled = static_cast<std::int64_t>(cols - 1 - sieve[0] % cols);
      x.set({sampled}, too_few ? 1 : -1);
    }
    CHECK((too_few ? passed < k : passed > cols / 4));
  }
}

TEST_CASE("lower_bound and upper_bound count what is less, and what is not greater", "[search][sanitize]") {
  std::mt19937_64 random(5);
  for (const DType dtype : {DType::bf16, DType::f64, DType::i64}) {
    for (const std::int64_t count : {0, 1, 2, 64, 100, 9001}) {
      const auto draw = [&](auto /*i*/) {
        return dtype == DType::i64 ? static_cast<double>(pick(random, -500, 500)) * 0x1p40 : special_or_not(random);
      };
      const Sizes extents = count > 100 && dtype == DType::i64 ? Sizes{1'500'000} : Sizes{2, 3, 50};
      Resident sorted(any_layout(random, dtype, {count})), values(any_layout(random, dtype, extents)),
          out(any_layout(random, dtype == DType::f64 ? DType::i32 : DType::i64, extents));
      sorted.assign(draw);
      values.assign(draw);
      std::vector<double> elements = sorted.elements();
      std::ranges::sort(elements, comes_before);
      sorted.assign([&](auto i) { return elements[i]; });
      for (const bool upper : {false, true}) {
        (upper ? upper_bound : lower_bound)(stream(), sorted.sent(), values.sent(), out.sent(), {});
        check_elements(out.fetched(), [&](const Sizes& at) {
          const auto [first, last] = std::equal_range(elements.begin(), elements.end(), values.get(at), comes_before);
          return static_cast<double>((upper ? last : first) - elements.begin());
        });
      }
    }
  }
}

TEST_CASE("many searches in more elements than L2 holds are right, at and off a power of two", "[search]") {
  constexpr std::int64_t queries = 1'200'000;
  std::mt19937_64 random(6);
  for (const std::int64_t count : {1 << 23, 9'000'011}) {
    std::vector<std::int32_t> elements(count), wanted(queries);
    for (std::int64_t i = 0; i < count; ++i) elements[i] = static_cast<std::int32_t>(i / 3 * 2);
    for (std::int32_t& value : wanted) value = static_cast<std::int32_t>(pick(random, -9, elements.back() + 9));
    std::iota(wanted.begin(), wanted.begin() + 9, elements.back() - 4);
    const Buffer<std::int32_t> sorted(stream(), std::span<const std::int32_t>(elements));
    const Buffer<std::int32_t> values(stream(), std::span<const std::int32_t>(wanted)), out(stream(), queries);
    CHECK(Problem::parse("lower_bound dtype=i32 values=1200000 cols=" + std::to_string(count))[0].scratch_bytes(
              stream().target()) > 0);
    for (const bool upper : {false, true}) {
      (upper ? upper_bound : lower_bound)(stream(), sorted.view({count}), values.view({queries}), out.view({queries}),
                                          {});
      CHECK(std::ranges::equal(out.to_host(), wanted, [&](std::int64_t found, std::int64_t value) {
        return found == std::clamp<std::int64_t>((value + (upper ? 2 : 1)) / 2 * 3, 0, count);
      }));
    }
  }
}

TEST_CASE("find_if gives the first match, or else the length", "[search][sanitize]") {
  std::mt19937_64 random(6);
  const Expression predicate("x != x || (x > limit && index % 2 == 0)", {"limit"});
  for (const std::int64_t count : {0, 1, 8192, 50'001, 9'000'001}) {
    for (int round = 0; round < 6; ++round) {
      Resident x(any_layout(random, DType::f32, {count})), out(DType::i64, {1});
      const std::int64_t first = round == 0   ? count
                                 : round == 1 ? std::max<std::int64_t>(count - 1, 0)
                                              : pick(random, 0, count);
      x.assign([&](auto i) { return i == first ? NAN : i > first || i % 2 == 1 ? 9.0 : 1.0; });
      find_if(stream(), x.sent(), predicate, out.sent(), {.extras = std::array{Argument(2.5)}});
      check_in_order(out.fetched(), {{static_cast<double>(first)}});
    }
  }
}
