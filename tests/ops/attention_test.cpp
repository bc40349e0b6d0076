#include "ops/attention/reference.hpp"
#include "support/mock_call.hpp"

namespace {

using namespace tilemint;

struct Attending : test::MockCall {
  Tensor q = make({2, 8, 100, 64});
  Tensor k = make({2, 2, 128, 64});
  Tensor out = make({2, 8, 100, 64});
  Tensor lengths = make({2}, DType::i32);
  Tensor offsets = make({3}, DType::i32);
  Tensor table = make({2, 5}, DType::i32);

  void call(const AttentionOptions& options) const { attention(stream, q, k, k, out, options); }
};

Problem parse(const std::string& line) { return Problem::parse(line).at(0); }

}  // namespace

TEST_CASE_METHOD(Attending, "attention refuses shapes and types that do not fit together, with their values", "[ops]") {
  const auto with_keys = [&](const Tensor& keys) { attention(stream, q, keys, keys, out); };
  const auto all = [&](const Tensor& x) { attention(stream, x, x, x, make(x.extents(), x.dtype())); };
  CHECK_FAILS(with_keys(make({2, 3, 128, 64})), "8 query heads", "3 KV heads");
  CHECK_FAILS(with_keys(make({2, 0, 128, 64})), "8 query heads", "0 KV heads");
  CHECK_FAILS(with_keys(make({3, 2, 128, 64})), "2x8x100x64", "3x2x128x64");
  CHECK_FAILS(with_keys(make({2, 2, 128, 32})), "2x2x128x32", "head sizes must match");
  CHECK_FAILS(with_keys(make({2, 128, 64})), "k has 3 dimensions (2x128x64)");
  CHECK_FAILS(with_keys(make({2, 2, 128, 64}, DType::f16)), "q is bf16 and k is f16");
  CHECK_FAILS(attention(stream, q, k, make({2, 2, 127, 64}), out), "v must be 2x2x128x64", "2x2x127x64");
  CHECK_FAILS(attention(stream, q, k, k, make({2, 8, 99, 64})), "out must be 2x8x100x64", "2x8x99x64");
  CHECK_FAILS(attention(stream, q, k, k, make({2, 8, 100, 64}, DType::f16)), "the output is f16");
  CHECK_FAILS(all(make({1, 1, 4, 584})), "584");
  CHECK_FAILS(attention(stream, q, make({3, 3, 128, 32}), k, make({2, 8, 99, 64})), "3 KV heads",
              "head sizes must match", "2x8x99x64");
  CHECK_FAILS(all(make({1, 1, 4, 64}, DType::f32)), "the inputs are f32");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Attending, "attention refuses options that do not fit", "[ops]") {
  CHECK_FAILS(call({.scale = NAN}), "the scale is nan");
  CHECK_FAILS(call({.window = -1}), "the window is -1");
  CHECK_FAILS(call({.soft_cap = -2}), "the soft cap is -2");
  CHECK_FAILS(call({.lse = make({2, 8, 100})}), "lse is bf16, but must be f32");
  CHECK_FAILS(call({.lse = make({2, 100, 8}, DType::f32)}), "lse must be 2x8x100", "2x100x8");
  CHECK_FAILS(call({.query_offsets = offsets}), "q has 4 dimensions", "since there are query_offsets");
  CHECK_FAILS(call({.key_lengths = offsets}), "key_lengths is 3", "2 sequences");
  CHECK_FAILS(call({.key_lengths = make({2}, DType::i64)}), "key_lengths is i64, but must be i32");
  CHECK_FAILS(call({.page_table = table}), "no key_lengths");
  CHECK_FAILS(call({.key_offsets = offsets, .page_table = table}), "cannot be key_offsets");
  CHECK_FAILS(call({.key_lengths = lengths, .page_table = make({3, 5}, DType::i32)}), "page_table is 3x5");
  CHECK_FAILS(call({.window_left = -1, .chunk = -3}), "window_left is -1", "chunk is -3");
  CHECK_FAILS(call({.mask = make({3, 1, 1, 128}, DType::boolean)}), "3x1x1x128", "[2, 8, 100, 128]");
  CHECK_FAILS(call({.block_mask = make({1, 1}, DType::boolean), .mask_block = 24}), "24", "16");
  CHECK_FAILS(call({.sinks = make({7})}), "sinks", "7");
  CHECK_FAILS(call({.k_scale = make({2}, DType::f32)}), "k_scale", "fp8");
  CHECK_FAILS(call({.cache_rows = offsets}), "cache_rows is 3", "2 sequences");
  CHECK_FAILS(call({.schedule = make({8}, DType::i64)}), "schedule", "2048");
  const Tensor tokens = make({50, 2, 64});
  CHECK_FAILS(attention(stream, q, tokens, tokens, out, {.key_offsets = lengths}), "holds 2 sequences", "holds 1");
  CHECK_FAILS(attention(stream, q, tokens, tokens, out, {.key_offsets = make({0}, DType::i32)}), "is empty");
  CHECK_FAILS(attention(stream, tokens, tokens, tokens, make({50, 2, 64}),
                        {.query_offsets = offsets, .key_offsets = offsets, .mask = make({50, 50}, DType::boolean)}),
              "mask is 50x50", "all 2 sequences");
  CHECK_FAILS(call({.block_mask = make({3, 4}, DType::boolean)}), "block_mask is 3x4", "mask_block is 128");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Attending, "attention refuses a Scoring whose parts do not fit", "[ops]") {
  const auto with_extra = [&](const Argument& extra) {
    call({.scoring = Scoring("score", "", {"s"}), .extras = {&extra, 1}});
  };
  CHECK_FAILS(Scoring(" ", ""), "both empty");
  CHECK_FAILS(Scoring("score", "", {"key"}), "cannot be called key");
  CHECK_FAILS(call({.scoring = Scoring("score * s", "", {"s"})}), "names 1 extras", "0 were given");
  CHECK_FAILS(with_extra(std::int64_t{1} << 31), "the extra s is 2147483648");
  CHECK_FAILS(with_extra(make({0})), "the extra s is 0", "no elements");
  CHECK_FAILS(with_extra(make({1, 1, 1, 1, 1, 1})), "the extra s has 6 dimensions");
  CHECK_FAILS(call({.scoring = Scoring("", "key <= mistyped")}), "mask(1)", "mistyped");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Attending, "attention refuses memory that it cannot use or would overwrite", "[ops]") {
  const std::vector<std::int32_t> on_host(2);
  CHECK_FAILS(call({.key_lengths = Tensor(on_host.data(), {2})}), "key_lengths is in host memory");
  CHECK_FAILS(attention(stream, q, k, k, q), "out is written, but shares memory with q");
  CHECK_FAILS(call({.lse = Tensor(out.data(), DType::f32, {2, 8, 100})}), "shares memory with lse");
  CHECK_FAILS(call({.lse = Tensor(table.data(), DType::f32, {2, 8, 100}, {0, 0, 0})}), "the strides of lse");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Attending, "merge_attention and append_kv refuse what does not fit", "[ops]") {
  const Tensor outs = make({3, 2, 8, 100, 64});
  const Tensor lses = make({3, 2, 8, 100}, DType::f32);
  CHECK_FAILS(merge_attention(stream, outs, make({2, 2, 8, 100}, DType::f32), out), "lses must be 3x2x8x100");
  CHECK_FAILS(merge_attention(stream, outs, lses, k), "out must be 2x8x100x64", "2x2x128x64");
  CHECK_FAILS(merge_attention(stream, lengths, lses, out), "outs has 1 dimensions");
  CHECK_FAILS(merge_attention(stream, outs, lses, Tensor(outs.data(), DType::bf16, q.extents())),
              "shares memory with outs");

  const Tensor fresh = make({2, 2, 1, 64});
  const Tensor v = make(k.extents());
  CHECK_FAILS(append_kv(stream, q, q, k, v, lengths), "2x8x100x64", "2x2x128x64", "must match");
  CHECK_FAILS(append_kv(stream, fresh, fresh, k, k, lengths), "k_cache is written, but shares memory with v_cache");
  CHECK_FAILS(append_kv(stream, fresh, fresh, k, v, offsets), "key_lengths is 3", "2 sequences");
  CHECK_FAILS(append_kv(stream, fresh, fresh, k, v, lengths, {.offsets = offsets}), "since there are offsets");
  CHECK_FAILS(append_kv(stream, fresh, fresh, k.slice(0, 0, 1), v.slice(0, 0, 1), lengths), "k_cache is 1x2x128x64");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Attending, "attention and its helpers launch nothing on empty tensors with null pointers", "[ops]") {
  const auto nothing = [](Dims extents, DType dtype = DType::bf16) { return Tensor(nullptr, dtype, extents); };
  attention(stream, nothing({2, 8, 0, 64}), k, k, nothing({2, 8, 0, 64}));
  for (const Tensor& x : {nothing({0, 8, 5, 64}), nothing({2, 0, 5, 64})}) attention(stream, x, x, x, x);
  merge_attention(stream, nothing({2, 0, 8, 64}), nothing({2, 0, 8}, DType::f32), nothing({0, 8, 64}));
  append_kv(stream, nothing({2, 2, 0, 64}), nothing({2, 2, 0, 64}), k, k, lengths);
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Attending, "after prepare, attention loads nothing and fits the reported scratch", "[ops]") {
  const Tensor one = q.slice(2, 0, 1);
  const Tensor shifted = make({2, 2, 9000, 65}).slice(3, 1, 65);
  const Problem problem = attention_problem(one, shifted, shifted, out.slice(2, 0, 1));
  problem.prepare(stream);
  const RawBuffer scratch(stream, problem.scratch_bytes(stream.target()));
  const mock::Counts before = mock::counts();
  const auto with = [&](std::size_t bytes) {
    attention(stream, one, shifted, shifted, out.slice(2, 0, 1), {.scratch = {scratch.data(), bytes}});
  };
  CHECK_FAILS(with(scratch.bytes() - 1), "needs " + std::to_string(scratch.bytes()));
  with(scratch.bytes());
  CHECK(launches() == 4);  // two copies, the parts and their merge
  CHECK(mock::counts().loads == before.loads);
}

