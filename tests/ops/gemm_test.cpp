#include <fmt/format.h>

#include "support/mock_call.hpp"
#include "support/sandbox.hpp"

namespace {

using namespace tilemint;

/// Calls that launch share one shape, to compile little.
struct Product : test::MockCall {
  Tensor a = make({64, 64});
  Tensor b = make({64, 64}).transposed();
  Tensor out = make({64, 64});
};

}  // namespace

TEST_CASE_METHOD(Product, "gemm refuses shapes and types that do not match, with their values", "[ops]") {
  CHECK_FAILS(gemm(stream, a, make({32, 64}), out), "a is 64x64 but b is 32x64");
  CHECK_FAILS(gemm(stream, a, b, make({64, 32})), "must end in 64x64", "64x32");
  CHECK_FAILS(gemm(stream, make({64}), b, out), "a has 1 dimensions");
  CHECK_FAILS(gemm(stream, make({3, 64, 64}), b, make({2, 64, 64})), "3x64x64", "do not broadcast");
  CHECK_FAILS(gemm(stream, a, make({64, 64}, DType::f16), out), "a is bf16 but b is f16");
  CHECK_FAILS(gemm(stream, a, b, make({64, 64}, DType::i32)), "the output is i32");
  CHECK_FAILS(gemm(stream, make({64, 64}, DType::f64), make({64, 64}, DType::f64), out), "is bf16, but must be f64");
  CHECK_FAILS(gemm(stream, make({64, 64}, DType::i32), make({64, 64}, DType::i32), out), "the inputs are i32");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Product, "gemm refuses an epilogue whose parts do not fit", "[ops]") {
  CHECK_FAILS(gemm(stream, a, b, out, {.beta = 1}), "there is no c");
  CHECK_FAILS(gemm(stream, a, b, out, {.bias = make({63})}), "bias is 63", "64x64");
  CHECK_FAILS(gemm(stream, a, b, out, {.bias = make({64}, DType::i32)}), "bias cannot be of type i32");
  CHECK_FAILS(gemm(stream, a, b, out, {.gate = make({64, 32})}), "gate is 64x32");
  CHECK_FAILS(gemm(stream, a, b, out, {.gate_bias = make({64})}), "no gate");
  CHECK_FAILS(gemm(stream, a, b, out, {.epilogue = Epilogue("value * s", {"s"})}), "names 1 extras", "0 were given");
  CHECK_FAILS(gemm(stream, a, b, out, {.epilogue = Epilogue("value * mistyped")}), "mistyped", "undefined");
  CHECK_FAILS(Epilogue(" "), "empty");
  CHECK_FAILS(Epilogue("value", {"row"}), "cannot be called row");
  CHECK_FAILS(Epilogue("value", {"a b"}), "identifier");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Product, "gemm refuses a norm whose parts do not fit", "[ops]") {
  CHECK_FAILS(gemm(stream, a, b, out, {.norm_weight = make({63})}), "shape is 63", "64 columns");
  CHECK_FAILS(gemm(stream, a, b, out, {.norm_weight = make({1, 64})}), "shape is 1x64", "must be a vector");
  CHECK_FAILS(gemm(stream, a, b, out, {.norm_weight = make({64}, DType::i32)}), "norm_weight is i32");
  CHECK_FAILS(gemm(stream, a, b, out, {.norm_weight = make({64}), .norm_eps = -1}), "norm_eps is -1");
  CHECK_FAILS(gemm(stream, a, b, out, {.norm_zero_centered = true}), "no norm_weight");
  CHECK_FAILS(gemm(stream, a, b, out, {.norm_eps = 1e-5}), "norm_eps", "no norm_weight");
  CHECK_FAILS(gemm(stream, make({64, 64}, DType::e4m3), make({64, 64}, DType::e4m3), out, {.norm_weight = make({64})}),
              "a is e4m3");
  CHECK(launches() == 0);
}

TEST_CASE("weights are loaded early only if they are declared constant, and are not repacked", "[ops]") {
  const auto loads_early = [](const std::string& fields) {
    const auto kernels =
        distinct_kernels(Problem::parse("gemm n=4096 k=4096 dtype=bf16 " + fields), Target::named("sm_90a"));
    return std::ranges::any_of(kernels, [](const Kernel& one) { return test::contains(one.name(), {"Constants::"}); });
  };
  for (const std::string rows : {"m=1", "m=16", "m=128"}) {
    CHECK(loads_early(rows + " constant_weights=1"));
    CHECK(loads_early(rows + " constant_weights=1 weights=int4 group=128"));
    CHECK_FALSE(loads_early(rows + " norm=rms"));
    CHECK_FALSE(loads_early(rows + " constant_weights=1 unaligned=b"));
    CHECK_FALSE(loads_early(rows + " constant_weights=1 epilogue=swiglu unaligned=g"));
  }
}

