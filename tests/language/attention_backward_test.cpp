// The kernels of attention's backward pass on the host lowering, which also checks every turn of the ordered sums.
#include "attention/backward/finish.cuh"
#include "attention/backward/kernel.cuh"
#include "attention/backward/prepare.cuh"
#include "language/runner.hpp"

using namespace test;
using namespace tilemint::kernels;

namespace {

constexpr std::int64_t batch = 2, kv_heads = 2, group = 2, heads = kv_heads * group, dim = 24;
constexpr float scale = 0.3F, cap = 2;

/// A random problem, its forward pass, and its gradients in f64 with the sums of their terms' magnitudes.
struct Case {
  Case(std::mt19937_64& random, bool is_capped, bool is_masked)
      : queries(pick(random, 1, 200)),
        keys(pick(random, 1, 300)),
        window{random() % 2 == 0 ? 1 << 30 : static_cast<i32>(pick(random, 0, 150)), random() % 3 == 0 ? 1 << 30 : 0, 0,
               false},
        q(random, {batch, heads, queries, dim}),
        k(random, {batch, kv_heads, keys, dim}),
        v(random, k.extents),
        grad_out(random, q.extents) {
    lengths.randomize(random, static_cast<int>(keys / 2), static_cast<int>(keys));
    // Whole tiles are hidden, and so is every key from some queries.
    const auto shows = [&](const Sizes& at) { return at[2] % 17 != 3 && at[3] / 128 != at[1] && random() % 4 != 0; };
    mask.each([&](const Sizes& at) { mask.set(at, !is_masked || shows(at) ? 1 : 0); });
    lse.each([&](const Sizes& at) { take_query(at[0], at[1], at[2], is_capped); });
  }

  void take_query(std::int64_t b, std::int64_t h, std::int64_t i, bool is_capped) {
    const auto length = static_cast<std::int64_t>(lengths(b));
    const std::int64_t position = length - queries + i, g = h / group;
    std::vector<double> weights(keys), slopes(keys);
    double total = 0;
    for (std::int64_t j = std::max<std::int64_t>(position - window.left, 0); j < length; ++j) {
      if (j > position + window.right || mask(b, h, i, j) == 0) continue;
      const double score = scale * sum_of(dim, [&](std::int64_t d) { return q(b, h, i, d) * k(b, g, j, d); }).value;
      const double squashed = std::tanh(score / cap);
      slopes[j] = scale * (is_capped ? 1 - squashed * squashed : 1);
      total += weights[j] = std::exp(is_capped ? cap * squashed : score);
    }
    lse.set({b, h, i, 0}, std::log(total));
    double delta = 0;
    for (std::int64_t d = 0; d < dim; ++d) {
      const double sum = sum_of(keys, [&](std::int64_t j) { return weights[j] * v(b, g, j, d); }).value;
      out.set({b, h, i, d}, total > 0 ? sum / total : 0);
      delta += out(b, h, i, d) * grad_out(b, h, i, d);
    }
    const auto add = [](Near& to, double term) { to = {to.value + term, to.slack + 0x1p-10 * std::abs(term)}; };
    for (std::int64_t j = 0; j < keys; ++j) {
      if (weights[j] == 0) continue;
      const double dp = sum_of(dim, [&](std::int64_t d) { return grad_out(b, h, i, d) * v(b, g, j, d); }).value;
      const double weight = weights[j] / total, ds = weight * slopes[j] * (dp - delta);
      for (std::int64_t d = 0; d < dim; ++d) {
        add(of_q[place(q, {b, h, i, d})], ds * k(b, g, j, d));
        add(of_k[place(k, {b, g, j, d})], ds * q(b, h, i, d));
        add(of_v[place(v, {b, g, j, d})], weight * grad_out(b, h, i, d));
      }
    }
  }

  static std::int64_t place(const AnyArray& array, const std::array<std::int64_t, 4>& at) {
    return ((at[0] * array.extents[1] + at[1]) * array.extents[2] + at[2]) * dim + at[3];
  }

