#include <algorithm>
#include <cmath>
#include <random>

#include "cache/bundle.hpp"
#include "ops/gemm/reference.hpp"
#include "support/catch.hpp"
#include "support/plans.hpp"
#include "support/sandbox.hpp"

namespace {

using namespace tilemint;

std::vector<std::string> lines_of(const std::vector<Problem>& problems) {
  std::vector<std::string> lines(problems.size());
  std::ranges::transform(problems, lines.begin(), &Problem::line);
  return lines;
}

std::string random_line(std::mt19937& random) {
  const auto extent = [&](double bits) {
    const auto value = static_cast<int>(std::exp2(std::uniform_real_distribution<>(0, bits)(random)));
    return std::to_string(random() % 2 == 0 ? value : (value + 63) / 64 * 64);
  };
  const auto one_of = [&](const std::vector<std::string>& choices) { return choices[random() % choices.size()]; };
  std::string line = "gemm";
  for (const char* name : {" m=", " n=", " k="}) line += name + extent(16);
  line += " batch=" + one_of({"1", "1", "3", "200"});
  line += " dtype=" + one_of({"bf16", "f16", "tf32", "f32"});
  line += " out=" + one_of({"bf16", "f16", "f32"});
  line += " layout=" + one_of({"nt", "nn", "tn", "tt"});
  line += " out_layout=" + one_of({"n", "t"});
  line +=
      one_of({"", "", " epilogue=bias+gelu", " epilogue=swiglu", " epilogue=alpha+beta+bias+gate_bias+gate+residual",
              " expression=value extras=p:f64,q:f64,r:f64,s:f64,t:f64,u:f64,v:f64,w:f64 epilogue=swiglu"});
  return line;
}

/// Every kind of card, and Hopper cut down as in a green context.
std::vector<Target> all_targets() {
  std::vector<Target> targets{{90, 16, Target::named("sm_90a").shared_bytes}};
  for (const char* name : {"sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"})
    targets.push_back(Target::named(name));
  return targets;
}

}  // namespace

TEST_CASE("a problem's line reads back as the same problem", "[ops]") {
  const std::string fields = GENERATE(
      as<std::string>{}, "dtype=bf16", "dtype=tf32 out=f16 layout=tn out_layout=t", "dtype=f16 batch=6 b_batch=1",
      "dtype=f32 batch=8 batch_dims=3", "dtype=bf16 unaligned=ao batch_invariant=1",
      "dtype=bf16 epilogue=alpha+beta+bias:f32:column+gelu+residual", "dtype=f16 epilogue=gate_bias+swiglu",
      "dtype=bf16 expression=f(value)%20*%20s extras=s:scalar,v:f32:row definitions=float%20f(float)%3B");
  const std::string line = "gemm m=128 n=256 k=64 " + fields;
  CHECK(lines_of(Problem::parse(line)) == std::vector{line});
}

TEST_CASE("ranges give one problem for each combination", "[ops]") {
  CHECK(lines_of(Problem::parse("gemm k=8 m=1..2 n=8..9 dtype=half")) ==
        std::vector<std::string>{"gemm m=1 n=8 k=8 dtype=f16", "gemm m=1 n=9 k=8 dtype=f16",
                                 "gemm m=2 n=8 k=8 dtype=f16", "gemm m=2 n=9 k=8 dtype=f16"});
}

TEST_CASE("a list may have comments, blank lines and CRLF, and its faults give the line", "[ops]") {
  const test::Folder folder;
  const std::string good = "\xEF\xBB\xBF# layers\r\n\r\n\tgemm m=1  n=8 k=8 dtype=bf16 # first\r\n";
  CHECK(lines_of(Problem::read(folder.write("good.txt", good))) ==
        std::vector<std::string>{"gemm m=1 n=8 k=8 dtype=bf16"});
  CHECK_FAILS(Problem::read(folder.write("bad.txt", good + "gemm m=1")), "bad.txt:4:", "n is missing");
}