TEST_CASE("a dense layer of a decode step has six launches", "[ops]") {
  for (const int batch : {1, 3, 16, 40, 128}) {
    const std::string product = fmt::format("gemm m={} dtype=bf16 constant_weights=1 ", batch);
    for (const std::string& line :
         {product + "n=6144 k=4096 norm=rms",
          fmt::format("rope_append_kv batch={} heads=32 kv_heads=8 tokens=1 dim=128 dtype=bf16", batch),
          fmt::format("attention batch={} heads=32 kv_heads=8 q=1 kv=1200 dim=128 key_lengths=1 dtype=bf16", batch),
          product + "n=4096 k=4096 epilogue=residual", product + "n=14336 k=4096 norm=rms epilogue=swiglu",
          product + "n=4096 k=14336 epilogue=residual"}) {
      INFO(line);
      CHECK(distinct_kernels(Problem::parse(line), Target::named("sm_90a")).size() == 1);
    }
  }
}

TEST_CASE_METHOD(Product, "gemm names the argument that is not on the stream's device", "[ops]") {
  const std::vector<bf16> on_host(4096);
  const Stream other{Device(1)};
  const Buffer<bf16> far(other, 4096);
  CHECK_FAILS(gemm(stream, Tensor(on_host.data(), {64, 64}), b, out), "a is in host memory");
  CHECK_FAILS(gemm(stream, a, far.view({64, 64}), out), "b is on device 1", "stream is on device 0");
  CHECK_FAILS(gemm(stream, a, b, Tensor(nullptr, DType::bf16, {64, 64})), "out is a null pointer");
  CHECK_FAILS(gemm(stream, a, b, out, {.bias = Tensor(on_host.data(), {64})}), "bias is in host memory");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Product, "gemm refuses an output that shares elements with an input or itself", "[ops]") {
  const Tensor tall = make({65, 64});
  CHECK_FAILS(gemm(stream, a, b, a), "out is written, but shares memory with a");
  CHECK_FAILS(gemm(stream, a, tall.slice(0, 0, 64), tall.slice(0, 1, 65)), "out is written, but shares memory with b");
  CHECK_FAILS(gemm(stream, a, b, out, {.residual = out.transposed()}), "residual, without being exactly");
  CHECK_FAILS(gemm(stream, a, b, Tensor(out.data(), DType::bf16, {64, 64}, {0, 1})), "its elements share memory");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Product, "the output may interleave with an input, or be exactly the residual", "[ops]") {
  const Tensor wide = make({64, 128});
  gemm(stream, wide.slice(1, 0, 64), b, wide.slice(1, 64, 128));
  gemm(stream, a, b, out, {.residual = out});
  CHECK(launches() == 2);
  CHECK(mock::last_launch().stream == stream.handle());
}

TEST_CASE_METHOD(Product, "an empty product with null pointers succeeds and launches nothing", "[ops]") {
  const auto nothing = [](Dims extents) { return Tensor(nullptr, DType::bf16, extents); };
  gemm(stream, nothing({0, 64}), b, nothing({0, 64}));
  gemm(stream, a, nothing({64, 0}), nothing({64, 0}));
  gemm(stream, nothing({0, 64, 64}), b, nothing({0, 64, 64}));
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Product, "with a k of 0, gemm still launches, to write the zeros", "[ops]") {
  gemm(stream, make({64, 0}), make({64, 0}).transposed(), out);
  CHECK(launches() == 1);
}

TEST_CASE_METHOD(Product, "with a beta of 0, c is not looked at, and with none it is refused", "[ops]") {
  gemm(stream, a, b, out, {.beta = 0, .c = Tensor(nullptr, DType::f32, {3})});
  CHECK_FAILS(gemm(stream, a, b, out, {.c = out}), "there is a c, but no beta");
  CHECK(launches() == 1);
}

