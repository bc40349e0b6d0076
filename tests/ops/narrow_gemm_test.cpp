// The checks and problem lines of 8-bit, grouped and emulated products, and of quantize.
#include "support/mock_call.hpp"
#include "support/sandbox.hpp"

namespace {

using namespace tilemint;

struct Narrow : test::MockCall {
  Tensor a = make({64, 512}, DType::e4m3);
  Tensor b = make({256, 512}, DType::e4m3).transposed();
  Tensor out = make({64, 256});

  Tensor floats(Dims extents) { return make(extents, DType::f32); }
  std::string scaled(const Tensor& left, const Tensor& right) {
    const std::string line = gemm_problem(a, b, out, {.scale_a = left, .scale_b = right}).line();
    CHECK(Problem::parse(line).at(0).line() == line);
    return line.substr(std::string_view("gemm m=64 n=256 k=512 dtype=e4m3 ").size());
  }
};

}  // namespace

TEST_CASE("8-bit floats round to nearest even and saturate, and scales round upwards", "[ops]") {
  for (int bits = 0; bits < 126; ++bits) {
    e4m3 low, high;
    low.bits = static_cast<std::uint8_t>(bits);
    high.bits = static_cast<std::uint8_t>(bits + 1);
    CHECK(low == std::ldexp(bits < 8 ? bits : 8 + bits % 8, std::max(bits / 8, 1) - 10));
    CHECK(e4m3(-low).bits == (bits | 0x80));
    CHECK(e4m3((low + high) / 2).bits == bits + bits % 2);
  }
  CHECK(e4m3(INFINITY) == 448);
  CHECK(e5m2(-1e9F) == -57344);
  CHECK(e5m2(0x1.8p-16F) == 0x1p-15F);
  CHECK(std::isnan(e4m3(NAN) + 0));
  CHECK(std::isnan(e5m2(NAN) + 0));
  CHECK(e8m0(1.0001F) == 2);
  CHECK(e8m0(0.25F) == 0.25F);
  CHECK(e8m0(0.0F) == 0x1p-127F);
  CHECK(std::isnan(e8m0(INFINITY) + 0));
}

TEST_CASE_METHOD(Narrow, "the format of the scales follows from their extents and type", "[ops]") {
  CHECK(scaled(floats({}), floats({})) == "scale_a=tensor scale_b=tensor");
  CHECK(scaled(floats({64, 1}), floats({256})) == "scale_a=row scale_b=column");
  CHECK(scaled(floats({64, 4}), floats({4, 2})) == "scale_a=1x128 scale_b=128x128");
  CHECK(scaled(floats({}), floats({4, 256})) == "scale_a=1x128 scale_b=128x1");
  const Tensor exponents = make({64, 16}, DType::e8m0);
  CHECK(scaled(exponents, make({256, 16}, DType::e8m0).transposed()) == "scale_a=mx scale_b=mx");
  CHECK(scaled(exponents, make({16, 256}, DType::e8m0)) == "unaligned=s scale_a=mx scale_b=mx");
}

TEST_CASE("a line with small blocks of scales is the problem of such a call", "[ops]") {
  const auto floats = [](Dims extents) { return Tensor(nullptr, DType::f32, extents); };
  for (const std::int64_t k : {128, 256}) {
    for (const std::int64_t n : {1, 128, 256}) {
      for (const std::int64_t width : {1, 128}) {
        const Problem call = gemm_problem(
            Tensor(nullptr, DType::e4m3, {8, k}), Tensor(nullptr, DType::e4m3, {n, k}).transposed(), floats({8, n}),
            {.scale_a = floats({8, k / 128}), .scale_b = floats({k / 128, (n + width - 1) / width})});
        const std::string line = "gemm m=8 dtype=e4m3 out=f32 scale_a=1x128 scale_b=128x" + std::to_string(width) +
                                 " k=" + std::to_string(k) + " n=" + std::to_string(n) +
                                 (n == 1 ? " out_layout=t" : "");
        CHECK(Problem::parse(line).at(0).line() == call.line());
      }
    }
  }
}

TEST_CASE("a batch is not folded into rows whose scales would lie too far apart", "[ops]") {
  const auto line = [](std::int64_t stride) {
    return gemm_problem(Tensor(nullptr, DType::e4m3, {2, 1, 256}), Tensor(nullptr, DType::e4m3, {256, 64}),
                        Tensor(nullptr, DType::f32, {2, 1, 64}),
                        {.scale_a = Tensor(nullptr, DType::f32, {2, 1, 2}, {stride, 2, 1}),
                         .scale_b = Tensor(nullptr, DType::f32, {2, 1})})
        .line();
  };
  CHECK(line(2).starts_with("gemm m=2 "));
  CHECK(line(1 << 29).starts_with("gemm m=1 "));
}