TEST_CASE("a malformed problem line is refused, with the cause", "[ops]") {
  const auto parse = [](const std::string& fields) { return Problem::parse("gemm n=8 k=8 " + fields); };
  CHECK_FAILS(Problem::parse("conv m=1"), "'conv' is not an operation", "gemm");
  CHECK_FAILS(parse("m=1"), "dtype is missing");
  CHECK_FAILS(parse("m 1 dtype=f16"), "'m' is not a field");
  CHECK_FAILS(parse("m=1 m=2 dtype=f16"), "m is given twice");
  CHECK_FAILS(parse("m=-1 dtype=f16"), "m is '-1'");
  CHECK_FAILS(parse("m=99999999999999999999 dtype=f16"), "whole number");
  CHECK_FAILS(parse("m=9999999999 dtype=f16"), "too large");
  CHECK_FAILS(parse("m=4..1 dtype=f16"), "'4..1'", "rising order");
  CHECK_FAILS(parse("m=0..9223372036854775807 dtype=f16"), "more than 16777216 problems");
  CHECK_FAILS(parse("m=1 dtype=f17"), "'f17' is not a type");
  CHECK_FAILS(parse("m=1 dtype=f16 colour=red"), "'colour' is not a field", "layout");
  CHECK_FAILS(parse("m=1 dtype=f16 layout=xy"), "'xy'", "nt, nn");
  CHECK_FAILS(parse("m=1 dtype=f16 batch=4 a_batch=3"), "must divide batch");
  CHECK_FAILS(parse("m=1 dtype=f16 epilogue=relu+gelu"), "two activations");
  CHECK_FAILS(parse("m=1 dtype=f16 epilogue=swish"), "'swish' is not a step");
  CHECK_FAILS(parse("m=1 dtype=f16 expression=value%2"), "hexadecimal");
}

TEST_CASE("an empty problem needs no kernel and no scratch", "[ops]") {
  const Problem problem = Problem::parse("gemm m=0 n=7 k=7 dtype=bf16").at(0);
  CHECK(problem.kernels(Target::named("sm_90a")).empty());
  CHECK(problem.scratch_bytes(Target::named("sm_90a")) == 0);
}

TEST_CASE("every m up to 16384 of one layer needs at most 24 kernels", "[ops]") {
  const std::vector<Problem> problems = Problem::parse("gemm m=1..16384 n=4096 k=4096 dtype=bf16");
  REQUIRE(problems.size() == 16384);
  const std::size_t count = distinct_kernels(problems, Target::named("sm_90a")).size();
  CHECK(count >= 1);
  CHECK(count <= 24);
}

TEST_CASE("every random problem has a plan on each target, whose tiles cover it", "[ops]") {
  const test::Setting lowering("lowering", GENERATE(as<std::string>{}, "native", "portable"));
  std::mt19937 random(2);
  for (int round = 0; round < 1000; ++round) {
    const std::string line = random_line(random);
    const ops::GemmProblem problem = ops::read_problem<ops::Gemm>(line);
    for (const Target& target : all_targets()) {
      INFO(line << " on " << target.name() << " with " << target.sm_count << " SMs");
      const ops::GemmPlan plan = ops::default_plan<ops::Gemm>(problem, target);
      const ops::TileGrid grid = ops::grid_of(problem, plan);
      REQUIRE(grid.down * plan.tiling.m >= (plan.swapped ? problem.n : problem.m));
      REQUIRE(grid.across * plan.tiling.n >= (plan.swapped ? problem.m : problem.n));
      REQUIRE(plan.split * plan.tiling.cluster() <= (plan.uses_tma ? 8 : 1));
      REQUIRE(test::footprint<ops::Gemm>(problem, plan, target).scratch_bytes % 256 == 0);
    }
  }
}

TEST_CASE("the cost model follows a card's published rates", "[ops]") {
  const auto estimate = [](const std::string& fields, const char* target) {
    const auto plans =
        ops::Gemm::plans(ops::read_problem<ops::Gemm>("gemm n=8192 k=8192 " + fields), Target::named(target), {});
    return std::ranges::min(plans, {}, &ops::Estimated<ops::GemmPlan>::microseconds).microseconds;
  };
  const auto [target, teraflops, of_f64, gigabytes] = GENERATE(table<const char*, double, double, double>(
      {{"sm_80", 312, 19.5, 2039}, {"sm_89", 362, 1.43, 864}, {"sm_120a", 209.5, 1.64, 1792}}));
  CAPTURE(target);
  constexpr double area = 8192.0 * 8192;
  // Each is the time at the peak, over the estimate.
  for (const double share : {2 * area * 8192 / (teraflops * 1e6) / estimate("m=8192 dtype=bf16", target),
                             2 * area * 8192 / (of_f64 * 1e6) / estimate("m=8192 dtype=f64", target),
                             2 * area / (gigabytes * 1e3) / estimate("m=1 dtype=bf16", target)}) {
    CHECK(share > 0.4);  // f64 has only small tiles there
    CHECK(share < 1.1);
  }
}

TEST_CASE("every random problem has a fallback within its default plan's scratch", "[ops]") {
  std::mt19937 random(5);
  for (int round = 0; round < 300; ++round) {
    const std::string line = random_line(random);
    const ops::GemmProblem problem = ops::read_problem<ops::Gemm>(line);
    for (const Target& target : all_targets()) {
      INFO(line << " on " << target.name());
      const auto bytes = [&](const ops::GemmPlan& plan) {
        return test::footprint<ops::Gemm>(problem, plan, target).scratch_bytes;
      };
      const auto general = test::candidates<ops::Gemm>(problem, target, {ops::Search::general});
      REQUIRE(bytes(std::ranges::min(general, {}, bytes)) <= bytes(ops::default_plan<ops::Gemm>(problem, target)));
    }
  }
}

