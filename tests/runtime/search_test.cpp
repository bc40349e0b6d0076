#include "runtime/tuner/search.hpp"

#include <thread>

#include "base/fail.hpp"
#include "support/catch.hpp"
#include "support/sandbox.hpp"

namespace {

using namespace tilemint;
using namespace tilemint::runtime;

/// A configuration's name is its time, or what is wrong with it.
struct Scripted : Evaluator {
  void prepare(Candidate one) override {
    std::this_thread::sleep_for(compile_time);
    if (name(one) == "broken") fail(Status::compile_failed, "it does not compile");
  }
  std::string check(Candidate one) override { return name(one) == "wrong" ? "is wrong" : ""; }
  std::string verify(Candidate one) override { return name(one) == "1" ? "is subtly wrong" : ""; }
  double time(Candidate one) override {
    const double swing = noise * (++calls[space.name(one)] % 3 - 1);
    return (std::stod(name(one)) + swing) * (one.flags == 1 ? with_flag : 1);
  }

  [[nodiscard]] const std::string& name(Candidate one) const { return space.configurations[one.configuration]; }
  Tuning go(std::vector<std::string> configurations, double seconds = 100) {
    space.configurations = std::move(configurations);
    calls.clear();
    return search(space, *this, run, seconds);
  }

  SearchSpace space{{}, {{}, {"flag"}}};
  cache::Run run{"", "", ""};
  std::map<std::string, int> calls;
  std::chrono::milliseconds compile_time{};
  double noise = 0;
  double with_flag = 1.5;
};

}  // namespace

TEST_CASE_METHOD(Scripted, "the search takes the fastest candidate that compiles and passes both checks", "[runtime]") {
  const Tuning counts = go({"100", "wrong", "broken", "1", "80", "90"});
  CHECK((run.baseline == "100" && run.best == "80"));
  CHECK(counts.rejected == 4);  // the subtly wrong one with and without the flag
  CHECK(run.timings.at("broken").rejected == "it does not compile");
  CHECK_FALSE(calls.contains("wrong"));
}

TEST_CASE_METHOD(Scripted, "a compiler option can win, also on a configuration that was not the fastest", "[runtime]") {
  with_flag = 0.5;
  go({"100", "120"});
  CHECK(run.best == "100 with flag");
  CHECK(run.timings.contains("120 with flag"));
}

TEST_CASE_METHOD(Scripted, "the default stays unless the gain exceeds the noise", "[runtime]") {
  const auto [swing, other, best] = GENERATE(table<double, std::string, std::string>(
      {{0, "99.5", "100"}, {0, "97", "97"}, {3, "97", "100"}, {3, "90", "90"}}));
  noise = swing;
  go({"100", other});
  CHECK(run.best == best);
}

TEST_CASE_METHOD(Scripted, "a second search runs nothing, and a new candidate keeps the old timings", "[runtime]") {
  go({"100", "90", "91", "92", "93", "200"});
  CHECK(go({"100", "90", "91", "92", "93", "200"}).tried == 0);
  CHECK(calls.empty());
  go({"100", "90", "91", "92", "200", "50"});
  CHECK(run.best == "50");
  CHECK_FALSE(calls.contains("200"));
  CHECK((run.timings.at("200").microseconds == 200 && run.timings.contains("93")));
}

TEST_CASE_METHOD(Scripted, "the search stops at its budget, and goes on from there the next time", "[runtime]") {
  const test::Setting threads("threads", "2");
  std::vector<std::string> many;
  for (int time = 100; time > 60; --time) many.push_back(std::to_string(time));
  compile_time = std::chrono::milliseconds(20);
  CHECK(go(many, 0.1).tried < 20);
  compile_time = {};
  go(many);
  CHECK(run.best == "61");
}

TEST_CASE_METHOD(Scripted, "a default that is wrong or does not compile is an error", "[runtime]") {
  CHECK_FAILS(go({"wrong", "5"}), "the default, wrong, is wrong");
  CHECK_FAILS(go({"broken", "5"}), "does not compile");
}
