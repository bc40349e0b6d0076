#include "tests/language/kernels/layouts.cuh"

#include "language/runner.hpp"

using namespace test;

namespace {

template <class T, class Out = f32, class Kernel>
void check_any_height(std::mt19937_64& random, const Runner<Kernel>& kernel) {
  const auto m = pick(random, 1, Kernel::C::Format::rows + 30);
  const auto n = pick(random, 1, Kernel::C::Format::cols + 30);
  const auto k = pick(random, 1, on_gpu ? 200 : 40);
  CAPTURE(kernel.name, m, n, k);
  Array<T> a({m, k});
  Array<T> b({k, n});
  for (Array<T>* operand : {&a, &b})
    operand->each([&](const Sizes& at) { operand->set(at, static_cast<double>(pick(random, -1, 1))); });
  auto c = any_matrix<Out>(random, m, n, false);
  auto d = any_matrix<Out>(random, m, n, false);
  Array<f32> sums({m, 1});
  d.fill(3);
  sums.fill(0);
  kernel(a, b, c, d, sums);
  check_elements(c,
                 [&](const Sizes& at) { return sum_of(k, [&](auto i) { return a(at[0], i) * b(i, at[1]); }).value; });
  check_elements(d, [&](const Sizes& at) { return c.get(at) + 3; });
  check_elements(sums, [&](const Sizes& at) { return sum_of(n, [&](auto i) { return c(at[0], i); }).value; });
}

template <class Kernel>
void check_shared_parts(const Runner<Kernel>& kernel) {
  std::mt19937_64 random(0);
  Array<f16> x(random, {128, 256});
  Array<f32, 3> out({3, 64, 128});
  kernel(x, out);
  check_elements(out, [&](const Sizes& at) {
    if (at[0] == 2) return Near{x(64 + at[1], 64 + at[2])};
    return sum_of(128, [&](auto i) { return x(64 + at[1], 64 + i) * x(i, 128 + at[2]); });
  });
}

template <class T, class Kernel>
void check_gathers(std::mt19937_64& random, const Runner<Kernel>& kernel) {
  const auto m = pick(random, 1, on_gpu ? 700 : 200);
  const auto n = pick(random, 1, 70);
  const auto k = pick(random, 0, on_gpu ? 900 : 100);
  const auto shift = 16 * pick(random, -1, 1);
  CAPTURE(kernel.name, m, n, k, shift);
  auto a = any_matrix<T>(random, 50, k);
  Array<i32, 1> ids({m});
  ids.randomize(random, -2, 52);
  auto b = any_matrix<T>(random, k, n);
  auto c = any_matrix<f32>(random, m, n, false);
  kernel(a, ids, shift, b, c);
  check_elements(c, [&](const Sizes& at) {
    const auto id = static_cast<std::int64_t>(ids(at[0]));
    return sum_of(
        k,
        [&](auto i) {
          return id >= 0 && id < 50 && i + shift >= 0 && i + shift < k ? a(id, i + shift) * b(i, at[1]) : 0;
        },
        sizeof(T) == 1 ? 0x1p-12 : 0);
  });
}

template <class Nibble, class T, class Scale = T, class Kernel>
void check_four_bits(std::mt19937_64& random, const Runner<Kernel>& kernel) {
  const auto m = pick(random, 1, on_gpu ? 9000 : 140);
  const auto n = pick(random, 1, on_gpu ? 70 : 10);
  const auto groups = pick(random, 1, on_gpu ? 5 : 3);
  CAPTURE(kernel.name, m, n, groups);
  Array<u8> w({m, 64 * groups});
  w.randomize(random, 0, 255);
  Array<Scale> scales(random, {m, groups});
  Array<i32> points({m, groups});
  points.randomize(random, 0, meta::is_same_v<Nibble, u4> ? 15 : 0);
  Array<T> x(random, {128 * groups, n});
  Array<f32> y({m, n});
  kernel(w, scales, points, x, y);
  std::vector<double> weights(128 * groups);
  check_elements(y, [&](const Sizes& at) {
    for (std::int64_t k = 0; at[1] == 0 && k < 128 * groups; ++k) {
      const auto number = bit_cast<Nibble>(static_cast<u8>(static_cast<int>(w(at[0], k / 2)) >> k % 2 * 4 & 15));
      weights[k] = T(static_cast<float>((cast<double>(number) - points(at[0], k / 128)) * scales(at[0], k / 128)));
    }
    if (at[1] % 8 != at[0] % 8 && m > 200) return Near{y.get(at)};  // a sample serves for many rows
    return sum_of(128 * groups, [&](auto k) { return weights[k] * x(k, at[1]); });
  });
}

}  // namespace