TEST_CASE_METHOD(Attending, "scratch covers all of an unaligned cache, of which cache_rows picks some", "[ops]") {
  const Tensor shifted = make({7, 2, 128, 65}).slice(3, 1, 65);
  const Problem problem = attention_problem(q, shifted, shifted, out, {.cache_rows = lengths});
  CHECK(parse(problem.line()).scratch_bytes(stream.target()) >= static_cast<std::size_t>(4 * shifted.size()));
  CHECK_NOTHROW(attention(stream, q, shifted, shifted, out, {.cache_rows = lengths}));
}

TEST_CASE_METHOD(Attending, "a call of attention has the problem line that describes it", "[ops]") {
  const auto line = [&](const Tensor& keys, const AttentionOptions& options) {
    std::string text = attention_problem(q, keys, keys, out, options).line();
    CHECK(parse(text).line() == text);
    return text;
  };
  const std::string start = "attention batch=2 heads=8 kv_heads=2 q=100 kv=";
  CHECK(line(k, {.causal = true}) == start + "128 dim=64 causal=1 dtype=bf16");
  CHECK(line(k, {.window = 9, .soft_cap = 2.5F, .key_lengths = lengths}) ==
        start + "128 dim=64 dtype=bf16 window=9 soft_cap=2.5 key_lengths=1");
  CHECK(line(k, {.key_lengths = lengths, .page_table = table}) == start + "640 dim=64 dtype=bf16 page=128 pages=2");
  CHECK(line(make({70, 2, 65}).slice(2, 0, 64), {.key_offsets = offsets}) ==
        start + "70 dim=64 dtype=bf16 ragged=kv unaligned=kv");
  const std::array<Argument, 3> extras{table, 1, 0.5};
  CHECK(line(k, {.scoring = Scoring("score + c", "t(batch, key) > n", {"t", "n", "c"}), .extras = extras}) ==
        start +
            "128 dim=64 dtype=bf16 score=score%20+%20c mask=t(batch,%20key)%20>%20n "
            "extras=t:i32:2,n:i32:scalar,c:f32:scalar");
}