TEST_CASE_METHOD(Product, "an unaligned input is repacked in scratch of exactly the reported size", "[ops]") {
  const Tensor shifted = make({64, 65}).slice(1, 1, 65);
  const std::size_t bytes = gemm_problem(shifted, b, out).scratch_bytes(stream.target());
  REQUIRE(bytes >= 8192);
  CHECK(gemm_problem(a, b, out).scratch_bytes(stream.target()) == 0);

  const RawBuffer scratch(stream, bytes + 16);
  void* const askew = static_cast<char*>(scratch.data()) + 16;
  CHECK_FAILS(gemm(stream, shifted, b, out, {.scratch = {scratch.data(), bytes - 1}}),
              "needs " + std::to_string(bytes));
  CHECK_FAILS(gemm(stream, shifted, b, out, {.scratch = {askew, bytes}}), "not aligned to 256");
  CHECK(launches() == 0);

  const std::size_t allocations = mock::counts().allocations;
  gemm(stream, shifted, b, out, {.scratch = {scratch.data(), bytes}});
  CHECK(launches() == 2);
  mock::fail_next("cuMemAllocFromPoolAsync", CUDA_ERROR_LAUNCH_FAILED);
  CHECK_NOTHROW(gemm(stream, shifted, b, out, {.scratch = {scratch.data(), bytes}}));
  CHECK_FAILS(gemm(stream, shifted, b, out), "cannot allocate", "CUDA_ERROR_LAUNCH_FAILED");
  gemm(stream, shifted, b, out);
  CHECK(mock::counts().allocations == allocations);
}

TEST_CASE_METHOD(Product, "repacking a large operand draws one warning for each problem, with the cure", "[ops]") {
  const test::Log log;
  const Tensor weights = make({2048, 2049}).slice(1, 1, 2049).transposed();
  gemm(stream, make({64, 65}).slice(1, 1, 65), b, out);
  gemm(stream, make({8, 2048}), make({2048, 2048}).transposed(), make({8, 2048}));
  CHECK(log.messages().empty());

  for (int call = 0; call < 3; ++call) {
    const Stream another{Device(0)};
    gemm(call == 0 ? stream : another, make({8, 2048}), weights, make({8, 2048}));
  }
  REQUIRE(log.messages().size() == 1);
  CHECK(test::contains(log.messages()[0], {"gemm m=8 n=2048 k=2048", "b (8 MiB) is repacked on every call",
                                           "second-to-last dimension (column-major) contiguous", "16 bytes"}));
  gemm(stream, make({7, 2048}), weights, make({7, 2048}));
  CHECK(log.count("gemm m=7 ") == 1);
}

TEST_CASE("a product of tf32 repacks only where neither operand is K-major, and then the smaller", "[ops]") {
  const auto repacked_bytes = [](const std::string& sizes, const std::string& layout) {
    const std::string line = "gemm k=4096 dtype=tf32 batch_invariant=1 " + sizes + " layout=" + layout;
    return Problem::parse(line).at(0).scratch_bytes(Target::named("sm_90a"));
  };
  CHECK(repacked_bytes("m=16 n=8192", "nn") == 0);
  CHECK(repacked_bytes("m=8192 n=16", "tt") == 0);
  CHECK(repacked_bytes("m=16 n=8192", "tn") == 16 * 4096 * 4);
  CHECK(repacked_bytes("m=8192 n=16", "tn") == 16 * 4096 * 4);
}

TEST_CASE("a call after prepare loads nothing", "[ops]") {
  const Stream stream{Device(1)};
  const Buffer<bf16> input(stream, 4096), output(stream, 4096);
  const Tensor a = input.view({64, 64});
  const std::size_t before = mock::counts().loads;
  Problem::parse("gemm m=64 n=64 k=64 dtype=bf16").at(0).prepare(stream);
  CHECK(mock::counts().loads == before + 1);
  gemm(stream, a, a.transposed(), output.view({64, 64}));
  CHECK(mock::counts().loads == before + 1);
  CHECK(mock::last_launch().device == 1);
}

TEST_CASE_METHOD(Product, "a call's problem follows from its strides and pointers", "[ops]") {
  const auto line = [](const Tensor& x, const Tensor& y, const Tensor& z) { return gemm_problem(x, y, z).line(); };
  const std::string plain = "gemm m=64 n=64 k=64 dtype=bf16";
  CHECK(line(a, b, out) == plain);
  CHECK(line(a.transposed(), b.transposed(), out.transposed()) == plain + " layout=tn out_layout=t");
  CHECK(line(make({64, 72}).slice(1, 1, 65), b, out) == plain + " unaligned=a");
  CHECK(line(make({2, 3, 64, 64}), b, make({2, 3, 64, 64})) == "gemm m=384 n=64 k=64 dtype=bf16");
  CHECK(line(a, make({5, 64, 64}).transposed(), make({5, 64, 64})) == plain + " batch=5 a_batch=1");
}
