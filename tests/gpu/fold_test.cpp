// reduce and scan.
#include <numeric>

#include "gpu/resident.hpp"
#include "support/host_graph.hpp"

using namespace test;
using namespace tilemint;

namespace {

/// A number stands for the function v -> high * v + low on 16-bit halves. Composing those does not commute.
constexpr std::string_view affine_source =
    "unsigned compose(unsigned f, unsigned g) { return (f >> 16) * (g >> 16) << 16 | ((g >> 16) * f + g) % 65536; }";

double compose(double first, double second) {
  const auto f = static_cast<std::uint32_t>(first);
  const auto g = static_cast<std::uint32_t>(second);
  return (f >> 16) * (g >> 16) << 16 | ((g >> 16) * f + g) % 65536;
}

struct Case {
  std::string name;
  DType dtype;
  DType out = name.starts_with("arg") ? DType::i64 : dtype;

  [[nodiscard]] Operator op() const {
    return name == "affine" ? Operator("compose(a, b)", "65536", "", {}, {.definitions = std::string(affine_source)})
                            : Operator(name);
  }

  void fill(Resident& x, std::mt19937_64& random) const {
    if (name == "affine") return x.assign([&](auto /*i*/) { return static_cast<std::uint32_t>(random()) | 65536; });
    if (name == "sum" || dtype > DType::bf16) return x.randomize(random);
    // Rare enough that short segments and the starts of long ones differ.
    x.assign([&](auto /*i*/) {
      return random() % 64 == 0 ? special_or_not(random) : static_cast<double>(pick(random, -99, 99));
    });
  }

  /// The results after 0, 1, 2, ... of these elements.
  [[nodiscard]] std::vector<Near> prefixes(std::span<const double> values) const {
    const bool least = name.ends_with("min");
    const double end = dtype <= DType::bf16 ? HUGE_VAL : least ? INT32_MAX : 0x1p31;
    std::vector<Near> all{{name == "sum"             ? 0
                           : name == "affine"        ? 65536
                           : name.starts_with("arg") ? -1
                           : least                   ? end
                                                     : -end}};
    std::size_t best = 0;
    long double sum = 0;
    const double unit = out <= DType::bf16 ? 24 * rounding_of(std::min(out, DType::f32)) : 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double sign = least ? -1 : 1;  // so that a NaN wins at both ends
      if (comes_before(sign * values[best], sign * values[i])) best = i;
      if (name == "sum") {
        all.push_back({static_cast<double>(sum += values[i]),
                       all.back().slack + unit * std::abs(values[i]) / std::sqrt(1 + static_cast<double>(i) / 64)});
      } else {
        all.push_back({name == "affine"          ? compose(all.back().value, values[i])
                       : name.starts_with("arg") ? static_cast<double>(best)
                                                 : values[best]});
      }
    }
    return all;
  }

  /// For the segments between these bounds: one result each, or one for each element.
  [[nodiscard]] std::vector<Near> wanted(const std::vector<double>& x, const Sizes& bounds,
                                         std::optional<bool> exclusive = {}) const {
    std::vector<Near> all;
    for (std::size_t j = 1; j < bounds.size(); ++j) {
      const std::vector<Near> some = prefixes(std::span(x).subspan(bounds[j - 1], bounds[j] - bounds[j - 1]));
      all.insert(all.end(), !exclusive ? some.end() - 1 : some.begin() + (*exclusive ? 0 : 1),
                 some.end() - (exclusive.value_or(false) ? 1 : 0));
    }
    return all;
  }

  void check_rows(std::mt19937_64& random, const Sizes& extents, bool any_strides,
                  std::optional<bool> exclusive = {}) const {
    CAPTURE(name, name_of(dtype), extents, any_strides);
    const Sizes leading(extents.begin(), extents.end() - 1);
    const auto make = [&](DType type, const Sizes& shape) {
      return any_strides ? any_layout(random, type, shape) : AnyArray(type, shape);
    };
    Resident x(make(dtype, extents)), results(make(out, exclusive ? extents : leading));
    fill(x, random);
    Sizes bounds{0};
    for (auto rows = std::accumulate(leading.begin(), leading.end(), std::int64_t{1}, std::multiplies()); rows > 0;
         --rows)
      bounds.push_back(bounds.back() + extents.back());
    exclusive ? scan(stream(), x.sent(), results.sent(), {.op = op(), .exclusive = *exclusive})
              : reduce(stream(), x.sent(), results.sent(), {.op = op()});
    check_in_order(results.fetched(), wanted(x.elements(), bounds, exclusive));
  }

