#include <map>
#include <numeric>
#include <set>

#include "sample/draw.cuh"
#include "simt/data.hpp"

using namespace test;

namespace {

struct Filters {
  float temperature = 1;
  i64 top_k = 0;
  float top_p = 1;
  float min_p = 0;
};

template <class T>
Tensor<T, 1> list_of(std::vector<T>& values) {
  return {values.data(), {std::ssize(values)}, {1}};
}

/// One call. A tensor that is empty is left out.
struct Draws {
  Filters filters{};
  i64 seed = 1;
  std::vector<f32> temperatures{}, top_ps{}, min_ps{};
  std::vector<i32> top_ks{};
  std::vector<i64> seeds{}, counter{};
  bool wants_logprobs = false;
  std::vector<i32> tokens{};
  std::vector<f32> logprobs{};
  u64 fault = 0;

  template <int threads = 32, class T>
  const std::vector<i32>& run(Random& random, const Tensor<T>& logits) {
    const int chunk_size = chunk_size_for(static_cast<int>(logits.cols()), threads);
    auto summaries = garbage<ChunkSummary>(logits.rows() * ceil_div(logits.cols(), chunk_size));
    auto settings = garbage<SamplingSettings>(logits.rows());
    tokens = garbage<i32>(logits.rows());
    logprobs = garbage<f32>(wants_logprobs ? logits.rows() : 0);
    simt::launch(random, {ceil_div(std::ssize(summaries), summarizing_threads / 32), summarizing_threads}, [&] {
      summarize_chunks<T>(logits, chunk_size, summaries.data(), settings.data(), wants_logprobs, list_of(temperatures),
                          filters.temperature, list_of(top_ks), {}, filters.top_k, list_of(top_ps), filters.top_p,
                          list_of(min_ps), filters.min_p, list_of(seeds), seed, list_of(counter));
    });
    simt::launch(random, {logits.rows(), threads}, [&] {
      draw_tokens<T, i32, threads>(logits, chunk_size, summaries.data(), settings.data(), list_of(tokens),
                                   list_of(logprobs), list_of(counter), &fault);
    });
    return tokens;
  }
};

template <class T>
Tensor<T> repeated(Matrix<T>& row, Index times) {
  return {&row[0], {times, row.cols}, {0, row.col_stride}};
}

/// By a sort, in f64. `slack` widens the nucleus and lowers min-p's floor.
template <class T>
std::vector<double> distribution(Matrix<T>& logits, Index row, const Filters& filters, double slack = 0) {
  std::vector<double> values;
  for (Index i = 0; i < logits.cols; ++i) values.push_back(convert_to<double>(logits(row, i)));
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return values[i]; });
  std::vector<double> masses(values.size());
  if (filters.temperature == 0) {
    masses[order[0]] = 1;
    return masses;
  }
  const double floor =
      values[order[filters.top_k > 0 && filters.top_k < logits.cols ? filters.top_k - 1 : logits.cols - 1]];
  for (const int i : order)
    masses[i] = values[i] >= floor ? std::exp((values[i] - values[order[0]]) / filters.temperature) : 0;
  const double total = std::accumulate(masses.begin(), masses.end(), 0.0);
  double before = 0, greater = 0, last = values[order[0]];
  for (const int i : order) {
    if (std::exchange(last, values[i]) != values[i]) greater = before;
    before += masses[i];
    if ((greater > 0 && greater >= (filters.top_p + slack) * total) || masses[i] < filters.min_p * (1 - slack))
      masses[i] = 0;
  }
  const double kept = std::accumulate(masses.begin(), masses.end(), 0.0);
  for (double& mass : masses) mass /= kept;
  return masses;
}

/// Pearson's chi-squared test, with the rare tokens pooled. A right sampler fails it once in a million seeds.
void check_frequencies(const std::vector<i32>& tokens, const std::vector<double>& wanted) {
  const auto draws = static_cast<double>(tokens.size());
  const auto bin_of = [&](int token) { return wanted[token] * draws >= 8 ? token : -1; };
  std::map<int, std::pair<double, double>> bins;
  for (const int token : tokens) {
    REQUIRE(wanted.at(token) > 0);
    bins[bin_of(token)].first += 1;
  }
  for (int token = 0; token < std::ssize(wanted); ++token) {
    if (wanted[token] > 0) bins[bin_of(token)].second += wanted[token] * draws;
  }
  double statistic = 0;
  for (const auto& [token, bin] : bins) statistic += std::pow(bin.first - bin.second, 2) / std::max(bin.second, 8.0);
  const double freedom = std::max(static_cast<double>(bins.size()) - 1, 1.0);
  const double variance = 2 / (9 * freedom);  // Wilson and Hilferty's approximation
  CHECK(statistic < freedom * std::pow(1 - variance + 4.75 * std::sqrt(variance), 3));
}