TEST_CASE_METHOD(Narrow, "gemm refuses scales that fit no format, and says which would", "[ops]") {
  CHECK_FAILS(scaled(floats({4}), floats({})), "scale_a is 4,", "it must be 64x1");
  CHECK_FAILS(scaled(floats({64, 3}), floats({})), "scale_a is 64x3,", "1x1, 64x1 or 64x4");
  CHECK_FAILS(scaled(Tensor(nullptr, DType::f32, {64, 4}, {1, 1 << 29}), floats({})), "strides of scale_a", "2^29");
  CHECK_FAILS(scaled(floats({63, 1}), floats({})), "scale_a is 63x1", "the 64 of a");
  CHECK_FAILS(scaled(floats({64, 4}), floats({2, 4})), "scale_b is 2x4", "4x2 or 4x256");
  CHECK_FAILS(scaled(floats({3, 64, 1}), floats({})), "does not broadcast");
  CHECK_FAILS(scaled(make({}), floats({})), "scale_a is bf16");
  CHECK_FAILS(scaled(make({64, 4}, DType::e8m0), make({16, 256}, DType::e8m0)), "must end in 64x16");
  CHECK_FAILS(gemm(stream, a, b, out, {.scale_a = floats({64, 4})}), "both scale_a and scale_b");
  CHECK_FAILS(gemm(stream, a, b, out, {.gate = b, .scale_b = floats({})}), "a scale_gate is needed");
  CHECK_FAILS(gemm(stream, a, b, out, {.scratch_limit = 1 << 30}), "scratch_limit needs emulate");
  CHECK_FAILS(gemm(stream, a, b, out, {.scale_gate = floats({})}), "only then");
  CHECK_FAILS(gemm(stream, out, make({256, 8}), make({64, 8}), {.scale_a = floats({})}), "these are bf16");
  CHECK_FAILS(gemm(stream, a, make({512, 256}, DType::i8), out), "a is e4m3 but b is i8");
  CHECK_FAILS(Problem::parse("gemm m=8 n=8 k=8 dtype=i8 out=i32 epilogue=relu"), "an i32 output gets the exact sums");
  CHECK_FAILS(Problem::parse("gemm m=8 n=8 k=8 dtype=e4m3 scale_a=mx"), "scale_a=mx does not go with scale_b=none");
  CHECK_FAILS(Problem::parse("gemm m=8 n=8 k=8 dtype=i8 scale_a=mx scale_b=mx"), "e8m0 scales are for");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Narrow, "grouped_gemm refuses tensors that do not fit together", "[ops]") {
  const Tensor weights = make({3, 512, 256}, DType::e4m3), offsets = make({4}, DType::i32);
  CHECK_FAILS(grouped_gemm(stream, a, b, offsets, out), "grouped_gemm: b has 2 dimensions", "[groups, k, n]");
  CHECK_FAILS(grouped_gemm(stream, a, weights, make({3}, DType::i32), out), "offsets must be 4 long");
  CHECK_FAILS(grouped_gemm(stream, a, weights, floats({4}), out), "offsets is f32");
  CHECK_FAILS(grouped_gemm(stream, a, weights, offsets, make({64, 8})), "grouped_gemm:", "must end in 64x256");
  CHECK_FAILS(grouped_gemm(stream, a, weights, offsets, out, {.bias = make({3, 256})}), "[groups, m, n], 3x64x256");
  const std::array<std::int32_t, 4> on_host{};
  CHECK_FAILS(grouped_gemm(stream, a, weights, Tensor(on_host.data(), {4}), out), "offsets is in host memory");
  grouped_gemm(stream, a, weights.slice(0, 0, 0), offsets.slice(0, 0, 1), out);
  CHECK(launches() == 0);
  CHECK(grouped_gemm_problem(a, weights, offsets, out).line() ==
        "grouped_gemm groups=3 m=64 n=256 k=512 dtype=e4m3 layout=nn");
}

TEST_CASE("every kind of product has a plan on every target", "[ops]") {
  for (const std::string types :
       {"bf16", "tf32", "f32", "f64", "i8 out=f32", "e4m3", "e5m2 fast_sums=1", "e4m3 scale_a=row scale_b=column",
        "i8 scale_a=1x128 scale_b=128x128", "e4m3 scale_a=1x128 scale_b=128x1", "e4m3 scale_a=mx scale_b=mx"}) {
    for (const std::string call :
         {"gemm m=3", "gemm m=3000", "grouped_gemm groups=9 m=3", "grouped_gemm groups=9 m=9000"}) {
      for (const std::string layout : {"", " layout=tn", " out_layout=t"}) {
        for (const std::string epilogue : {"none", "alpha+beta:f64+bias+gate_bias+swiglu+residual:f64"}) {
          const std::string line = call + " n=300 k=500 dtype=" + types + layout + " epilogue=" + epilogue;
          CAPTURE(line);
          for (const char* target : {"sm_86", "sm_90a", "sm_100", "sm_120"})
            CHECK_FALSE(Problem::parse(line).at(0).kernels(Target::named(target)).empty());
        }
      }
    }
  }
}