  std::int64_t queries, keys;
  LocalWindow window;
  Array<f16, 4> q, k, v, grad_out, out{q.extents};
  Array<f32, 4> lse{{batch, heads, queries, 1}};
  Array<bool, 4> mask{{batch, heads, queries, keys}};
  Array<i32, 1> lengths{{batch}};
  std::vector<Near> of_q = std::vector<Near>(q.size(), {0, 1e-5});
  std::vector<Near> of_k = std::vector<Near>(k.size(), {0, 1e-5}), of_v = of_k;
};

template <int keys, int queries, ScoreOptions options = ScoreOptions{}>
void check_backward(std::mt19937_64& random) {
  constexpr BackwardTiling tiling{.keys = keys, .queries = queries, .dim = 64, .value_dim = 64};
  Case c(random, options.capped, options.has_mask);
  CAPTURE(keys, queries, c.queries, c.keys, c.window.left, c.window.right);
  const IndexArray none{};
  const std::tuple sequences(batch, c.queries, c.keys, batch, none, none, c.lengths.view(), none, none, PageTables{},
                             c.window.left, c.window.right, 0, false);
  const std::int64_t slots = batch * ceil_div(c.queries, queries), sums = slots * heads, tiles = ceil_div(c.keys, keys);
  Array<f32> lses({sums, queries}), deltas({sums, queries}), totals({sums, std::int64_t{64} * queries});
  Array<u32> counts({sums, 4});
  Array<u32, 1> counter({1}), is_bad({1});
  u64 fault = 0;
  launch_with<prepare_backward<f16, f16, f32, bool, queries, 64, false>>(
      std::tuple(c.out.view(), c.grad_out.view(), c.lse.view(), Tensor<f32, 4>{}, Tensor<f32, 1>{}, Tensor<bool, 4>{},
                 Tensor<f16, 4>{}),
      std::tuple(lses.view(), deltas.view(), Tensor<f32>{}, Tensor<f32>{}, counts.view(), counter.view(),
                 is_bad.view()),
      sequences, std::tuple(host::tensor(&fault, 1)));

  Array<i32, 3> turns({heads, tiles, slots});
  const std::tuple masks(c.mask.view(), Tensor<bool, 4>{}, 1, turns.view());
  if constexpr (options.has_mask) launch_with<find_turns<options, bool, queries, keys>>(sequences, masks);

  const std::int64_t parts = pick(random, 1, group);
  const std::tuple schedule{batch * kv_heads * parts,
                            tiles,
                            pick(random, 1, tiles),
                            pick(random, 1, 9),
                            pick(random, 0, 2),
                            pick(random, 0, 40),
                            kv_heads,
                            parts,
                            group / parts,
                            1 << 30};
  Array<f32, 4> k_parts({batch, kv_heads * parts, c.keys, dim}), v_parts(k_parts.extents);
  launch_with<attention_backward<f16, f32, tiling, BackwardScores<options>>>(
      std::tuple(c.q.view(), c.k.view(), c.v.view(), c.grad_out.view(), lses.view(), deltas.view(), totals.view(),
                 counts.view(), k_parts.view(), v_parts.view(), counter.view(), is_bad.view()),
      sequences, schedule, std::tuple(scale, cap, Tensor<f32>{}), masks, std::tuple(Tensor<f32>{}));

  Array<f16, 4> grad_q(c.q.extents), grad_k(c.k.extents), grad_v(c.v.extents);
  launch_with<finish_queries<f16, queries, true>>(std::tuple(totals.view(), counts.view(), grad_q.view().swapped(2, 3)),
                                                  sequences, std::tuple(scale));
  KERNEL(add_parts<f16>)(k_parts, parts, grad_k);
  KERNEL(add_parts<f16>)(v_parts, parts, grad_v);
  for (const auto& pair : {std::pair(&grad_q, &c.of_q), {&grad_k, &c.of_k}, {&grad_v, &c.of_v}})
    check_elements(*pair.first, [&](const Sizes& at) {
      return (*pair.second)[Case::place(*pair.first, {at[0], at[1], at[2], at[3]})];
    });
  CHECK(fault == 0);
}

}  // namespace

TEST_CASE("attention's gradients are right in each arrangement of the warpgroups, in any schedule",
          "[attention_backward]") {
  WITH_SEEDS(5);
  check_backward<128, 64>(random);
  check_backward<128, 128>(random);
  check_backward<64, 32>(random);
}

TEST_CASE("attention's backward pass skips what a mask hides, and follows a soft cap", "[attention_backward]") {
  WITH_SEEDS(5);
  check_backward<128, 64, ScoreOptions{.capped = true, .has_mask = true}>(random);
}
