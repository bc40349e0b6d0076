#include "base/stopwatch.hpp"
#include "support/catch.hpp"
#include "support/sandbox.hpp"
#include "tilemint/tilemint.hpp"

using namespace tilemint;

namespace {

const std::string clean = "gemm m=1 n=8 k=16 dtype=bf16 layout=nn batch_invariant=1 epilogue=bias:f32:column+gelu";

}  // namespace

TEST_CASE("a line as people type it reads like a clean one", "[ops]") {
  const std::string rest = "layout=nn batch_invariant=1 epilogue=bias:f32:column+gelu";
  const std::string typed = GENERATE_COPY(
      as<std::string>{}, "gemm m=1, n=8, k=16, dtype=bf16, " + rest, "gemm,m=1,n=8,k=16,dtype=bf16," + rest + ",,",
      "gemm;m=1;n=8;k=16;dtype=bf16;" + rest, "  gemm\tm = 1\tn= 8 k =16 , dtype\t=\tbf16 " + rest,
      "GEMM M=1 N=8 K=16 DType=BFloat16 Layout=NN Batch_Invariant=True EPILOGUE=Bias:F32:Column,GELU",
      "\"gemm m=1, n=8, k=16, dtype=bf16, " + rest + "\",",
      "gemm\xC2\xA0m=1 n=8 k=16 dtype=bf16 " + rest + "\r\n,,,\r\n");
  const auto problems = Problem::parse(typed);
  REQUIRE(problems.size() == 1);
  CHECK(problems[0].line() == clean);
}

TEST_CASE("a list in UTF-16 of either order reads like a clean one", "[ops]") {
  const test::Folder folder;
  const bool is_big = GENERATE(false, true);
  std::string bytes = is_big ? "\xFE\xFF" : "\xFF\xFE";
  for (const char c : "\r\n" + clean + "\r\n") bytes += is_big ? std::string{'\0', c} : std::string{c, '\0'};
  CHECK(Problem::read(folder.write("list.txt", bytes)).at(0).line() == clean);
}

TEST_CASE("what is ambiguous in a list is an error with its line", "[ops]") {
  const auto parse = [](const std::string& fields) {
    return Problem::parse(clean + "\n\ngemm n=8 k=8 dtype=f16 " + fields);
  };
  CHECK_FAILS(parse("m=4,096"), "line 3:", "m is '4,096'");
  CHECK_FAILS(parse("m=4 096"), "line 3:", "'096' is not a field");
  CHECK_FAILS(parse("m=1, 2"), "'2' is not a field");
  CHECK_FAILS(parse("m= batch=2"), "m has no value");
  CHECK_FAILS(parse("m=1 M=2"), "m is given twice");
  CHECK_FAILS(parse("m=4k"), "m is '4k'");
  CHECK_FAILS(parse("m=1 batch_invariant=2"), "invariant is '2'");
  CHECK_FAILS(Problem::parse("m=1 n=1"), "starts with the name of an operation");
}

TEST_CASE("code keeps its commas, signs and letter case through a line", "[ops]") {
  const Tensor x(nullptr, DType::f16, {8, 8});
  const std::string definitions = GENERATE(as<std::string>{}, "int A=1,b=2;", "=,", "f(a,b==c)", "a,\tb = \"#..\"");
  const Epilogue epilogue("fmaxf(value,Low)", {"Low"}, {.definitions = definitions});
  const std::array<Argument, 1> low{0.5};
  const std::string line = gemm_problem(x, x, x, {.epilogue = epilogue, .extras = low}).line();
  CHECK(Problem::parse(line).at(0).line() == line);
}

TEST_CASE("lists and sources beyond the limits are refused at once", "[ops]") {
  const test::Folder folder;
  const Stopwatch stopwatch;
  std::string many;
  for (int i = 0; i < 1100; ++i) many += "gemm m=1..16000 n=8 k=8 dtype=f16\n";
  CHECK_FAILS(Problem::parse(many), "line 1049:", "more than 16777216 problems");
  CHECK_FAILS(Problem::parse(many, Ranges::expanded), "line 66:", "more than 1048576 problems");
  const auto huge = folder.write("huge", "");
  std::filesystem::resize_file(huge, std::uint64_t{1} << 33);
  CHECK_FAILS(Problem::read(huge), "the limit is 256 MiB");
  CHECK_FAILS(Template::from_file(huge), "the limit is 64 MiB");
  CHECK_FAILS(import_bundle(huge), "it is not a bundle");
  CHECK(stopwatch.milliseconds() < 2000);
}

TEST_CASE("code that is not text is refused when its line is read", "[ops]") {
  const auto read = [](const std::string& fields) { return Problem::parse("gemm m=8 n=8 k=8 dtype=f16 " + fields); };
  CHECK_FAILS(read("expression=value%002"), "the code of an epilogue is not text", "zero byte");
  CHECK_FAILS(read("expression=%FF%FEv%00"), "zero byte");
  CHECK_FAILS(read("expression=value definitions=%00"), "`definitions`", "zero byte");
  CHECK_FAILS(read("expression=value link=source:a%00b"), "zero byte");
  CHECK_FAILS(read("expression=value link=ptx:"), "is empty");
  CHECK_FAILS(Problem::parse("map cols=8 dtype=f32 expression=%00"), "zero byte");
  CHECK_NOTHROW(read("expression=value link=ptx:a%00;lto_ir:%00").at(0).kernels(Target::named("sm_90a")));
}
