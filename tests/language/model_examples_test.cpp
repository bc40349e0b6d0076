#include "examples/kernels/conv2d.cuh"
#include "examples/kernels/dropout.cuh"
#include "examples/kernels/gathered_experts.cuh"
#include "examples/kernels/mamba2.cuh"
#include "examples/kernels/mla_decode.cuh"
#include "examples/kernels/rotary_pairs.cuh"
#include "examples/kernels/sparse_attention.cuh"
#include "examples/kernels/transpose.cuh"
#include "language/runner.hpp"

using namespace test;

namespace {

/// The softmax of the scores, times value(key). The weights are rounded to `dtype` on their way.
Near attended(const std::vector<double>& scores, const auto& value, DType dtype) {
  const double total = sum_of(std::ssize(scores), [&](auto key) { return std::exp(scores[key]); }).value;
  return sum_of(
      std::ssize(scores), [&](auto key) { return std::exp(scores[key]) / total * value(key); },
      rounding_of(dtype) + 0x1p-16);
}

template <class Kernel>
void check_mamba2(std::mt19937_64& random, const Runner<Kernel>& kernel, std::int64_t chunk) {
  constexpr std::int64_t dim = Kernel::X::Format::cols;
  constexpr std::int64_t state = Kernel::BC::Format::cols;
  const std::int64_t heads = on_gpu ? 4 : 2;
  const auto tokens = pick(random, 65, on_gpu ? 400 : 135);
  CAPTURE(kernel.name, tokens, chunk);
  Array<f16, 3> x(random, {heads, tokens, dim});
  Array<f32> a(random, {heads, tokens});
  a.each([&](const Sizes& at) { a.set(at, random() % 100 == 0 ? -30 : -std::abs(a.get(at)) / 16); });
  Array<f16, 3> b(random, {heads / 2, tokens, state});
  Array<f16, 3> c(random, b.extents);
  Array<f16, 3> y({heads, dim, tokens}, {dim * tokens, 1, dim});
  Array<f32, 4> states({heads, (tokens + chunk - 1) / chunk, dim, state});
  kernel(x, a, b, c, chunk, y, states);

  // The recurrence, a token at a time. Each term is rounded twice on its way.
  std::vector<Near> h;
  std::vector<Near> at_chunks(states.size());
  check_elements(y, [&](const Sizes& at) {
    const auto [head, row, t] = std::tuple(at[0], at[1], at[2]);
    if (t == 0) h.assign(state, {0});
    const double decay = std::exp(a(head, t));
    Near sum{0, 0x1p-18};
    for (std::int64_t i = 0; i < state; ++i) {
      const double term = x(head, t, row) * b(head / 2, t, i);
      h[i] = {decay * h[i].value + term, decay * h[i].slack + 0x1.2p-10 * std::abs(term) + 0x1p-23};
      sum = {sum.value + h[i].value * c(head / 2, t, i), sum.slack + h[i].slack * std::abs(c(head / 2, t, i))};
      at_chunks[((head * states.extents[1] + t / chunk) * dim + row) * state + i] = h[i];
    }
    return sum;
  });
  check_elements(states, [&, i = 0](const Sizes& /*at*/) mutable { return at_chunks[i++]; });
}

}  // namespace

TEST_CASE("the rotary_pairs example turns neighbours by their token's angle") {
  WITH_SEEDS(3);
  Array<bf16, 3> x(random, {pick(random, 1, 9), pick(random, 1, 40), 80}, {}, seed % 2);
  Array<bf16, 3> y(x.extents);
  Array<i32, 1> positions({x.extents[0]});
  positions.randomize(random, 0, 99);
  Array<f32> cosines(random, {100, 40});
  Array<f32> sines(random, {100, 40});
  KERNEL(rotary_pairs<bf16, 80>)(x, positions, cosines, sines, y);
  check_elements(y, [&](const Sizes& at) {
    const double own = x.get(at) * cosines(positions(at[0]), at[2] / 2);
    const double other = x(at[0], at[1], at[2] ^ 1) * sines(positions(at[0]), at[2] / 2);
    return sum_of(2, [&](auto i) { return i == 0 ? own : at[2] % 2 == 0 ? -other : other; });
  });
}

