#include "moe/route.cuh"

#include <numeric>

#include "moe/combine.cuh"
#include "simt/data.hpp"

using namespace test;

namespace {

struct Layer {
  int tokens;
  int experts;
  int top_k;
  int first = 0;
  int local = experts;
  int blocks = 1;
  std::vector<i32> scratch = garbage<i32>(3 * tokens * top_k + blocks * local);
  std::vector<i32> listed = garbage<i32>(2 * local + 1);
  std::vector<i32> token_of_row = garbage<i32>(Index{tokens} * top_k);

  void route(Random& random, auto kernel, auto... own) {
    simt::launch(random, {blocks, routing_threads}, [&] {
      kernel(scratch.data(), listed.data(), token_of_row.data(), top_k, first, local, blocks == 1, own...);
    });
  }
  void sort(Random& random, auto kernel, auto... own) {
    simt::launch(random, {blocks, routing_threads},
                 [&] { kernel(scratch.data(), listed.data(), token_of_row.data(), tokens, top_k, local, own...); });
  }

  [[nodiscard]] int row(int token, int j) const { return scratch[token * top_k + j]; }
  [[nodiscard]] float weight(int token, int j) const { return bit_cast<float>(scratch[(tokens + token) * top_k + j]); }

  /// No empty group comes before one with rows.
  [[nodiscard]] std::vector<int> experts_of_rows() const {
    std::vector<int> of_rows;
    CHECK(listed[0] == 0);
    for (int at = 0; at < 2 * local && listed[at + 2] > listed[at]; at += 2)
      of_rows.resize(listed[at + 2], listed[at + 1]);
    for (int at = 0; at <= 2 * local; at += 2) CHECK(listed[at] <= std::ssize(of_rows));
    return of_rows;
  }

  /// Each local choice has a row of its own among its expert's.
  void check(const std::vector<int>& chosen) const {
    const std::vector<int> expert_of_row = experts_of_rows();
    std::vector<int> taken;
    for (int i = 0; i < tokens * top_k; ++i) {
      const int own = chosen[i] - first;
      const int at = scratch[i];
      if (chosen[i] < 0 || own < 0 || own >= local) {
        REQUIRE(at == -1);
        continue;
      }
      REQUIRE(expert_of_row.at(at) == own);
      REQUIRE(token_of_row[at] == i / top_k);
      taken.push_back(at);
    }
    std::ranges::sort(taken);
    CHECK(std::ranges::adjacent_find(taken) == taken.end());
    CHECK(expert_of_row.size() == taken.size());
  }
};

std::vector<int> in_order_of(const std::vector<double>& keys) {
  std::vector<int> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return keys[i]; });
  return order;
}

}  // namespace

TEST_CASE("softmax routing takes the first of equal experts, in one block or several") {
  SEEDED(2);
  Layer layer{.tokens = 37, .experts = 45, .top_k = 5, .blocks = seed == 0 ? 1 : 3};
  Matrix<f32> logits(layer.tokens, layer.experts, any_strides(random));
  logits.fill([&](Index /*col*/) { return static_cast<float>(random() % 19) - 12; });
  layer.route(random, route_tokens<f32, f32, 2>, logits.view(), Tensor<const f32, 1>{}, false, 1, 1, seed == 0, 2.0F);
  if (layer.blocks > 1) layer.sort(random, sort_routing<>);
  std::vector<int> chosen;
  for (int token = 0; token < layer.tokens; ++token) {
    std::vector<double> scores;
    for (int e = 0; e < layer.experts; ++e) scores.push_back(std::exp(double{logits(token, e)}));
    const std::vector<int> order = in_order_of(scores);
    double total = 0;
    for (int j = 0; j < (seed == 0 ? layer.top_k : layer.experts); ++j) total += scores[order[j]];
    for (int j = 0; j < layer.top_k; ++j)
      REQUIRE(std::abs(layer.weight(token, j) - 2 * scores[chosen.emplace_back(order[j])] / total) < 1e-6);
  }
  layer.check(chosen);
}

