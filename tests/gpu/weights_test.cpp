// Packed weights, fp8 outputs and whole layers of experts, each in all of its plans, beside their references.
#include "gpu/lines.hpp"

using namespace test;
using namespace tilemint;

namespace {

std::string for_each_format(std::initializer_list<std::string_view> starts, bool has_act_order = true) {
  std::string lines;
  for (const std::string_view start : starts) {
    for (const std::string_view format : {"int4 group=128", "int4 group=32 zeros=1", "int4 group=64 permuted=1", "int8",
                                          "int8 group=128 zeros=1", "fp8 group=128", "mxfp4", "nvfp4"}) {
      if (has_act_order || !format.ends_with("permuted=1")) lines += fmt::format("{} weights={}\n", start, format);
    }
  }
  return lines;
}

}  // namespace

TEST_CASE("weights are packed, quantized and dequantized in every format", "[weights][sanitize]") {
  check_lines(
      for_each_format({"pack_weights experts=2 n=77 k=328", "dequantize_weights experts=2 n=33 k=200 dtype=f32"}) +
      for_each_format({"quantize_weights experts=3 n=70 k=333 dtype=bf16"}, false) +
      "pack_weights n=40 k=96 weights=int8 zeros=1 bytes=1 scales=f32");
}

TEST_CASE("weight-only products are right in every format", "[weights][sanitize]") {
  check_lines(for_each_format({"gemm m=3 n=200 k=1000 dtype=bf16", "gemm m=300 n=333 k=520 dtype=f16",
                               "grouped_gemm groups=5 m=70 n=136 k=264 dtype=bf16 epilogue=bias+swiglu"}) +
              "gemm batch=3 m=9 n=72 k=65 dtype=bf16 out=f32 layout=tt out_layout=t weights=int4 group=16 "
              "epilogue=alpha+beta+gelu+residual\n"
              "gemm batch=4 a_batch=1 m=17 n=64 k=256 dtype=f16 weights=int4 group=128 permuted=1\n"
              "grouped_gemm groups=3 m=500 n=130 k=128 dtype=f16 offsets=i64 weights=int4 group=64 permuted=1 zeros=1");
}

TEST_CASE("weight-only products are right in every plan", "[weights]") {
  check_lines(
      "gemm m=40 n=600 k=2880 dtype=bf16 weights=int4 group=128\n"
      "gemm m=300 n=600 k=1100 dtype=bf16 weights=mxfp4\n"
      "grouped_gemm groups=3 m=60 n=264 k=2048 dtype=f16 weights=int4 group=64 zeros=1 epilogue=swiglu",
      48);
}

TEST_CASE("products and rms_norm write fp8 with its scales", "[weights][sanitize]") {
  check_lines(
      "gemm m=5 n=328 k=2048 dtype=e4m3 out=e4m3 scale_a=1x128 scale_b=128x128 epilogue=swiglu\n"
      "gemm m=300 n=130 k=512 dtype=bf16 out=e5m2 epilogue=bias+relu\n"
      "grouped_gemm groups=3 m=200 n=256 k=1024 dtype=e4m3 out=e4m3 scale_a=row scale_b=column epilogue=swiglu\n"
      "rms_norm rows=9 cols=7168 dtype=bf16 scales=1x128 residual=1\n"
      "rms_norm rows=300 cols=77 dtype=f16 scales=1x128 weight=f32\n"
      "rms_norm rows=3 cols=20001 dtype=f32 scales=row out=i8",
      8);
}

TEST_CASE("a layer of experts is right with every routing and kind of weights", "[moe][sanitize]") {
  check_lines(
      for_each_format({"moe tokens=70 hidden=264 intermediate=136 experts=6 top_k=2 dtype=bf16"}) +
      "moe tokens=1 hidden=512 intermediate=192 experts=128 top_k=8 dtype=bf16\n"
      "moe tokens=1500 hidden=256 intermediate=96 experts=40 top_k=4 dtype=f16 out=f32 logits=f32 activation=gelu\n"
      "moe tokens=33 hidden=99 intermediate=50 experts=3 top_k=3 dtype=bf16 gate=none activation=relu biases=ud "
      "unaligned=xud\n"
      "moe tokens=200 hidden=128 intermediate=72 experts=9 top_k=11 dtype=bf16 ids=i64 local=4 layout=nn\n"
      "moe tokens=90 hidden=256 intermediate=128 experts=256 local=64 top_k=8 dtype=bf16 scoring=sigmoid "
      "router_bias=f32 groups=8 top_groups=4 fp8=1\n"
      "moe tokens=2 hidden=256 intermediate=256 experts=1024 local=600 top_k=32 dtype=f16 groups=32 top_groups=3 fp8=1 "
      "layout=nt unaligned=x\n"
      "moe tokens=50 hidden=288 intermediate=160 experts=8 top_k=4 dtype=bf16 gate=interleaved clamped=1 biases=ud\n"
      "moe tokens=50 hidden=288 intermediate=160 experts=8 top_k=4 dtype=bf16 gate=interleaved clamped=1 biases=ud "
      "layout=nn\n"
      "moe tokens=50 hidden=288 intermediate=160 experts=8 top_k=4 dtype=bf16 gate=interleaved clamped=1 biases=ud "
      "bias_dtype=f32 weights=mxfp4\n"
      "moe tokens=9 hidden=128 intermediate=64 experts=1 top_k=1 dtype=bf16 gate=interleaved weights=int4 group=32 "
      "zeros=1 permuted=1 mixed=1");
}

TEST_CASE("a layer of experts is right in every plan", "[moe]") {
  check_lines(
      "moe tokens=200 hidden=1024 intermediate=264 experts=4 top_k=2 dtype=bf16\n"
      "moe tokens=20 hidden=1024 intermediate=256 experts=4 top_k=2 dtype=bf16 fp8=1\n"
      "moe tokens=60 hidden=1056 intermediate=288 experts=4 top_k=2 dtype=bf16 gate=interleaved weights=mxfp4",
      32);
}
