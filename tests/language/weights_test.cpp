// The kernels of packed weights and of a mixture of experts, on the host lowering.
#include "gemm/kernel.cuh"
#include "gemm/skinny_weight_only.cuh"
#include "gemm/weight_only.cuh"
#include "language/runner.hpp"
#include "rows/quantized.cuh"
#include "weights/pack.cuh"
#include "weights/permute.cuh"

using namespace test;
using namespace tilemint::kernels;

namespace {

/// Two experts' random weights, quantized and packed, and what they then stand for.
template <Coding coding>
struct Quantized {
  Quantized(std::mt19937_64& random, std::int64_t n, std::int64_t k, u32 shift)
      : k(static_cast<int>(k)),
        shift(shift),
        groups(((k - 1) >> shift) + 1),
        floats(random, {2, n, k}),
        words({2, n, (k + 63) / 64 * 64 / coding.in_word()}),
        entries(2 * n * groups),
        row_scales({2, n, 1}),
        restored({2, n, k}) {
    Array<f32, 3> scales({2, n, groups});
    Array<u8, 3> zeros({2, n, groups});
    KERNEL(measure_groups<coding, f32>)(floats, shift, coding.code == Code::e2m1 ? 3U : 7U, scales, zeros);
    const auto with_sections = [&](auto f) {
      f(words.view(), by_group().swapped(1, 2), row_scales.view(), Tensor<i32>{}, this->k, shift);
    };
    with_sections([&](auto... to) {
      host::launch<pack_scales<coding, f32, StoredCodes<u8, 8>>>(scales.view(), 0U, zeros.view(), false, false, 0U,
                                                                 Tensor<f32, 1>{}, false, to...);
      host::launch<pack_codes<coding, RoundedCodes<coding, f32>>>(floats.view(), to...);
      host::launch<dequantize_weights<coding, f32>>(to..., restored.view());
    });
    check_elements(restored, [&](const Sizes& at) {
      const double scale = scales(at[0], at[1], at[2] >> shift);
      return Near{floats.get(at), 1.0001 * scale * (coding.is_integer() ? 0.5 : coding.bits() == 4 ? 1 : 16)};
    });
  }

  auto by_group() { return host::tensor(entries.data(), 2, groups, words.extents[1]); }
  /// As an epilogue takes them, for any number of tokens.
  Tensor<const f32, 3> scales_of_rows() {
    const Tensor<f32, 3> own = row_scales.view();
    return {own.data, {2, own.rows(), 1000}, {own.rows(), 1, 0}};
  }

  int k;
  u32 shift;
  std::int64_t groups;
  Array<f32, 3> floats;
  Array<u32, 3> words;
  std::vector<GroupEntry<coding>> entries;
  Array<f32, 3> row_scales;
  Array<f32, 3> restored;
};

template <class T>
Near product_with(const AnyArray& x, const Sizes& row, const AnyArray& weights, std::int64_t expert, std::int64_t col) {
  return sum_of(
      x.extents.back(), [&](auto i) { return x(row[0], row[1], i) * weights(expert, col, i); },
      std::is_same_v<T, bf16> ? 0x1p-8 : 0x1p-11);
}

template <class T, Coding coding, int group, int depth>
void check_weight_only(std::mt19937_64& random, u32 shift) {
  const std::int64_t m = pick(random, 1, 20);
  const std::int64_t n = pick(random, 1, 70);
  const std::int64_t k = pick(random, 1, 300);
  CAPTURE(m, n, k, coding.code, coding.has_zeros, group);
  Quantized<coding> w(random, n, k, shift);
  Array<T, 3> x(random, {2, m, k});
  Array<f32, 3> out({2, m, n});
  using Kernel = weight_only_gemm<T, f32, coding, group, false, Tiling{64, 16, depth},
                                  Layout{.c = column_major, .c_aligned = false}, NoEpilogue>;
  host::launch<Kernel>(x.view(), w.words.view(), w.by_group(), shift, w.scales_of_rows(), w.scales_of_rows(),
                       out.view().swapped(1, 2));
  check_elements(out, [&](const Sizes& at) { return product_with<T>(x, at, w.restored, at[0], at[2]); });
}

/// Seven rows of two experts, from five tokens.
struct Routing {
  Routing() {
    for (std::int64_t i = 0; i < 3; ++i) offsets.set({i}, std::array{0, 3, 7}.at(i));
    for (std::int64_t i = 0; i < 2; ++i) experts.set({i}, 1 - static_cast<double>(i));
    for (std::int64_t i = 0; i < 7; ++i) tokens.set({i}, static_cast<double>(token_of(i)));
  }

  static std::int64_t token_of(std::int64_t row) { return row * 3 % 5; }
  static std::int64_t expert_of(std::int64_t row) { return row < 3 ? 1 : 0; }

