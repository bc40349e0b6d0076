// The operations around a decoder's layers, beside their references.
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