TEST_CASE("products of any height are right, with warpgroups down or side by side, and are added to an Output") {
  WITH_SEEDS(on_gpu ? 6 : 1);
  check_any_height<bf16>(random, KERNEL(any_height<bf16, 128, 48, 4>));
  check_any_height<bf16>(random, KERNEL(any_height<bf16, 64, 48, 8>));
  check_any_height<bf16>(random, KERNEL(any_height<bf16, 192, 32, 8, column_major>));
  check_any_height<f16, f16>(random, KERNEL(any_height<f16, 64, 128, 8, row_major, column_major, f16>));
  check_any_height<bf16, bf16>(random, KERNEL(any_height<bf16, 64, 512, 8, row_major, row_major, bf16>));
  check_any_height<f16>(random, KERNEL(any_height<f16, 64, 64, 8, column_major, row_major>));
  check_any_height<f16>(random, KERNEL(any_height<f16, 64, 144, 12, row_major, row_major>));
  check_any_height<f16>(random, KERNEL(any_height<f16, 64, 192, 8, row_major, row_major>));
  check_any_height<e4m3>(random, KERNEL(any_height<e4m3, 64, 192, 8>));
  check_any_height<i8, i32>(random, KERNEL(any_height<i8, 64, 64, 8, row_major, column_major, i32>));
  check_any_height<f32>(random, KERNEL(any_height<tf32, 64, 64, 8, column_major>));
  check_any_height<f32>(random, KERNEL(any_height<f32, 64, 96, 8, row_major, row_major>));
  check_any_height<f64, f64>(random, KERNEL(any_height<f64, 64, 32, 8, row_major, column_major, f64>));
}

TEST_CASE("a part of a shared tile is an operand in either order", "[sanitize]") {
  check_shared_parts(KERNEL(shared_parts<row_major>));
  check_shared_parts(KERNEL(shared_parts<column_major>));
}

TEST_CASE("gathered rows are zero outside their tensor, also beside multicast and split-K", "[sanitize]") {
  WITH_SEEDS(on_gpu ? 5 : 2);
  check_gathers<bf16>(random, KERNEL(gathers<bf16, 64, 16>));
  check_gathers<bf16>(random, KERNEL(gathers<bf16, 128, 64, 2>));
  check_gathers<f16>(random, KERNEL(gathers<f16, 192, 48>));
  check_gathers<e4m3>(random, KERNEL(gathers<e4m3, 256, 128>));
  check_gathers<bf16>(random, KERNEL(gathers<bf16, 128, 64, 1, true>).split_by(3));
}

TEST_CASE("a gathered sequence may have pages of any size, and some that do not exist") {
  const std::int64_t page = GENERATE(1, 7, 100);
  std::mt19937_64 random(page);
  const auto length = pick(random, 60, 130);
  const auto first = pick(random, 0, 9);
  Array<bf16> q({on_gpu ? 128 * 300 + 5 : 140, 64});
  Array<bf16, 4> k({20, 2, page, 64});
  Array<bf16, 4> v(k.extents);
  for (AnyArray* array : std::array<AnyArray*, 3>{&q, &k, &v})
    array->each([&](const Sizes& at) { array->set(at, static_cast<double>(pick(random, -1, 1))); });
  Array<i32, 1> table({(length + page - 1) / page});
  table.randomize(random, page < 100 ? -1 : 0, page < 100 ? 20 : 19);
  Array<u32, 1> counter({1});
  counter.fill(0);
  Array<f32> out(q.extents);
  KERNEL(paged_chain)(q, k, v, table, length, first, counter, out);

  Array<f32> kv({64, 64});
  kv.each([&](const Sizes& at) {
    kv.set(at, sum_of(length, [&](auto key) {
                 const double entry = table(key / page);
                 return key < first || entry < 0 || entry >= 20
                            ? 0
                            : k(entry, 1, key % page, at[0]) * v(entry, 1, key % page, at[1]);
               }).value);
  });
  check_elements(out, [&](const Sizes& at) {
    if (at[0] > 200 && at[1] % 16 != at[0] % 16) return out.get(at);  // a sample serves for many rows
    return sum_of(64, [&](auto i) { return q(at[0], i) * kv(i, at[1]); }).value;
  });
}

TEST_CASE("4-bit weights are unpacked between their load and their product") {
  WITH_SEEDS(on_gpu ? 3 : 1);
  check_four_bits<u4, bf16>(random, KERNEL(four_bits<u4, bf16, 64>));
  check_four_bits<u4, f16>(random, KERNEL(four_bits<u4, f16, 128>));
  check_four_bits<i4, bf16>(random, KERNEL(four_bits<i4, bf16, 64, Overlap::ping_pong>));
  check_four_bits<i4, f16>(random, KERNEL(four_bits<i4, f16, 256>));
  check_four_bits<e2m1, bf16>(random, KERNEL(four_bits<e2m1, bf16, 128>));
  check_four_bits<e2m1, f16>(random, KERNEL(four_bits<e2m1, f16, 64>));
  check_four_bits<u4, bf16, f32>(random, KERNEL(four_bits<u4, bf16, 64, Overlap::none, f32>));
}

#ifndef TEST_ON_GPU  // where it would hang
TEST_CASE("the host refuses a ping-pong whose warpgroups would lose count") {
  Array<bf16> a({1, 1});
  Array<f32> c({300, 1});
  CHECK_NOTHROW(KERNEL(irregular_ping_pong)(a, 1, 1, c));
  CHECK_THROWS_WITH(KERNEL(irregular_ping_pong)(a, 2, 1, c), Catch::Contains("enters once"));
  CHECK_THROWS_WITH(KERNEL(irregular_ping_pong)(a, 1, 2, c), Catch::Contains("exactly one"));
  CHECK_THROWS_WITH(KERNEL(irregular_ping_pong)(a, 1, 0, c), Catch::Contains("exactly one"));
}
#endif