  Array<i32, 1> offsets{{3}};
  Array<i32, 1> experts{{2}};
  Array<i32, 1> tokens{{7}};
};

template <bool is_swapped>
struct LessGate {
  static constexpr bool swapped = is_swapped;
  static constexpr int columns_at_once = 32;
  static constexpr Spread spreads[] = {Spread::scalar};

  static float apply(float value, float gate, Index /*batch*/, Index /*row*/, Index /*col*/) { return value - gate; }
};

Near difference(Near value, Near gate) { return {value.value - gate.value, value.slack + gate.slack + 0x1p-20}; }

/// The second expert is the gate.
template <class T, Coding coding, int group>
void check_skinny(std::mt19937_64& random, u32 shift) {
  constexpr int depth = 128 * coding.in_word();
  const std::int64_t n = pick(random, 1, 40);
  const std::int64_t k = depth / 4 * pick(random, 1, 6);
  CAPTURE(n, k, coding.code, group);
  Quantized<coding> w(random, n, k, shift);
  Array<T, 3> x(random, {1, 1, k});
  Array<f32, 3> out({1, 1, n});
  host::launch<skinny_weight_only_gemm<T, f32, coding, group, true, Tiling{1, 16, depth}, Layout{}, LessGate<true>>>(
      x.view()[0], w.words.view()[0], w.by_group()[0], w.words.view()[1], w.by_group()[1], shift, w.scales_of_rows(),
      w.scales_of_rows().slice(0, 1, 2), out.view().swapped(1, 2));
  check_elements(out, [&](const Sizes& at) {
    return difference(product_with<T>(x, at, w.restored, 0, at[2]), product_with<T>(x, at, w.restored, 1, at[2]));
  });
}

}  // namespace

TEST_CASE("every format of weights is rounded to nearest, and multiplied as what it stands for") {
  WITH_SEEDS(2);
  check_weight_only<bf16, Coding{Code::u4}, 128, 256>(random, 7);
  check_weight_only<f16, Coding{Code::u4}, 64, 64>(random, 30);
  check_weight_only<bf16, Coding{Code::u4, true}, 32, 128>(random, 5);
  check_weight_only<f16, Coding{Code::u8, true}, 64, 64>(random, 7);
  check_weight_only<bf16, Coding{Code::u8}, 64, 128>(random, 6);
  check_weight_only<bf16, Coding{Code::e2m1}, 32, 128>(random, 5);
  check_weight_only<f16, Coding{Code::e2m1}, 16, 64>(random, 4);
  check_weight_only<bf16, Coding{Code::e4m3}, 64, 64>(random, 7);
  check_weight_only<f16, Coding{Code::e4m3}, 64, 64>(random, 30);
}

TEST_CASE("one row is multiplied by packed weights whose groups are shorter or longer than a warp's share") {
  WITH_SEEDS(2);
  check_skinny<bf16, Coding{Code::u4}, 128>(random, 7);
  check_skinny<f16, Coding{Code::u4, true}, 512>(random, 9);
  check_skinny<bf16, Coding{Code::u8}, 512>(random, 30);
}

TEST_CASE("routed products gather their rows, and take a gate that is interleaved") {
  WITH_SEEDS(1);
  constexpr Coding coding{Code::u4, true};
  const std::int64_t n = 70;
  const std::int64_t k = 136;
  Routing routing;
  Quantized<coding> w(random, 2 * n, k, 6);
  Array<bf16, 3> x(random, {1, 5, k});
  const auto of_both = [](auto tensor) { return tensor.extents[0] = 2, tensor.strides[0] = 0, tensor; };
  const auto half = [&](const auto& tensor, int first) { return tensor.slice(1, first, 2 * n).every(1, 2); };
  const auto expected = [&](const AnyArray& weights) {
    return [&](const Sizes& at) {
      const auto with = [&](std::int64_t row) {
        return product_with<bf16>(x, {0, Routing::token_of(at[1])}, weights, Routing::expert_of(at[1]), row);
      };
      return difference(with(2 * at[2] + 1), with(2 * at[2]));
    };
  };

  Array<f32, 3> out({1, 7, n});
  constexpr Layout swapped{
      .c = column_major, .c_aligned = false, .schedule = Schedule::routed, .swapped = true, .interleaved = true};
  host::launch<weight_only_gemm<bf16, f32, coding, 64, true, Tiling{64, 16, 128}, swapped, LessGate<true>>>(
      x.view(), half(w.words.view(), 1), w.by_group(), half(w.words.view(), 0), w.by_group(), 6U,
      half(w.scales_of_rows(), 1), half(w.scales_of_rows(), 0), of_both(out.view().swapped(1, 2)),
      routing.offsets.view(), routing.experts.view(), routing.tokens.view(), Tensor<const u8>{});
  check_elements(out, expected(w.restored));

  Array<bf16, 3> plain(random, {2, 2 * n, k}, {2 * n * k, 1, 2 * n});
  Array<f32, 3> other({1, 7, n});
  constexpr Layout wide{.b = row_major, .c_aligned = false, .schedule = Schedule::routed, .interleaved = true};
  host::launch<gemm<bf16, f32, Tiling{64, 32, 64}, wide, LessGate<false>>>(
      x.view(), plain.view().swapped(1, 2), of_both(other.view()), routing.offsets.view(), routing.experts.view(),
      routing.tokens.view(), Tensor<const u8>{});
  check_elements(other, expected(plain));
}