TEST_CASE("an emulated product keeps within its limit of scratch, or says what it needs", "[ops]") {
  const Target target = Target::named("sm_90a");
  const auto bytes = [&](const std::string& fields) {
    return Problem::parse("gemm dtype=f64 emulate=1 " + fields).at(0).scratch_bytes(target);
  };
  for (const std::string shape : {"m=16384 n=16384 k=16384", "m=3 n=70001 k=999", "m=300 n=300 k=90000000"}) {
    CHECK(bytes(shape) <= std::size_t{4} << 30);
    CHECK(bytes(shape + " scratch_limit=100MB") <= 100'000'000);
    CHECK(bytes(shape + " scratch_limit=100MB") > 40'000'000);
    CHECK_FAILS(bytes(shape + " scratch_limit=1M"), "scratch_limit is 1048576", "needs at least");
  }
  CHECK_FAILS(bytes("m=8 n=8 k=8 scratch_limit=lots"), "scratch_limit is 'lots'");
  CHECK_FAILS(bytes("m=8 n=8 k=8 batch_invariant=1"), "cannot be batch_invariant");
  CHECK_FAILS(bytes("m=8 n=8 k=8 epilogue=swiglu"), "a gate cannot be emulated");
  CHECK_FAILS(Problem::parse("gemm m=8 n=8 k=8 dtype=f16 emulate=1"), "only f64 and f32 are emulated");
  CHECK_FAILS(Problem::parse("gemm m=8 n=8 k=8 dtype=tf32 emulate=1"), "tf32 gives it up");
}

TEST_CASE("a product is emulated only where that is faster, or where the native one needs too much scratch", "[ops]") {
  const test::Setting usual("emulation", "performant");
  const auto is_emulated = [](const std::string& fields, std::string_view target = "sm_90a") {
    const auto kernels = Problem::parse("gemm emulate=1 " + fields).at(0).kernels(Target::named(target));
    return std::ranges::any_of(kernels,
                               [](const Kernel& one) { return test::contains(one.name(), {"choose_moduli"}); });
  };
  CHECK_FALSE(is_emulated("m=2048 n=2048 k=2048 dtype=f64"));
  CHECK(is_emulated("m=4096 n=4096 k=4096 dtype=f64"));
  CHECK_FALSE(is_emulated("m=30000 n=30000 k=256 dtype=f64"));
  CHECK_FALSE(is_emulated("m=512 n=512 k=512 dtype=f32"));
  CHECK(is_emulated("m=2048 n=2048 k=2048 dtype=f32"));
  CHECK(is_emulated("m=1024 n=1024 k=1024 dtype=f64", "sm_89"));
  CHECK(is_emulated("m=64 n=64 k=999999 dtype=f64 scratch_limit=100M"));
}

TEST_CASE_METHOD(Narrow, "an emulated product is planned once, also with more launches than a replay keeps", "[ops]") {
  const std::int64_t batch = GENERATE(1, 100);
  const Tensor x = make({batch, 16, 16}, DType::f32), product = make({batch, 16, 16}, DType::f32);
  gemm(stream, x, x, product, {.emulate = true});
  const test::Log log("debug");
  for (int i = 0; i < 3; ++i) gemm(stream, x, x, product, {.emulate = true});
  CHECK(log.count(" emulated") == 1);
}

TEST_CASE_METHOD(Narrow, "quantize refuses types and scales that do not fit its format", "[ops]") {
  const Tensor x = make({64, 512});
  CHECK_FAILS(quantize(stream, x, ScaleFormat::block_1x128, a, floats({64, 1})), "format 1x128 must be 64x4",
              "are 64x1");
  CHECK_FAILS(quantize(stream, x, ScaleFormat::mx, a, floats({64, 16})), "scales is f32, but must be e8m0");
  CHECK_FAILS(quantize(stream, x, ScaleFormat::row, make({64, 512}), floats({64, 1})), "out is bf16");
  CHECK_FAILS(quantize(stream, a, ScaleFormat::row, a, floats({64, 1})), "x is e4m3");
  CHECK_FAILS(quantize(stream, make({512}), ScaleFormat::row, a, floats({1})), "x has 1 dimensions");
  CHECK_FAILS(quantize(stream, x, ScaleFormat::tensor, b, floats({})), "out must be 64x512");
  CHECK(launches() == 0);
}
