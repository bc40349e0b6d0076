// The operations in and around a decoder's layers, beside their references.
#include "gpu/lines.hpp"

using namespace test;

TEST_CASE("sampled tokens are in the nucleus, with their log-probabilities", "[sample][sanitize]") {
  check_lines(
      "sample vocab=1 dtype=f32\n"
      "sample rows=300 vocab=257 dtype=f16 out=i32\n"
      "sample rows=33 vocab=50257 dtype=bf16\n"
      "sample rows=3 vocab=262208 dtype=f32");
}

TEST_CASE("rope is right for both pairings, whole and partial", "[rope][sanitize]") {
  for (const std::string_view fields :
       {"tokens=1 heads=32 dim=128 dtype=bf16", "tokens=333 heads=1 dim=64 dtype=f16 tables=f16 positions=i32",
        "tokens=70 heads=5 dim=256 dtype=f32", "tokens=19 heads=3 dim=199 pairs=13 dtype=bf16 tables=bf16"})
    check_lines(fmt::format("rope {0}\nrope {0} interleaved=1", fields));
}

TEST_CASE("rope_append_kv is right with and without QK-norm", "[rope][sanitize]") {
  for (const std::string_view fields :
       {"batch=3 heads=32 kv_heads=8 tokens=1 dim=128 dtype=bf16",
        "heads=4 kv_heads=1 tokens=77 dim=256 dtype=f16 page=16 interleaved=1 positions=i32 weight=f32",
        "batch=2 heads=2 kv_heads=2 tokens=5 dim=576 v_dim=72 pairs=24 dtype=bf16 kv_dtype=e5m2 tables=bf16",
        "batch=2 heads=6 kv_heads=3 tokens=19 dim=199 v_dim=72 pairs=13 dtype=bf16 kv_dtype=e4m3 page=3"})
    check_lines(fmt::format("rope_append_kv {0}\nrope_append_kv {0} qk_norm=1", fields));
}

TEST_CASE("rms_norm takes a zero-centred weight in every plan", "[rows]") {
  check_lines(
      "rms_norm rows=99 cols=2560 dtype=bf16 zero_centered=1 residual=1\n"
      "rms_norm rows=999 cols=1151 dtype=f16 zero_centered=1\n"
      "rms_norm rows=9 cols=5376 dtype=bf16 zero_centered=1 scales=1x128",
      8);
}

TEST_CASE("skinny products are right, with and without a norm and constant weights", "[skinny][sanitize]") {
  check_lines(
      "gemm m=1 n=1000 k=1088 dtype=bf16 norm=rms constant_weights=1 epilogue=bias\n"
      "gemm m=1 n=4500 k=2624 dtype=f16 constant_weights=1 epilogue=residual\n"
      "gemm m=1 n=9001 k=64 dtype=bf16 norm=zero_centered epilogue=swiglu out=f32\n"
      "gemm m=16 n=4500 k=1344 dtype=bf16 norm=rms constant_weights=1 epilogue=gate+gelu_tanh\n"
      "gemm m=5 n=9001 k=576 dtype=f16 norm=rms constant_weights=1 epilogue=residual out_layout=t\n"
      "gemm m=1 n=4500 k=2304 dtype=bf16 weights=int4 group=128 norm=rms constant_weights=1 epilogue=residual\n"
      "gemm m=1 n=1000 k=13312 dtype=f16 weights=int4 group=512 zeros=1 epilogue=bias+swiglu\n"
      "gemm m=1 n=2001 k=1152 dtype=bf16 weights=int8 group=128\n"
      "gemm m=1 n=2000 k=1280 dtype=bf16 weights=fp8 epilogue=swiglu\n"
      "gemm m=1 n=2000 k=1024 dtype=bf16 weights=int4 group=128 permuted=1 norm=rms constant_weights=1");
}

TEST_CASE("a product with a norm and constant weights is right in every plan", "[skinny]") {
  check_lines(
      "gemm m=100 n=1100 k=2200 dtype=bf16 norm=rms constant_weights=1\n"
      "gemm m=200 n=700 k=328 dtype=bf16 norm=zero_centered constant_weights=1 epilogue=swiglu\n"
      "gemm m=9 n=700 k=4352 dtype=bf16 weights=int4 group=64 constant_weights=1",
      12);
}

TEST_CASE("a norm goes before a product of any layout and type", "[skinny][sanitize]") {
  check_lines(
      "gemm m=128 n=6144 k=4096 dtype=bf16 norm=rms constant_weights=1\n"
      "gemm m=128 n=14336 k=4096 dtype=bf16 norm=rms constant_weights=1 epilogue=swiglu\n"
      "gemm batch=3 m=40 n=72 k=200 dtype=bf16 layout=tn norm=rms\n"
      "gemm batch=4 a_batch=2 m=300 n=72 k=77 dtype=f16 layout=tt norm=rms norm_weight=f32 constant_weights=1\n"
      "gemm m=3 n=72 k=128 dtype=bf16 norm=rms unaligned=bw constant_weights=1\n"
      "gemm m=70 n=72 k=96 dtype=f32 norm=zero_centered batch_invariant=1\n"
      "grouped_gemm groups=5 m=70 n=136 k=264 dtype=bf16 norm=rms");
}