TEST_CASE("problem lines of attention have defaults, and name what is wrong with them", "[ops]") {
  const std::string plain = "attention heads=4 q=100 dim=64 dtype=half";
  CHECK(parse(plain).line() == "attention batch=1 heads=4 kv_heads=4 q=100 kv=100 dim=64 dtype=f16");
  CHECK_CONTAINS(parse(plain + " page=64").line(), "kv=128");
  CHECK_FAILS(parse(plain + " page=0"), "a page has 0");
  CHECK_FAILS(parse(plain + " pages=3"), "page is missing");
  CHECK_FAILS(parse(plain + " page=16 ragged=both"), "cannot also be ragged");
  CHECK_FAILS(parse(plain + " soft_cap=3x"), "soft_cap is '3x'");
  CHECK_FAILS(parse(plain + " unaligned=a"), "letters q, k, v and o");
  CHECK_FAILS(parse(plain + " score=s extras=s:f64"), "the extra 's:f64' must be a number");
  CHECK_FAILS(parse(plain + " kv=9223372036854775807 page=16"), "too large");
  CHECK_FAILS(parse(plain + " batch=10000000"), "more than 1073737728 rows");
  CHECK_FAILS(parse("merge_attention parts=2 rows=1 dim=9223372036854775807 dtype=f32"), "at most 65536");
  for (const std::string line : {"merge_attention parts=2 rows=10 dim=64 dtype=f32 out=bf16",
                                 "append_kv batch=3 kv_heads=8 tokens=1 dim=128 dtype=bf16 page=16"})
    CHECK(parse(line).line() == line);
}

