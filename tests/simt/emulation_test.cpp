// The emulated product of f64, with plain loops in place of its two products of i8.
#include <numeric>

#include "emulation/measure.cuh"
#include "emulation/moduli.cuh"
#include "emulation/products.cuh"
#include "emulation/residues.cuh"
#include "simt/data.hpp"

using namespace test;

namespace {

/// A matrix whose columns are k.
struct Operand {
  template <class F>
  Operand(Random& random, Index k, F draw)
      : x(pick(random, 1, 6), k, any_strides(random)),
        scales(garbage<RowScale>(x.rows)),
        pitch(ceil_div(k, 8) * 8),
        planes(garbage<i8>(most_moduli * x.rows * pitch)) {
    x.fill(draw);
  }

  template <bool residues>
  void split(Random& random, const Emulation& state) {
    const Tensor<i8, 3> to{planes.data(), {most_moduli, x.rows, x.cols}, {x.rows * pitch, pitch, 1}};
    const bool crosswise = random() % 2 == 0;
    simt::launch(random, {ceil_div(x.rows, 4) * ceil_div(x.cols, 512), 256},
                 [&] { fill_planes<f64, residues>(x.view(), scales.data(), &state, to, crosswise); });
  }

  [[nodiscard]] const i8* bytes(int plane, Index row) const { return &planes[(plane * x.rows + row) * pitch]; }

  Matrix<f64> x;
  std::vector<RowScale> scales;
  Index pitch;
  std::vector<i8> planes;
};

int dot(const Operand& a, const Operand& b, int plane, Index row, Index col) {
  return std::inner_product(a.bytes(plane, row), a.bytes(plane, row) + a.x.cols, b.bytes(plane, col), 0);
}

Emulation prepare(Random& random, Operand& a, Operand& b) {
  Emulation state{};
  for (Operand* operand : {&a, &b}) {
    simt::launch(random, {ceil_div(operand->x.rows, 4), 256},
                 [&] { measure_rows<f64>(operand->x.view(), operand->scales.data(), &state); });
    operand->split<false>(random, state);
  }
  int shortfall = 0;
  for (Index row = 0; row < a.x.rows; ++row) {
    for (Index col = 0; col < b.x.rows; ++col) shortfall = std::max(shortfall, 0x7FFFFFFF - dot(a, b, 0, row, col));
  }
  int used = -1;
  simt::launch(random, {1, 32},
               [&] { choose_moduli<f64>(&state, host::tensor(&shortfall, 1), a.x.cols, host::tensor(&used, 1)); });
  CHECK(used == state.moduli);
  CHECK((state.native > 0) == (state.moduli == 0));
  for (Operand* operand : {&a, &b}) operand->split<true>(random, state);
  return state;
}

void check_split(Operand& operand, const Emulation& state) {
  for (Index row = 0; row < operand.x.rows; ++row) {
    const RowScale scale = operand.scales[row];
    Exact norm1 = 0;
    Exact squares = 0;
    Index wrong_residues = 0;
    for (Index k = 0; k < operand.x.cols; ++k) {
      const Exact x = operand.x(row, k);
      norm1 += std::abs(x);
      squares += x * x;
      const Exact whole = std::rint(std::ldexp(x, state.bits - scale.exponent));
      for (int p = 0; p < state.moduli; ++p) {
        const auto residue = static_cast<int>(std::fmod(whole, Exact(state.modulus[p])));
        wrong_residues += (residue - operand.bytes(p, row)[k]) % state.modulus[p] != 0 ? 1 : 0;
      }
    }
    CHECK(wrong_residues == 0);
    if (norm1 == 0) continue;
    const Exact scaled_norm = std::ldexp(std::sqrt(squares), -scale.exponent);
    CHECK((scaled_norm > 0.499 && scaled_norm <= 1));
    CHECK(std::abs(scale.unit * norm1 / operand.x.cols - 16) < 0x1p-40);
  }
}

/// Gives the number of moduli. `tolerance` is relative to the sum of the terms' magnitudes.
int check_product(Random& random, Operand a, Operand b, double tolerance) {
  const Emulation state = prepare(random, a, b);
  CAPTURE(a.x.rows, b.x.rows, a.x.cols, state.moduli, state.bits);
  REQUIRE(state.moduli > 0);
  check_split(a, state);
  check_split(b, state);
  for (Index row = 0; row < a.x.rows; ++row) {
    for (Index col = 0; col < b.x.rows; ++col) {
      f64 sums[limbs] = {};
      for (int p = 0; p < state.moduli; ++p) {
        const int residue = ToResidue::apply(dot(a, b, p, row, col), 0, 0, 0, 0, state.modulus[p], state.inverse[p]);
        for (int i = 0; i < limbs; ++i) sums[i] += static_cast<i8>(residue) * state.weights[p][i];
      }
      const f64 got =
          std::ldexp(rebuilt(sums, state), a.scales[row].exponent + b.scales[col].exponent - 2 * state.bits);
      Exact want = 0;
      Exact magnitudes = 0;
      for (Index k = 0; k < a.x.cols; ++k) {
        want += Exact{a.x(row, k)} * b.x(col, k);
        magnitudes += std::abs(Exact{a.x(row, k)} * b.x(col, k));
      }
      CHECK(std::abs(got - want) <= tolerance * magnitudes);
    }
  }
  return state.moduli;
}

/// The bound of docs/f64.md.
double error_bound(Index k) { return (3 + std::sqrt(static_cast<double>(k)) / 8) * 0x1p-53; }

/// Each row is at a scale of its own, and the exponents within it spread over so many more bits.
auto reals(Random& random, int spread) {
  return [&random, spread, scale = 0](Index col) mutable {
    if (col == 0) scale = static_cast<int>(pick(random, -300, 300));
    return std::ldexp(std::normal_distribution<double>()(random), scale + static_cast<int>(pick(random, 0, spread)));
  };
}

}  // namespace