  void check_segments(std::mt19937_64& random, Sizes bounds, std::optional<bool> exclusive = {}) const {
    CAPTURE(name, name_of(dtype), bounds.size(), bounds.back());
    const std::int64_t count = bounds.back() + pick(random, 0, 1) * 5;
    const auto segments = static_cast<std::int64_t>(bounds.size()) - 1;
    Resident x(any_layout(random, dtype, {count})), offsets(name == "sum" ? DType::i32 : DType::i64, {segments + 1}),
        results(any_layout(random, out, {exclusive ? count : segments}));
    fill(x, random);
    offsets.assign([&](auto j) { return bounds[j]; });
    if (exclusive) {
      scan(stream(), x.sent(), results.sent(), {.op = op(), .exclusive = *exclusive, .offsets = offsets.sent()});
      bounds.insert(bounds.begin(), 0);
      bounds.push_back(count);
    } else {
      reduce(stream(), x.sent(), results.sent(), {.op = op(), .offsets = offsets.sent()});
    }
    check_in_order(results.fetched(), wanted(x.elements(), bounds, exclusive));
  }
};

/// Short, skewed, mostly empty, exactly a tile long, and none at all.
std::vector<Sizes> kinds_of_bounds(std::mt19937_64& random) {
  const auto made = [&](std::int64_t first, int count, auto length) {
    Sizes bounds{first};
    for (int j = 0; j < count; ++j) bounds.push_back(bounds.back() + length(j));
    return bounds;
  };
  return {made(0, 2000, [&](int) { return pick(random, 0, 32); }),
          made(9000, 300,
               [&](int j) { return j == 100      ? 290'000
                                   : j % 50 == 0 ? pick(random, 0, 20000)
                                                 : pick(random, 0, 3); }),
          made(3, 40000, [&](int j) { return j % 9000 == 7 ? 5 : 0; }),
          made(0, 3, [](int) { return 8192; }),
          {0, 0, 0},
          {4}};
}

}  // namespace

