#include <cstring>
#include <functional>

#include "gpu/gemm_case.hpp"
#include "ops/gemm/reference.hpp"
#include "support/parallel.hpp"
#include "support/plans.hpp"

using namespace test;
using namespace tilemint;

namespace {

void prepare_all(const std::vector<Problem>& problems) {
  in_parallel(problems.size(), [&](std::size_t i) { problems[i].prepare(stream()); });
}

using PlanFilter = bool (*)(const ops::GemmPlan&);

/// The candidates for a call, or those that are `wanted`, compiled and loaded.
std::vector<ops::GemmPlan> prepared_candidates(const ops::GemmProblem& problem, ops::Search search = {},
                                               PlanFilter wanted = nullptr) {
  auto plans = candidates<ops::Gemm>(problem, stream().target(), search);
  if (wanted != nullptr) std::erase_if(plans, std::not_fn(wanted));
  in_parallel(plans.size(), [&](std::size_t i) {
    for (const Kernel& kernel : footprint<ops::Gemm>(problem, plans[i], stream().target()).kernels())
      kernel.prepare(stream().device());
  });
  return plans;
}

/// Runs each of those plans, and checks so many samples of its result.
void check_plans(const std::string& line, int samples, ops::Search search = {}, PlanFilter wanted = nullptr) {
  ops::Gemm::Reference sample(ops::read_problem<ops::Gemm>(line), stream());
  sample.with_arguments([&](const auto& call) {
    const ops::GemmProblem problem = ops::Gemm::describe(call).problem;
    for (const ops::GemmPlan& plan : prepared_candidates(problem, search, wanted)) {
      CAPTURE(line, plan.name());
      sample.poison();
      ops::run_plan<ops::Gemm>(stream(), call, plan);
      sample.download();
      CHECK(sample.sampled_error(samples) <= 1);
    }
  });
}

}  // namespace

TEST_CASE("gemm is right on random shapes, strides, offsets, types and epilogues") {
  std::deque<GemmCase> cases;
  for (std::uint64_t seed = 0; seed < 160; ++seed) cases.push_back(random_case(seed));
  run_all(cases);
}

TEST_CASE("every candidate plan gives the right result") {
  const std::string line = GENERATE(
      as<std::string>{}, "gemm m=300 n=1000 k=1096 dtype=bf16", "gemm m=2600 n=4200 k=200 dtype=bf16",
      "gemm m=137 n=523 k=2100 dtype=f16 out=f32 layout=tn batch=2 epilogue=beta+bias+gelu",
      "gemm m=70 n=600 k=800 dtype=bf16 epilogue=swiglu", "gemm m=200 n=300 k=600 dtype=tf32",
      "gemm m=200 n=300 k=600 dtype=tf32 layout=nn", "gemm m=200 n=300 k=600 dtype=f32",
      "gemm m=200 n=300 k=600 dtype=f32 layout=nn", "gemm m=200 n=300 k=600 dtype=f64 layout=tn",
      "gemm m=300 n=1000 k=2200 dtype=i8",
      "gemm m=300 n=1000 k=2200 dtype=e4m3 b_dtype=e5m2 scale_a=row scale_b=tensor",
      "gemm m=300 n=1000 k=2200 dtype=e4m3 scale_a=1x128 scale_b=128x128",
      "gemm m=70 n=600 k=800 dtype=e4m3 scale_a=1x128 scale_b=128x128 epilogue=swiglu",
      "gemm m=70 n=600 k=2200 dtype=e4m3 scale_a=mx scale_b=mx", "grouped_gemm groups=5 m=900 n=600 k=520 dtype=bf16",
      "grouped_gemm groups=70 m=90 n=600 k=640 dtype=e4m3 scale_a=1x128 scale_b=128x128");
  check_plans(line, 300);
}

TEST_CASE("ping-pong and double-buffered plans are right for any number of steps, and of tiles in a block") {
  const std::string kind =
      GENERATE(as<std::string>{}, "gemm dtype=bf16 epilogue=bias+gelu", "gemm dtype=f16 epilogue=swiglu unaligned=o",
               "gemm dtype=e4m3 scale_a=1x128 scale_b=128x128", "grouped_gemm groups=9 dtype=bf16",
               "grouped_gemm groups=9 dtype=e4m3 scale_a=1x128 scale_b=128x128");
  for (const char* const sizes : {" m=100 n=304 k=0", " m=100 n=304 k=2304", " m=2100 n=1200 k=64",
                                  " m=2100 n=2608 k=256", " m=3000 n=3600 k=384", " m=2100 n=2608 k=1152"}) {
    check_plans(kind + sizes, 1000, {ops::Search::wide}, [](const ops::GemmPlan& plan) {
      return plan.tiling.overlap != ops::Overlap::none && plan.tiling.n % 64 == 0 && plan.split <= 2 && plan.parts == 1;
    });
  }
}