/// A dozen likely tokens in three chunks, two of them tied, above a tail with a few hundredths of the mass.
Matrix<f32> peaked_row() {
  Matrix<f32> logits(1, 600);
  logits.fill([](Index i) { return i % 7 == 0 ? -infinity : -4 - static_cast<float>(i % 5); });
  for (int i = 0; i < 12; ++i) logits[(i * 331 + 599) % 600] = 3 - 0.25F * static_cast<float>(i == 5 ? 4 : i);
  return logits;
}

template <class T, int threads>
void check_support(Random& random, Index rows, Index vocab) {
  Matrix<T> logits(rows, vocab, any_strides(random));
  std::normal_distribution<float> normal(static_cast<float>(pick(random, -20, 20)),
                                         static_cast<float>(pick(random, 1, 5)));
  logits.fill([&](Index i) { return convert_to<T>(i > 0 && random() % 9 == 0 ? -infinity : normal(random)); });
  Draws draws{.wants_logprobs = true};
  const auto one_of = [&](auto... choices) { return std::array{choices...}[random() % sizeof...(choices)]; };
  for (Index row = 0; row < rows; ++row) {
    draws.temperatures.push_back(one_of(0.0F, 1e-30F, 0.7F, 1.0F, 3.0F, 1e30F));
    draws.top_ks.push_back(one_of(-1, 0, 1, 2, 7, 50, static_cast<i32>(pick(random, 1, vocab + 1))));
    draws.top_ps.push_back(one_of(0.0F, 0.01F, 0.5F, 0.95F, 1.0F, 1.0F));
    draws.min_ps.push_back(one_of(0.0F, 0.0F, 0.05F, 1.0F));
  }
  draws.run<threads>(random, logits.view());
  CHECK(draws.fault == 0);
  for (Index row = 0; row < rows; ++row) {
    const Filters filters{draws.temperatures[row], draws.top_ks[row], draws.top_ps[row], draws.min_ps[row]};
    CAPTURE(vocab, row, filters.temperature, filters.top_k, filters.top_p, filters.min_p);
    const int token = draws.tokens[row];
    REQUIRE(distribution(logits, row, filters, 1e-5).at(token) > 0);
    CHECK(std::abs(draws.logprobs[row] - std::log(distribution(logits, row, {})[token])) < 1e-5);
  }
}

}  // namespace

TEST_CASE("tokens are drawn as often as their filtered probabilities say", "[sample]") {
  const Filters filters =
      GENERATE(Filters{}, Filters{.temperature = 0.5F}, Filters{.temperature = 2, .top_k = 5}, Filters{.top_p = 0.6F},
               Filters{.min_p = 0.3F}, Filters{1.5F, 9, 0.75F, 0.1F}, Filters{.top_p = 0.5F, .min_p = 0.55F});
  CAPTURE(filters.temperature, filters.top_k, filters.top_p, filters.min_p);
  Random random(1);
  Matrix<f32> logits = peaked_row();
  check_frequencies(Draws{filters}.run(random, repeated(logits, 1000)), distribution(logits, 0, filters));
}

TEST_CASE("the counter, and seeds that are neighbours, give independent draws too", "[sample]") {
  Random random(2);
  Matrix<f32> logits = peaked_row();
  Draws draws{.filters = {.top_p = 0.9F}, .seeds = std::vector<i64>(800, 7), .counter = std::vector<i64>(800)};
  auto& rising = GENERATE(true, false) ? draws.counter : draws.seeds;
  std::iota(rising.begin(), rising.end(), 0);
  check_frequencies(draws.run(random, repeated(logits, 800)), distribution(logits, 0, draws.filters));
}

TEST_CASE("a token passes its row's own filters, whatever the type, length and strides", "[sample]") {
  SEEDED(4);
  check_support<f32, 32>(random, 24, pick(random, 1, 40));
  check_support<bf16, 64>(random, 12, pick(random, 200, 3000));
  check_support<f16, 32>(random, 6, pick(random, 8193, 9000));  // with chunks of two loads
  if (seed == 0) check_support<f32, drawing_threads>(random, 5, 20011);
}