TEST_CASE("the dropout example drops its share, by the seed alone") {
  std::mt19937_64 random(0);
  Array<bf16, 1> x(random, {20001});
  Array<bf16, 1> y(x.extents), retiled(x.extents), reseeded(x.extents);
  KERNEL(dropout<bf16>)(x, 0.25F, 7, y);
  KERNEL(dropout<bf16, 250>)(x, 0.25F, 7, retiled);
  KERNEL(dropout<bf16>)(x, 0.25F, 8, reseeded);
  check_elements(y, [&](const Sizes& at) { return Near{y.get(at) == 0 ? 0 : x.get(at) / 0.75, 0x1p-20}; });
  check_elements(retiled, [&](const Sizes& at) { return y.get(at); });
  const auto share = [&](auto is_dropped) {
    return sum_of(x.size(), is_dropped).value / static_cast<double>(x.size());
  };
  CHECK(std::abs(share([&](auto i) { return y(i) == 0; }) - 0.25) < 0.012);
  CHECK(std::abs(share([&](auto i) { return y(i) == 0 && reseeded(i) == 0; }) - 0.0625) < 0.007);
}

TEST_CASE("the transpose example is right at any size and strides") {
  WITH_SEEDS(5);
  auto x = any_matrix<f16>(random, pick(random, 1, 200), pick(random, 1, 200));
  auto y = any_matrix<f16>(random, x.extents[1], x.extents[0], false);
  seed % 2 == 0 ? KERNEL(transpose<f16>)(x, y) : KERNEL(transpose<f16, false>)(x, y);
  check_elements(y, [&](const Sizes& at) { return x(at[1], at[0]); });
}

TEST_CASE("the conv2d example is right for any filter, stride and padding") {
  WITH_SEEDS(on_gpu ? 8 : 3);
  const Sizes filter{pick(random, 1, 3), pick(random, 1, 3)};
  const auto stride = pick(random, 1, 2);
  const auto padding = pick(random, 0, 2);
  const auto channels = pick(random, 1, on_gpu ? 150 : 70);
  Array<bf16, 4> x(random, {pick(random, 1, 3), pick(random, 3, 9), pick(random, 3, 12), channels});
  const auto height = (x.extents[1] + 2 * padding - filter[0]) / stride + 1;
  const auto width = (x.extents[2] + 2 * padding - filter[1]) / stride + 1;
  Array<bf16, 3> w(random, {filter[0] * filter[1], channels, pick(random, 1, on_gpu ? 150 : 10)});
  Array<bf16> y({x.extents[0] * height * width, w.extents[2]});
  KERNEL(conv2d<bf16, 128, 32>)(x, w, filter[1], stride, padding, height, width, y);
  check_elements(y, [&](const Sizes& at) {
    return sum_of(w.extents[0] * channels, [&](auto i) {
      const auto down = at[0] / width % height * stride + i / channels / filter[1] - padding;
      const auto across = at[0] % width * stride + i / channels % filter[1] - padding;
      if (down < 0 || down >= x.extents[1] || across < 0 || across >= x.extents[2]) return 0.0;
      return x(at[0] / width / height, down, across, i % channels) * w(i / channels, i % channels, at[1]);
    });
  });
}

TEST_CASE("the gathered_experts example multiplies each row by its expert") {
  WITH_SEEDS(2);
  const auto k = pick(random, 1, 140);
  Array<bf16> x(random, {40, k});
  Array<bf16, 3> w(random, {4, k, pick(random, 1, 70)});
  Array<i32, 1> offsets({5});
  offsets.set({0}, 0);
  for (int expert = 0; expert < 4; ++expert)
    offsets.set({expert + 1}, offsets(expert) + static_cast<double>(expert == 1 ? 0 : pick(random, 1, 150)));
  Array<i32, 1> tokens({static_cast<std::int64_t>(offsets(4))});
  tokens.randomize(random, 0, 39);
  Array<bf16> y({tokens.size(), w.extents[2]});
  if (seed == 0) KERNEL(gathered_experts<bf16, 128, 64, Overlap::none>)(x, w, tokens, offsets, y);
  if (seed == 1) KERNEL(gathered_experts<bf16, 64, 32>)(x, w, tokens, offsets, y);
  check_elements(y, [&](const Sizes& at) {
    int expert = 0;
    while (offsets(expert + 1) <= static_cast<double>(at[0])) ++expert;
    return sum_of(k, [&](auto i) { return x(tokens(at[0]), i) * w(expert, i, at[1]); });
  });
}