TEST_CASE("sigmoid routing keeps to the best groups, and leaves its bias out of the weights") {
  SEEDED(1);
  Layer layer{.tokens = 9, .experts = 72, .top_k = 6, .first = 20, .local = 30};
  Matrix<f32> logits(layer.tokens, layer.experts);
  Matrix<f32> bias(1, layer.experts);
  std::normal_distribution<float> normal;
  logits.fill([&](Index /*col*/) { return normal(random); });
  bias.fill([&](Index /*col*/) { return normal(random) - 2; });
  layer.route(random, route_tokens<f32, f32, 3>, logits.view(), bias.first_row(), true, 6, 2, false, 1.0F);
  std::vector<int> chosen;
  for (int token = 0; token < layer.tokens; ++token) {
    const auto score = [&](int e) { return 1 / (1 + std::exp(-double{logits(token, e)})); };
    std::vector<double> keys;
    for (int e = 0; e < layer.experts; ++e) keys.push_back(score(e) + bias[e]);
    std::vector<double> of_groups(6);
    std::vector<int> counted(6);
    for (const int e : in_order_of(keys)) of_groups[e / 12] += counted[e / 12]++ < 2 ? keys[e] : 0;
    const std::vector<int> groups = in_order_of(of_groups);
    std::vector<int> order = in_order_of(keys);
    std::erase_if(order, [&](int e) { return e / 12 != groups[0] && e / 12 != groups[1]; });
    for (int j = 0; j < layer.top_k; ++j)
      REQUIRE(std::abs(layer.weight(token, j) - score(chosen.emplace_back(order[j]))) < 1e-6);
  }
  layer.check(chosen);
}

TEST_CASE("ready-made routing reports an expert that does not exist, and fp8 tokens get their scales in each row") {
  SEEDED(1);
  Layer layer{.tokens = 5, .experts = 4, .top_k = 3, .blocks = 2};
  Matrix<i64> ids(layer.tokens, layer.top_k);
  Matrix<f32> weights(layer.tokens, layer.top_k);
  ids.fill([&](Index /*col*/) { return static_cast<i64>(random() % 5) - 1; });
  weights.fill([](Index /*col*/) { return 0.5F; });
  ids(3, 1) = 4;
  u64 fault = 0;
  layer.route(random, take_routing<f32, i64>, weights.view(), ids.view(), 4, 1.0F, &fault);
  CHECK(fault == Fault{Fault::expert, 3, 4}.word());
  CHECK(std::isnan(layer.weight(3, 1)));

  Matrix<bf16> x(layer.tokens, 384, Strides::aligned);
  x.fill([&](Index col) { return bf16(static_cast<float>((col >> 7) + 1) * (col % 128 == 77 ? -7.0F : 0.5F)); });
  auto values = garbage<e4m3>(Index{layer.tokens} * 384);
  auto scales = garbage<f32>(Index{layer.tokens} * layer.top_k * 3);
  layer.sort(random, sort_and_quantize<bf16>, x.view(), values.data(), scales.data());
  layer.check({ids.memory.begin(), ids.memory.end()});
  for (std::size_t i = 0; i < values.size(); ++i) REQUIRE(float{values[i]} == (i % 128 == 77 ? -448 : 32));
  for (std::size_t i = 0; i < 3 * layer.experts_of_rows().size(); ++i)
    REQUIRE(scales[i] == static_cast<float>(i % 3 + 1) / 64);
}

TEST_CASE("a token's rows are weighted and added to its residual, without those that are elsewhere") {
  SEEDED(2);
  const bool is_dense = seed == 0;
  const int hidden = is_dense ? 1040 : 1037;
  const std::vector<i32> rows{2, -1, 0, -1, 1, 3, 0, -1, 1};
  const std::vector<f32> weights{0.5F, 9, 2, 9, 1, -1, 1, not_a_number, 1};
  Matrix<bf16> results(4, 1040, Strides::aligned);
  Matrix<f32> out(3, hidden, is_dense ? Strides::aligned : any_strides(random));
  results.fill([&](Index /*col*/) { return bf16(static_cast<float>(random() % 16)); });
  out.fill([](Index col) { return static_cast<float>(col); });
  simt::launch(random, {6, combining_threads}, [&] {
    combine_experts<bf16, f32, 2>(results.view(), rows.data(), weights.data(), 3, out.view(), out.view(), is_dense);
  });
  for (int col = 0; col < hidden; ++col) {
    REQUIRE(out(0, col) == static_cast<float>(col) + 0.5F * results(2, col) + 2 * results(0, col));
    REQUIRE(out(1, col) == static_cast<float>(col) + results(1, col) - results(3, col));
    REQUIRE(std::isnan(out(2, col)));
  }
}