TEST_CASE("top-k keeps exactly k tokens, and those that tie with the last", "[sample]") {
  SEEDED(3);
  Matrix<bf16> logits(1, 2500);
  logits.fill([&](Index /*i*/) { return bf16(static_cast<float>(pick(random, -300, seed == 0 ? -1 : 300))); });
  const Filters filters{.temperature = 1e30F, .top_k = seed == 0 ? 3 : 14};
  const std::vector<i32> tokens = Draws{filters}.run(random, repeated(logits, 200));
  const std::vector<double> wanted = distribution(logits, 0, filters);
  check_frequencies(tokens, wanted);
  CHECK(std::ssize(std::set(tokens.begin(), tokens.end())) == std::ssize(wanted) - std::ranges::count(wanted, 0.0));
}

TEST_CASE("a seed and a counter decide a draw, and a row with its own does not depend on its place", "[sample]") {
  Random random(3);
  Matrix<f32> logits(1, 1000);
  logits.fill([](Index /*i*/) { return 0.0F; });
  Draws shared{.seed = 5, .counter = {0}};
  const std::vector<i32> first = shared.run(random, repeated(logits, 4));
  CHECK(std::set(first.begin(), first.end()).size() == 4);
  CHECK(shared.run(random, repeated(logits, 4)) != first);
  CHECK(shared.counter == std::vector<i64>{2});
  CHECK(Draws{.seed = 5}.run(random, repeated(logits, 4)) == first);
  CHECK(Draws{.seeds = {5}}.run(random, repeated(logits, 4)) == first);

  Draws own{.seeds = {9, 5, 5}, .counter = {0, 0, 3}};
  CHECK(own.run(random, repeated(logits, 3))[1] == first[0]);
  CHECK(own.tokens[2] == Draws{.seed = 5, .counter = {3}}.run(random, repeated(logits, 1))[0]);
  CHECK(own.counter == std::vector<i64>{1, 1, 4});
  CHECK(Draws{.seed = -1}.run(random, repeated(logits, 4)) != Draws{.seed = -1}.run(random, repeated(logits, 4)));
}

TEST_CASE("infinite logits share all the probability, and greedy takes the first", "[sample]") {
  Random random(4);
  Matrix<f32> logits = peaked_row();
  logits[17] = logits[300] = logits[301] = infinity;
  Draws draws{.filters = {.top_k = 2, .top_p = 0.1F, .min_p = 0.5F}, .wants_logprobs = true};
  draws.run(random, repeated(logits, 40));
  CHECK(std::set(draws.tokens.begin(), draws.tokens.end()) == std::set{17, 300, 301});
  CHECK(std::abs(draws.logprobs[0] + std::log(3.0)) < 1e-6);
  for (const float zero : {0.0F, -0.0F})
    CHECK(Draws{{.temperature = zero}}.run(random, repeated(logits, 3)) == std::vector{17, 17, 17});
}

TEST_CASE("a row with bad logits or settings gets no token and is reported, and the others are drawn", "[sample]") {
  Random random(5);
  const auto check = [&](Fault::Kind kind, auto spoil) {
    Matrix<f32> logits(3, 300);
    logits.fill([](Index i) { return i == 280 ? 99.0F : 0.0F; });
    Draws draws{.temperatures = {1, 1, 1}, .top_ps = {1, 1, 1}, .min_ps = {0, 0, 0}, .wants_logprobs = true};
    spoil(logits, draws);
    CHECK(draws.run(random, logits.view()) == std::vector{280, -1, 280});
    CHECK(std::isnan(draws.logprobs[1]));
    CHECK(Fault::from_word(draws.fault).kind == kind);
    CHECK(Fault::from_word(draws.fault).entry == 1);
  };
  check(Fault::logits, [](auto& logits, Draws& /*draws*/) { logits(1, 3) = NAN; });
  check(Fault::logits, [](auto& logits, Draws& /*draws*/) { std::fill_n(&logits(1, 0), 300, NAN); });
  check(Fault::logits, [](auto& logits, Draws& /*draws*/) { std::fill_n(&logits(1, 0), 300, -infinity); });
  for (const float bad : {-1.0F, NAN, infinity}) {
    check(Fault::temperature, [&](auto& /*logits*/, Draws& draws) { draws.temperatures[1] = bad; });
    check(Fault::top_p, [&](auto& /*logits*/, Draws& draws) { draws.top_ps[1] = bad; });
    check(Fault::min_p, [&](auto& /*logits*/, Draws& draws) { draws.min_ps[1] = bad; });
  }
}