TEST_CASE("reduce is right for rows of every kind of length", "[fold]") {
  std::mt19937_64 random(1);
  for (const Case& one : {Case{"sum", DType::f32}, Case{"affine", DType::u32}, Case{"argmax", DType::bf16}}) {
    for (const std::int64_t cols : {0, 1, 3, 16, 100, 1000, 1001, 9000, 150'002})
      one.check_rows(random, {std::min<std::int64_t>(1100, 40000 / (cols + 1) + 1), cols}, false);
  }
}

TEST_CASE("reduce and scan honour any strides, with each operator", "[fold][sanitize]") {
  std::mt19937_64 random(2);
  for (const Case& one : {Case{"sum", DType::f16, DType::f32}, Case{"sum", DType::i32, DType::i64},
                          Case{"min", DType::f64}, Case{"max", DType::i32}, Case{"max", DType::bf16},
                          Case{"argmin", DType::f32, DType::i32}, Case{"affine", DType::u32}}) {
    for (int round = 0; round < 6; ++round) {
      const Sizes extents{pick(random, 1, 3), pick(random, 8, 12), 520};
      one.check_rows(random, extents, true);
      if (!one.name.starts_with("arg")) one.check_rows(random, extents, true, one.name != "max");
    }
  }
  Resident x(DType::f32, {9, 3000}, {1, 9}), out(DType::f32, {9});
  x.assign([](auto i) { return i / 3000; });
  reduce(stream(), x.sent(), out.sent());
  check_elements(out.fetched(), [](const Sizes& at) { return 3000 * static_cast<double>(at[0]); });
}

TEST_CASE("scan is right across many tiles", "[fold]") {
  std::mt19937_64 random(3);
  for (const Case& one : {Case{"sum", DType::f32}, Case{"affine", DType::u32}}) {
    for (const Sizes& extents :
         std::vector<Sizes>{{0}, {1}, {8192}, {600'001}, {2, 300'000}, {3, 8192}, {50, 1000}, {9000, 1}})
      one.check_rows(random, extents, false, one.name == "affine");
  }
}

TEST_CASE("segments by offsets may be short, skewed or empty", "[fold]") {
  std::mt19937_64 random(4);
  for (const Case& one :
       {Case{"sum", DType::f32}, Case{"affine", DType::u32}, Case{"min", DType::f64}, Case{"argmax", DType::bf16}}) {
    for (const Sizes& bounds : kinds_of_bounds(random)) {
      one.check_segments(random, bounds);
      if (one.name != "argmax") one.check_segments(random, bounds, one.name != "sum");
    }
  }
}

TEST_CASE("by offsets that decrease, reduce gives each segment's true result, and scan an error", "[fold][sanitize]") {
  std::mt19937_64 random(5);
  const std::vector<std::function<std::int64_t(std::int64_t)>> patterns{
      [](auto j) { return 20'000 - j; }, [&](auto /*j*/) { return pick(random, -30'000, 30'000); },
      [&](auto /*j*/) { return pick(random, -2'000'000'000, 2'000'000'000); },
      [](auto j) { return j == 12'345 ? j - 2 : j; }, [](auto j) { return j == 20'000 ? 0 : j / 9; }};
  for (const auto& pattern : patterns) {
    Resident x(DType::f32, {20'000}), offsets(DType::i32, {20'001}), sums(DType::f32, {20'000}),
        scanned(DType::f32, {20'000});
    x.fill(1);
    offsets.assign(pattern);
    const auto bound = [&](std::int64_t j) { return std::clamp(offsets(j), 0.0, 20'000.0); };
    reduce(stream(), x.sent(), sums.sent(), {.offsets = offsets.sent()});
    check_elements(sums.fetched(),
                   [&](const Sizes& at) { return Near{std::max(bound(at[0] + 1) - bound(at[0]), 0.0)}; });
    scan(stream(), x.sent(), scanned.sent(), {.offsets = offsets.sent()});
    CHECK_FAILS(stream().synchronize(), "scan: offsets[", "less than the one before");
    CHECK(scanned.fetched().gaps_are_untouched());
    // The guard bands are NaN, and so is what nothing wrote.
    CHECK(std::ranges::none_of(scanned.elements(), [](double value) { return std::isnan(value); }));
  }
}

TEST_CASE("a transform takes numbers at run time, and an operator may be linked", "[fold][link]") {
  Resident x(DType::bf16, {3000}), out(DType::i64, {});
  x.assign([](auto i) { return i % 10; });
  const Operator above(
      "plus(a, b)", "0", "x > limit", {"limit"},
      {.definitions = "extern \"C\" long long plus(long long, long long);",
       .link = {{LinkInput::Kind::source, "extern \"C\" long long plus(long long a, long long b) { return a + b; }"}}});
  for (const double limit : {6.5, 0.5}) {
    reduce(stream(), x.sent(), out.sent(), {.op = above, .extras = std::array{Argument(limit)}});
    CHECK(out.fetched()() == 300 * (9.5 - limit));
  }
}

TEST_CASE("float scans and reductions have the same bits on every run, in place and from a graph", "[fold][graph]") {
  constexpr std::int64_t count = 20'000'003;
  const Buffer<float> x(stream(), count);
  Buffer<float> results(stream(), count + 1);
  const Tensor scanned = results.view({count});
  results.fill(1);
  scan(stream(), scanned, scanned);
  map(stream(), Expression("1 + sinf(i)", {"i"}), {scanned}, x.view({count}));
  const HostGraph graph(stream(), [&] {
    copy_bytes(stream(), results.data(), x.data(), count * sizeof(float));
    reduce(stream(), scanned, Tensor(results.data() + count, {}));
    scan(stream(), scanned, scanned);
  });
  graph.launch();
  const std::vector<float> first = results.to_host();
  for (int round = 0; round < 4; ++round) {
    graph.launch();
    CHECK((results.to_host() == first));
  }
  const std::vector<float> terms = x.to_host();
  const double exact = std::accumulate(terms.begin(), terms.end(), 0.0);
  CHECK(std::abs(first[count - 1] / exact - 1) < 2e-6);
  CHECK(std::abs(first[count] / exact - 1) < 2e-6);
}