TEST_CASE("lengths from 1 to 8192 at one head size need at most 8 kernels", "[ops]") {
  const std::string heads = GENERATE(as<std::string>{}, "batch=1 heads=32 kv_heads=8", "batch=4 heads=32", "heads=1");
  const std::string rest = GENERATE(as<std::string>{}, "dim=64", "dim=128 causal=1", "dim=128 page=16", "dim=256");
  const std::string start = "attention dtype=bf16 " + heads + " " + rest;
  const auto problems =
      Problem::parse(start + " q=1..8192\n" + start + " q=1 kv=1..8192\n" + start + " q=1..512 kv=8192");
  CAPTURE(start);
  CHECK(distinct_kernels(problems, Target::named("sm_90a")).size() <= 8);
}

TEST_CASE("parts never take more than 64 MiB, whatever the mix of decoding and prefill", "[ops]") {
  std::size_t most = 0;
  for (const Problem& problem :
       Problem::parse("attention batch=256 heads=32 q=1..20000 kv=8192 dim=128 dtype=bf16 ragged=q page=16"))
    most = std::max(most, problem.scratch_bytes(Target::named("sm_90a")));
  CHECK(most > 0);
  CHECK(most <= 64 << 20);
  for (const Problem& problem :
       Problem::parse("attention heads=8 kv_heads=2 q=1..4096 kv=100000000 dim=256 dtype=bf16"))
    REQUIRE(problem.scratch_bytes(Target::named("sm_90a")) <= 64 << 20);
}

TEST_CASE("a plan divides the keys when there are too few tiles for the SMs", "[ops]") {
  const auto plan = [](const std::string& fields, int sm_count = 132) {
    Target target = Target::named("sm_90a");
    target.sm_count = sm_count;
    return ops::default_plan<ops::Attention>(
        ops::read_problem<ops::Attention>("attention heads=32 kv_heads=8 dim=128 dtype=bf16 " + fields), target);
  };
  const auto blocks = [](const ops::AttentionPlan& one) { return one.main.lanes * one.main.slices; };
  CHECK(blocks(plan("q=1 kv=262144")) >= 128);
  CHECK(blocks(plan("q=1 kv=262144", 8)) <= 16);
  CHECK_FALSE(plan("q=1 kv=4096 batch=32").main.splits());
  CHECK(plan("q=1 kv=800 batch=2 page=16 kv_dtype=e4m3").main.splits());
  CHECK(plan("q=1 kv=4096 batch=32 page=16").main.splits());  // its lengths may differ
  const auto long_fp8 = ops::read_problem<ops::Attention>("attention heads=32 kv_heads=8 q=8192 dim=64 dtype=e4m3");
  CHECK(ops::default_plan<ops::Attention>(long_fp8, Target::named("sm_90a")).main.tiling.queries > 64);
  CHECK(plan("q=4096").main.tiling.queries == 128);
  CHECK(plan("q=4096 kv=8192 batch=32 page=16 ragged=q").decode.has_value());
  CHECK_FALSE(plan("q=100 kv=1024 batch=8 page=16 ragged=q").decode.has_value());
  CHECK_FALSE(plan("q=1 kv=32768 batch_invariant=1").main.splits());
}