TEST_CASE("act-order lists the columns by group, and reports a group of the wrong size") {
  WITH_SEEDS(2);
  const int k = 2100;
  std::vector<int> groups(k);
  for (int i = 0; i < k; ++i) groups[i] = i / 1024;
  std::ranges::shuffle(groups, random);
  std::vector<int> order(k, -1);
  u64 fault = 0;
  const auto sort = [&] {
    host::launch<sort_by_group>(host::tensor(groups.data(), 1, k), host::tensor(order.data(), 1, k), 1024,
                                host::tensor(&fault, 1));
  };
  sort();
  CHECK(fault == 0);
  CHECK(order[0] >= 0);
  CHECK(std::ranges::adjacent_find(order, std::greater_equal(),
                                   [&](int col) { return std::pair(groups.at(col), col); }) == order.end());

  Array<bf16, 3> x(random, {1, 3, k});
  Array<bf16, 3> out({1, 3, k});
  const auto whole = host::tensor(order.data(), 1, 1, k);
  host::launch<permute_columns<bf16, 3>>(x.view(), Indices{}, Indices{}, whole, whole, out.view(),
                                         host::tensor(&fault, 1));
  check_elements(out, [&](const Sizes& at) { return Near{x(0, at[1], order[at[2]])}; });
  CHECK(fault == 0);

  *std::ranges::find(groups, 2) = 7;
  sort();
  CHECK(fault == Fault{Fault::group_size, 2, 51}.word());
}

TEST_CASE("a gated product and rms_norm write fp8 with its scales") {
  WITH_SEEDS(2);
  const std::int64_t m = pick(random, 1, 70);
  const std::int64_t n = seed == 0 ? 1100 : pick(random, 1, 300);
  Array<bf16, 3> x(random, {1, m, 32});
  Array<bf16, 3> b(random, {1, n, 32});
  Array<bf16, 3> gate(random, {1, n, 32});
  const auto check = [&](const AnyArray& values, const AnyArray& scales, std::int64_t width, const auto& exact) {
    std::vector<double> greatest(m * scales.extents[2]);
    values.each([&](const Sizes& at) {
      const double scale = scales(0, at[1], at[2] / width);
      const Near wanted = exact(at);
      REQUIRE(std::abs(values.get(at) * scale - wanted.value) <=
              std::abs(wanted.value) / 16 + scale * 0x1p-10 + 2 * wanted.slack);
      double& own = greatest[at[1] * scales.extents[2] + at[2] / width];
      own = std::max(own, std::abs(values.get(at)));
    });
    CHECK(std::ranges::count(greatest, 448) == std::ssize(greatest));
  };
  Array<e4m3, 3> out({1, m, n});
  Array<f32, 3> scales({1, m, (n + 127) / 128});
  host::launch<gated_gemm<bf16, e4m3, Tiling{64, 128, 32}, Layout{.c_aligned = false}, LessGate<false>>>(
      x.view(), b.view().swapped(1, 2), gate.view().swapped(1, 2), out.view(), scales.view());
  check(out, scales, 128, [&](const Sizes& at) {
    return difference(product_with<f16>(x, at, b, 0, at[2]), product_with<f16>(x, at, gate, 0, at[2]));
  });

  Array<f32, 3> rows(random, {1, m, n});
  Array<f32, 1> weight(random, {n});
  Array<f32, 3> none({0, 0, 0});
  std::vector<double> squares(m);
  rows.each([&](const Sizes& at) { squares[at[1]] += rows.get(at) * rows.get(at) / static_cast<double>(n); });
  const auto normalised = [&](const Sizes& at) {
    return Near{rows.get(at) * weight(at[2]) / std::sqrt(squares[at[1]] + 0.5), 0x1p-18};
  };
  KERNEL(rms_norm_quantized<f32, e4m3, f32, 4, false, false>)(out, rows, scales, weight, 0.5F, none, none);
  check(out, scales, 128, normalised);
  Array<f32, 3> of_rows({1, m, 1});
  Array<f32, 1> less_one({n});
  less_one.each([&](const Sizes& at) { less_one.set(at, weight.get(at) - 1); });
  KERNEL(rms_norm_quantized<f32, e4m3, f32, 4, true, false, true>)(out, rows, of_rows, less_one, 0.5F, none, none);
  check(out, of_rows, n, normalised);
}
