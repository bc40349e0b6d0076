// softmax, rms_norm, layer_norm and map.
#include "gpu/resident.hpp"
#include "support/rows_reference.hpp"

using namespace test;
using namespace tilemint;

namespace {

void check_all_three(std::mt19937_64& random, DType dtype, const Sizes& extents, bool any_strides) {
  CAPTURE(name_of(dtype), extents, any_strides);
  const auto make = [&](const Sizes& shape) {
    return any_strides ? any_layout(random, dtype, shape) : AnyArray(dtype, shape);
  };
  Resident x(make(extents)), out(make(extents)), weight(make({extents.back()})), bias(make({extents.back()}));
  for (Resident* array : {&x, &weight, &bias}) array->randomize(random);
  const Tensor input = x.sent();
  softmax(stream(), input, out.sent());
  check_rows(out.fetched(), x, softmax_of);
  rms_norm(stream(), input, out.sent(), {.weight = weight.sent(), .eps = 0.25});
  check_rows(out.fetched(), x, Normalised{false, 0.25, &weight});
  layer_norm(stream(), input, out.sent(), {.weight = weight.sent(), .bias = bias.sent()});
  check_rows(out.fetched(), x, Normalised{true, 1e-5, &weight, &bias});
}

}  // namespace

TEST_CASE("row operations are right for short, shared and overlong rows", "[rows]") {
  std::mt19937_64 random(1);
  for (const std::int64_t cols : {1, 128, 1000, 1152, 2560, 3001, 7168, 20480, 50257, 119547, 140000, 262144, 600000})
    check_all_three(random, DType::bf16, {cols < 2000 ? 67 : 2, cols}, false);
}

TEST_CASE("row operations are right for rows that one thread holds", "[rows][sanitize]") {
  std::mt19937_64 random(8);
  for (const auto& [dtype, cols] : {std::pair(DType::bf16, 8), {DType::f16, 7}, {DType::f32, 4}, {DType::f64, 2}})
    check_all_three(random, dtype, {700, cols}, false);
}

TEST_CASE("blocks that share long rows are right when each takes several in turn", "[rows]") {
  std::mt19937_64 random(5);
  check_all_three(random, DType::bf16, {400, 20001}, false);
  check_all_three(random, DType::bf16, {50, 102400}, false);
}

TEST_CASE("blocks that take several unaligned rows keep each to itself, in place and between any offsets", "[rows]") {
  std::mt19937_64 random(6);
  const DType dtype = GENERATE(DType::bf16, DType::f16, DType::f32);
  const Sizes extents = GENERATE(Sizes{2, 2500, 515}, Sizes{130, 15003});
  const std::int64_t shift = GENERATE(0, 3);
  CAPTURE(name_of(dtype), extents, shift);
  Resident x(dtype, extents, {}, shift), out(dtype, extents), weight(dtype, {extents.back()}, {}, shift);
  for (Resident* array : {&x, &weight}) array->randomize(random);
  // An element that strayed into a neighbouring row would ruin it.
  x.each([&](const Sizes& at) {
    if (at[at.size() - 2] % 3 == 1 && (at.back() < 8 || at.back() >= extents.back() - 8)) x.set(at, 3e4);
  });
  const AnyArray given = x;
  const Tensor both = x.sent();
  if (shift == 0) {
    softmax(stream(), both, out.sent());
    check_rows(out.fetched(), given, softmax_of);
  } else {
    rms_norm(stream(), both, out.sent(), {.weight = weight.sent()});
    check_rows(out.fetched(), given, Normalised{false, 1e-6, &weight});
  }
  layer_norm(stream(), both, both, {.weight = weight.sent()});
  check_rows(x.fetched(), given, Normalised{true, 1e-5, &weight});
}

TEST_CASE("across_parts folds the blocks' columns in their order, for tiles of one row and of several", "[rows]") {
  const Template source = Template::from_source(R"(
    #include <tile/tile.cuh>
    using namespace tile;
    template <int height>
    struct last_above {
      static constexpr Shape shape{height, 256};
      static constexpr bool splits = true;
      static void run(auto block, Tensor<const f32> x, Tensor<f32> out) {
        const auto later = [](float a, float b) { return b > 0 ? b : a; };
        for (const Position at : tiles(block, x.rows(), 1)) {
          auto last = zeros<float, 0, 1>(block);
          for (const Index col : part_of(block, steps(x.cols(), shape.cols))) {
            prefetch(block, x.at(at.row, col + shape.cols));
            last = map(later, last, row_max(load(block, x.at(at.row, col))));
          }
          store(out.at(at.row, 0), across_parts(last, later));
        }
      }
    };)");
  constexpr std::int64_t rows = 70, steps = 9, cols = 256 * steps;
  Resident x(DType::f32, {rows, cols});
  x.assign([&](auto i) { return i % cols / 256 <= i / cols % steps ? 10 - i % cols / 256 : 0; });
  for (const int height : {1, 4}) {
    for (int split = 1; split <= 8; ++split) {
      Resident out(DType::f32, {rows, 1});
      source.instantiate("last_above", {{"height", height}})
          .launch(stream(), LaunchOptions{.grid = {3}, .split = split}, x.sent(), out.sent());
      check_elements(out.fetched(), [&](const Sizes& at) { return static_cast<double>(10 - at[0] % steps); });
    }
  }
}