TEST_CASE("an emulated product of real numbers meets its error bound") {
  const Index k = GENERATE(1, 7, 64, 65, 511, 513, 1100);
  const int spread = GENERATE(0, 6);
  Random random(k + spread);
  const Operand a(random, k, reals(random, spread));
  const Operand b(random, k, reals(random, spread));
  CHECK(check_product(random, a, b, error_bound(k)) <= 17);
}

TEST_CASE("an emulated product of integers is exact, with few moduli, also with a row of zeros") {
  SEEDED(8);
  const Index k = pick(random, 1, 600);
  const auto integers = [&](Index /*col*/) { return static_cast<f64>(pick(random, -(2 << 2 * seed), 2 << 2 * seed)); };
  Operand a(random, k, integers);
  for (Index col = 0; col < k; ++col) a.x(0, col) = 0;
  CHECK(check_product(random, a, Operand(random, k, integers), 0) <= 3 + seed / 2);
}

TEST_CASE("parallel rows, whose product is the greatest that their norms allow, do not wrap around") {
  const int bits = GENERATE(range(1, 24));
  Random random(bits);
  const auto same = [&](Index /*col*/) { return std::ldexp(1.0, bits) - 1; };
  check_product(random, Operand(random, 16, same), Operand(random, 16, same), 0);
}

TEST_CASE("data that is not finite, out of range or without a bound is left to the native product") {
  SEEDED(5);
  Operand a(random, 100, reals(random, 0));
  Operand b(random, 100, reals(random, 0));
  if (seed < 3) b.x(b.x.rows - 1, 99) = std::array<f64, 3>{NAN, HUGE_VAL, 0x1p500}[seed];
  for (Index k = 0; k < 100; ++k) {
    if (seed == 3) a.x(0, k) = 0x1p-500;
    if (seed == 4) (k % 2 == 0 ? a : b).x(0, k) *= 0x1p-60;  // the large elements never meet
  }
  CHECK(prepare(random, a, b).moduli == 0);
}