TEST_CASE("the sparse_attention example sees the listed blocks alone") {
  std::mt19937_64 random(0);
  const Sizes extents{2, 300, 32};
  Array<f16, 3> q(random, extents), k(random, extents), v(random, extents), out(extents);
  Array<i32> counts({2, 3});
  Array<i32, 3> lists({2, 3, 2});
  counts.each([&](const Sizes& at) { counts.set(at, static_cast<double>((at[0] + at[1]) % 3)); });
  lists.each([&](const Sizes& at) { lists.set(at, static_cast<double>((at[1] + at[2]) % 3)); });
  Array<u32, 1> counter({1});
  counter.fill(0);
  KERNEL(sparse_attention<f16, 32>)(q, k, v, counts, lists, 0.25F, counter, out);

  std::vector<std::int64_t> keys;
  std::vector<double> scores;
  check_elements(out, [&](const Sizes& at) {
    if (at[2] == 0) keys.clear(), scores.clear();
    for (int i = 0; at[2] == 0 && i < 128 * counts(at[0], at[1] / 128); ++i) {
      const auto key = static_cast<std::int64_t>(lists(at[0], at[1] / 128, i / 128)) * 128 + i % 128;
      if (key >= 300) continue;
      keys.push_back(key);
      scores.push_back(sum_of(32, [&](auto d) { return q(at[0], at[1], d) * k(at[0], key, d); }).value / 4);
    }
    return attended(
        scores, [&](auto i) { return v(at[0], keys[i], at[2]); }, DType::f16);
  });
}

TEST_CASE("the mamba2 example follows the recurrence at the usual sizes") {
  std::mt19937_64 random(0);
  check_mamba2(random, KERNEL(mamba2<f16, 64, 16>), 64);
  check_mamba2(random, KERNEL(mamba2<f16, 128, 32>), 128);
#ifdef TEST_ON_GPU  // these take the host too long
  check_mamba2(random, KERNEL(mamba2<f16, 64, 128>), 256);
  check_mamba2(random, KERNEL(mamba2<f16, 128, 128>), 64);
  check_mamba2(random, KERNEL(mamba2<f16, 64, 256>), 128);
#endif
}

TEST_CASE("the mla_decode example takes its values from the keys") {
  const std::int64_t page = on_gpu ? GENERATE(1, 24) : 24;
  std::mt19937_64 random(page);
  Array<bf16, 3> q(random, {3, on_gpu ? 70 : 3, 576});
  Array<bf16, 3> cache(random, {5, page, 576});
  Array<i32, 1> lengths({3});
  for (int i = 0; const double length : {on_gpu ? 200 : 70, 0, 5}) lengths.set({i++}, length);
  Array<i32> table({3, 200 / page + 1});
  table.randomize(random, 0, 4);
  Array<bf16, 3> out({3, q.extents[1], 512});
  KERNEL(mla_decode<bf16>)(q, cache, table, lengths, 0.05F, out);

  std::vector<double> scores;
  check_elements(out, [&](const Sizes& at) {
    const auto cached = [&](std::int64_t key, std::int64_t d) {
      return cache(table(at[0], key / page), key % page, d);
    };
    if (at[2] == 0) scores.clear();
    for (int key = 0; at[2] == 0 && key < lengths(at[0]); ++key)
      scores.push_back(sum_of(576, [&](auto d) { return q(at[0], at[1], d) * cached(key, d); }).value * 0.05F);
    return attended(
        scores, [&](auto key) { return cached(key, at[2]); }, DType::bf16);
  });
}
