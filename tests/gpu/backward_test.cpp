// tests/python has the many cases against f64. These are those for the sanitizers, and for every lowering.
#include "gpu/lines.hpp"

using test::check_lines;

TEST_CASE("attention's backward pass is right in each tiling", "[attention_backward][sanitize]") {
  check_lines(
      "attention_backward batch=2 heads=4 kv_heads=2 q=333 dim=128 causal=1 dtype=bf16\n"
      "attention_backward batch=2 heads=3 q=300 kv=411 dim=64 dtype=f16\n"
      "attention_backward batch=3 heads=2 q=500 dim=72 ragged=both window=100 soft_cap=5 sinks=f32 dtype=bf16\n"
      "attention_backward heads=2 q=200 dim=192 v_dim=128 causal=1 dtype=bf16\n"
      "attention_backward heads=2 kv_heads=1 q=130 kv=257 dim=256 attn_mask=bool mask_varies=q dtype=f16");
}

TEST_CASE("the backward passes of rows are right for each way to hold a row", "[rows_backward][sanitize]") {
  for (const std::string_view name : {"softmax", "rms_norm", "layer_norm"}) {
    check_lines(
        fmt::format("{0}_backward rows=333 cols=72 dtype=bf16\n{0}_backward rows=300 cols=2881 dtype=f16\n"
                    "{0}_backward rows=40 cols=20000 dtype=bf16\n{0}_backward rows=5 cols=100000 dtype=f32",
                    name));
  }
}

TEST_CASE("cross-entropy is right for short rows and for vocabularies", "[cross_entropy][sanitize]") {
  check_lines(
      "cross_entropy rows=333 classes=10 dtype=f32 gradient=1\n"
      "cross_entropy rows=40 classes=50257 dtype=bf16 capped=1 gradient=1\n"
      "cross_entropy rows=40 classes=128256 dtype=bf16 targets=i32");
}