TEST_CASE("row operations honour any strides, in every type", "[rows][sanitize]") {
  std::mt19937_64 random(2);
  for (const DType dtype : {DType::f16, DType::f32, DType::f64}) {
    for (int round = 0; round < 6; ++round)
      check_all_three(random, dtype,
                      {pick(random, 1, 3), pick(random, 1, 3), pick(random, 1, 5), dtype == DType::f32 ? 601 : 37},
                      true);
  }
  check_all_three(random, DType::f32, {2, 17001}, true);
  check_all_three(random, DType::f32, {19, 601}, false);
}

TEST_CASE("softmax gives no weight to whole tiles of minus infinity, and NaN to a row of nothing else", "[rows]") {
  constexpr std::int64_t cols = 50257;
  Resident x(DType::bf16, {3, cols});
  x.fill(-HUGE_VAL);
  x.set({0, cols - 2}, -3e38);
  x.set({1, 20000}, 1e30);
  x.set({1, 40000}, 1e30);
  const Tensor both = x.sent();
  softmax(stream(), both, both);
  check_elements(x.fetched(), [](const Sizes& at) {
    return at[0] == 2 ? NAN : at[0] == 0 ? (at[1] == cols - 2 ? 1 : 0) : at[1] == 20000 || at[1] == 40000 ? 0.5 : 0;
  });
}

TEST_CASE("layer_norm has an accurate variance when the mean dwarfs the spread", "[rows]") {
  std::mt19937_64 random(3);
  for (const std::int64_t cols : {601, 17001}) {
    Resident x(DType::f32, {2, cols}), out(DType::f32, {2, cols});
    x.assign([&](auto /*i*/) { return 4e6 + static_cast<double>(pick(random, -4, 4)) / 4; });
    layer_norm(stream(), x.sent(), out.sent());
    check_rows(out.fetched(), x, Normalised{true, 1e-5});
  }
}

TEST_CASE("layer_norm is accurate for every ratio of mean to spread, and exact for constant rows", "[rows]") {
  std::mt19937_64 random(7);
  const DType dtype = GENERATE(DType::bf16, DType::f16, DType::f32, DType::f64);
  const std::int64_t cols = GENERATE(500, 601, 8192, 17001, 140001);
  constexpr std::int64_t rows = 48;
  CAPTURE(name_of(dtype), cols);
  Resident x(dtype, {rows, cols}), out(dtype, {rows, cols});
  x.randomize(random);
  x.each([&](const Sizes& at) {
    const double mean = std::exp2(static_cast<double>(at[0]) / 6 - 2);
    x.set(at, at[0] == rows - 1 ? 54321.1 : at[1] == 0 ? 0 : x.get(at) + mean);
  });
  layer_norm(stream(), x.sent(), out.sent());
  check_rows(out.fetched(), x, Normalised{true, 1e-5});
  CHECK(out(rows - 1, 0) == 0);
  CHECK(out(rows - 1, cols - 1) == 0);
}

TEST_CASE("rms_norm adds a residual in place, with a weight and an output of another type", "[rows]") {
  std::mt19937_64 random(4);
  for (const std::int64_t cols : {4096, 70001}) {
    Resident x(DType::bf16, {3, cols}), residual(DType::bf16, {3, cols}), weight(DType::f32, {cols}),
        out(DType::f32, {3, cols});
    for (Resident* array : {&x, &residual, &weight}) array->randomize(random);
    AnyArray sum = residual;
    sum.each([&](const Sizes& at) { sum.set(at, x.get(at) + residual.get(at)); });
    const Tensor running = residual.sent();
    rms_norm(stream(), x.sent(), out.sent(), {.weight = weight.sent(), .residual = running, .sum = running});
    CHECK((residual.fetched().memory == sum.memory));
    check_rows(out.fetched(), sum, Normalised{false, 1e-6, &weight});
  }
}

TEST_CASE("map broadcasts tensors of any strides and types", "[map][sanitize]") {
  std::mt19937_64 random(5);
  const Expression expression("twice(a) * b + c", {"a", "b", "c"},
                              {.definitions = "float twice(float v) { return 2 * v; }"});
  for (int round = 0; round < 24; ++round) {
    Sizes extents{round % 3 == 0 ? 3 : 300};
    for (int d = 0; d < round % 7; ++d) extents.insert(extents.begin(), d == 0 ? 40 : 2);
    Sizes fewer(extents.begin() + pick(random, 0, round % 7 + 1), extents.end());
    if (!fewer.empty() && round % 2 == 0) fewer.back() = 1;
    CAPTURE(extents, fewer);
    Resident a(any_layout(random, DType::bf16, extents)), b(any_layout(random, DType::i32, fewer)),
        out(any_layout(random, DType::f32, extents));
    a.randomize(random);
    b.randomize(random);
    map(stream(), expression, {a.sent(), b.sent(), 0.5}, out.sent());
    check_elements(out.fetched(), [&](const Sizes& at) {
      Sizes in_b(at.end() - static_cast<std::int64_t>(fewer.size()), at.end());
      for (std::size_t d = 0; d < fewer.size(); ++d) in_b[d] %= fewer[d];
      return 2 * a.get(at) * b.get(in_b) + 0.5;
    });
  }
}

TEST_CASE("map works in place, with all the bits of 64-bit types", "[map]") {
  Resident whole(DType::i64, {5000}), real(DType::f64, {5000});
  whole.assign([](auto i) { return i; });
  const Tensor both = whole.sent();
  map(stream(), Expression("(n + big) % 1000", {"n", "big"}), {both, 9'000'000'000'000'000'007}, both);
  map(stream(), Expression("n + small", {"n", "small"}), {both, 0x1p-40}, real.sent());
  CHECK(real.fetched()(4999) == 6 + 0x1p-40);
  check_elements(whole.fetched(), [](const Sizes& at) { return static_cast<double>((at[0] + 7) % 1000); });
}