TEST_CASE("the planner expects about as many tiles as rows that are routed at random need", "[ops]") {
  std::mt19937 random(4);
  constexpr int groups = 256;
  for (const int mean : {1, 10, 90, 128, 200, 256, 1000}) {
    std::vector<std::int64_t> sizes(groups);
    for (int row = 0; row < groups * mean; ++row) ++sizes[random() % groups];
    const auto problem = ops::read_problem<ops::Gemm>(
        fmt::format("grouped_gemm groups={} m={} n=8 k=8 dtype=bf16", groups, groups * mean));
    for (const std::int64_t side : {16, 64, 128}) {
      CAPTURE(mean, side);
      std::int64_t tiles = 0;
      for (const std::int64_t size : sizes) tiles += ceil_div(size, side);
      CHECK(10 * std::abs(ops::grouped_tiles(problem, side) - tiles) <= tiles);
    }
  }
}

TEST_CASE("a batch-invariant product never divides k, as others do", "[ops]") {
  std::mt19937 random(3);
  const auto divides = [](const std::string& line, const Target& target) {
    const ops::GemmPlan plan = ops::default_plan<ops::Gemm>(ops::read_problem<ops::Gemm>(line), target);
    return plan.split > 1 || plan.parts > 1;
  };
  int others = 0;
  for (int round = 0; round < 300; ++round) {
    const std::string line = random_line(random);
    for (const Target& target : all_targets()) {
      INFO(line << " on " << target.name());
      REQUIRE_FALSE(divides(line + " batch_invariant=1", target));
      others += divides(line, target) ? 1 : 0;
    }
  }
  CHECK(others > 0);
}

TEST_CASE("a compact line needs the kernels and the scratch of all its problems", "[ops]") {
  const std::string line =
      GENERATE("gemm m=1..600 n=4090..4100 k=4096 dtype=bf16", "softmax rows=1..3 cols=1..3000 dtype=bf16",
               "attention batch=1..9 heads=32 kv_heads=8 q=1..700 kv=8192 dim=128 dtype=bf16 ragged=q page=16");
  const Target target = Target::named("sm_90a");
  const std::vector<Problem> all = Problem::parse(line), compact = Problem::parse(line, Ranges::compact);
  REQUIRE((all.size() > 4096 && compact.size() == 1));
  const auto names = [&](const std::vector<Problem>& problems) {
    std::vector<std::string> found;
    for (const Kernel& kernel : distinct_kernels(problems, target)) found.push_back(kernel.name());
    return found;
  };
  CHECK(names(compact) == names(all));
  std::size_t most = 0;
  for (const Problem& problem : all) most = std::max(most, problem.scratch_bytes(target));
  CHECK(compact[0].scratch_bytes(target) == most);
  CHECK(names(Problem::parse(compact[0].line())) == names(all));
}

TEST_CASE("a line of millions of problems stays compact, and a bad value within it is named", "[ops]") {
  const auto problems = Problem::parse(
      "attention batch=1..256 heads=32 kv_heads=8 q=1..8192 kv=8192 dim=128 dtype=bf16 ragged=q page=16");
  CHECK(problems.size() == 1);
  const auto uneven = Problem::parse("\ntop_k cols=8..200 k=1..200 dtype=f32", Ranges::compact);
  CHECK_FAILS(uneven.at(0).kernels(Target::named("sm_90a")), "line 2:", "k is 9, but a row has only 8");
}

TEST_CASE("a bundle's lines may stand for more problems than one list", "[ops]") {
  const test::Folder folder;
  const std::string lines = "softmax rows=1..9000000 cols=8 dtype=f32\nsoftmax rows=1..9000000 cols=8 dtype=f16\n";
  CHECK(Problem::read(folder.write("all", cache::encode(cache::Bundle{"0.2.0", "", lines, {}, {}}))).size() == 2);
  CHECK_FAILS(Problem::parse(lines), "line 2:", "more than 16777216 problems");
}

TEST_CASE("lists that were joined read as one, whatever byte-order marks they have", "[ops]") {
  const std::string list = "\xEF\xBB\xBFgemm m=1 n=8 k=8 dtype=bf16\r\n";
  CHECK(lines_of(Problem::parse(list + list)) == std::vector<std::string>(2, "gemm m=1 n=8 k=8 dtype=bf16"));
}