TEST_CASE("large and awkward products are right") {
  const auto problems = Problem::parse(R"(
      gemm m=4096 n=4096 k=4096 dtype=bf16
      gemm m=2048 n=2048 k=2048 dtype=f16 layout=nn
      gemm m=2048 n=2048 k=2048 dtype=f16 layout=tt
      gemm m=2048 n=2048 k=2048 dtype=bf16 layout=tn out_layout=t
      gemm m=1000 n=999 k=1001 dtype=bf16
      gemm m=512 n=50257 k=768 dtype=bf16 epilogue=bias
      gemm m=256 n=256 k=65536 dtype=bf16
      gemm m=1 n=4096 k=4096 dtype=bf16
      gemm m=2048 n=2048 k=1024 dtype=tf32 layout=tn
      gemm m=2048 n=2048 k=1024 dtype=f32
      gemm m=4096 n=4096 k=4096 dtype=e4m3 scale_a=tensor scale_b=tensor fast_sums=1
      gemm m=4096 n=4096 k=4096 dtype=e4m3 scale_a=mx scale_b=mx
      gemm m=1000 n=999 k=1001 dtype=i8 layout=tn
      gemm m=2048 n=2048 k=2048 dtype=f64 emulate=1
      grouped_gemm groups=128 m=8192 n=1536 k=256 dtype=f16 layout=nn epilogue=bias+swiglu
      grouped_gemm groups=3 m=2000 n=500 k=330 dtype=e4m3 scale_a=mx scale_b=mx epilogue=swiglu
      grouped_gemm groups=5000 m=300 n=64 k=64 dtype=bf16 offsets=i64
      quantize rows=1000 cols=50257 dtype=bf16 format=row
      gemm m=16 n=16 k=16 batch=65536 dtype=f16)");
  prepare_all(problems);
  for (const Problem& problem : problems) {
    CAPTURE(problem.line());
    CHECK(problem.run(stream()).error <= 1);
  }
}

TEST_CASE("tensors of more than 2^31 elements are addressed correctly", "[large]") {
  constexpr std::int64_t rows = (std::int64_t{1} << 25) + 77;
  constexpr std::int64_t tail = 200;
  const std::int64_t width = GENERATE(72, 67);  // the second is repacked, and stored by hand
  GemmCase last_rows = dense_case(tail, width, width);
  last_rows.upload();
  Buffer<bf16> a(stream(), rows * width);
  Buffer<bf16> out(stream(), rows * width);
  a.fill(bf16(0.0F));
  out.fill(bf16(NAN));
  const std::size_t tail_bytes = tail * width * sizeof(bf16);
  copy_bytes(stream(), a.data() + (rows - tail) * width, last_rows.tensor(0).data(), tail_bytes);
  gemm(stream(), a.view({rows, width}), last_rows.tensor(1), out.view({rows, width}));
  copy_bytes(stream(), last_rows.tensor(2).data(), out.data() + (rows - tail) * width, tail_bytes);
  last_rows.check();
}

TEST_CASE("edge cases of shape and pointer give the right result", "[sanitize]") {
  SECTION("k = 0 writes zeros, or the epilogue of zero") {
    GemmCase test = dense_case(70, 40, 0);
    test.run();
    test.bias = dense_case(1, 1, 40).a;
    test.run();
  }
  SECTION("a pointer moved by one element after an aligned call") {
    GemmCase test = dense_case(100, 72, 64);
    test.run();
    std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp)
    test.a = AnyArray(DType::bf16, {100, 64}, {}, 1);
    test.a.randomize(random);
    test.out = AnyArray(DType::bf16, {100, 72}, {}, 1);
    test.run();
  }
  SECTION("an output that is a slice of odd width") {
    GemmCase test = dense_case(130, 77, 64);
    test.out = AnyArray(DType::bf16, {130, 77}, {128, 1});
    test.run();
  }
  SECTION("beta = 0 does not read c") {
    GemmCase test = dense_case(64, 64, 64);
    test.c = AnyArray(DType::bf16, {64, 64});
    test.options.beta = 0;
    test.run();
  }
  SECTION("few tiles and a long k") {
    dense_case(5, 200, 4000).run();
    dense_case(24, 24, 30000).run();
  }
}

TEST_CASE("a repeated call follows its tensors to new addresses, and is checked again", "[sanitize]") {
  const std::int64_t m = GENERATE(8, 200);
  std::deque<GemmCase> cases;
  for (int i = 0; i < 3; ++i) {
    GemmCase& test = cases.emplace_back(dense_case(m, 256, 256));
    std::mt19937_64 random(i);
    test.bias = AnyArray(DType::f32, {256});
    for (AnyArray* array : {&test.a, &test.b, &*test.bias}) array->randomize(random);
    test.run();
  }
  const GemmCase& last = cases.back();
  CHECK_FAILS(gemm(stream(), last.tensor(0), last.tensor(1), last.tensor(0), last.options),
              "out is written, but shares memory with a");
}

TEST_CASE("the output may be exactly c or the residual", "[sanitize]") {
  GemmCase test = dense_case(150, 264, GENERATE(64, 4096));
  test.out = dense_case(150, 1, 264).a;
  test.c = test.residual = test.out;
  test.options.beta = 0.5F;
  test.upload();
  test.options.c = test.options.residual = test.tensor(2);
  test.launch();
  test.check();
}

TEST_CASE("an expression sees its coordinates and extras, and can call a linked function") {
  const std::int64_t m = GENERATE(3, 300);
  GemmCase test = dense_case(m, 200, m == 3 ? 8192 : 64, DType::f16, DType::f32);
  std::mt19937_64 random(2);  // NOLINT(cert-msc51-cpp)
  std::array arrays{AnyArray(DType::f32, {200}), AnyArray(DType::i32, {m, 1}), AnyArray(DType::f16, {m, 200})};
  std::deque<OnGpu> copies;
  std::vector<Tensor> tensors;
  for (AnyArray& array : arrays) {
    array.randomize(random);
    tensors.push_back(copies.emplace_back(array).tensor());
  }
  const std::vector<Argument> extras{tensors[0], tensors[1], tensors[2], 0.5, 7};
  const bool linked = GENERATE(false, true);
  const std::string twice = "extern \"C\" __device__ float twice(float x)";
  const CodeOptions definitions = linked ? CodeOptions{twice + ";", {{.code = twice + "{ return 2 * x; }"}}}
                                         : CodeOptions{twice + "{ return 2 * x; }"};
  test.options.epilogue = Epilogue("twice(value) + across + down + each * scale + (row + 3 * col) % period",
                                   {"across", "down", "each", "scale", "period"}, definitions);
  test.options.extras = extras;
  test.upload();
  test.launch();
  test.copies[2].download();
  check_elements(test.out, [&](const Sizes& at) {
    const Near sum = test.reference(at);
    const double rest =
        arrays[0](at[1]) + arrays[1](at[0], 0) + arrays[2].get(at) / 2 + static_cast<double>((at[0] + 3 * at[1]) % 7);
    return Near{2 * sum.value + rest, 3 * sum.slack + 0x1p-15};
  });
}

TEST_CASE("batch_invariant gives each row the same bits under every plan and row count") {
  const std::string epilogue = GENERATE("none", "alpha+bias+silu");
  ops::Gemm::Reference sample(
      ops::read_problem<ops::Gemm>("gemm m=700 n=520 k=3000 dtype=bf16 out=f32 batch_invariant=1 epilogue=" + epilogue),
      stream());
  const auto first_rows = [&](std::int64_t m, const ops::GemmPlan* plan) {
    Buffer<float> out(stream(), m * 520);
    const Tensor a = sample.tensor(ops::slot::a).slice(-2, 0, m);
    const Tensor result = out.view({1, 1, m, 520});
    if (plan == nullptr) gemm(stream(), a, sample.tensor(ops::slot::b), result, sample.options());
    if (plan != nullptr)
      ops::run_plan<ops::Gemm>(stream(), ops::GemmArguments{a, sample.tensor(ops::slot::b), result, sample.options()},
                               *plan);
    return out.to_host();
  };
  const ops::GemmArguments whole{sample.tensor(ops::slot::a), sample.tensor(ops::slot::b),
                                 sample.tensor(ops::slot::out), sample.options()};
  const auto plans = prepared_candidates(ops::Gemm::describe(whole).problem);
  const std::vector<float> all = first_rows(700, nullptr);
  const auto agrees = [&](const std::vector<float>& part) {
    return std::memcmp(part.data(), all.data(), part.size() * sizeof(float)) == 0;
  };
  for (const ops::GemmPlan& plan : plans) CHECK(agrees(first_rows(700, &plan)));
  for (const std::int64_t m : {1, 17, 64, 300}) CHECK(agrees(first_rows(m, nullptr)));
}

TEST_CASE("a split product gives the same bits on every run") {
  GemmCase test = dense_case(GENERATE(4, 128), 256, 32768, DType::bf16, DType::f32);
  test.upload();
  const auto bits = [&] {
    test.launch();
    test.copies[2].download();
    return test.out.memory;
  };
  const auto first = bits();
  for (int run = 0; run < 20; ++run) CHECK((bits() == first));
}
