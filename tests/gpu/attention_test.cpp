#include <cstring>
#include <deque>
#include <map>

#include "base/access.hpp"
#include "base/fail.hpp"
#include "ops/attention/reference.hpp"
#include "runtime/lowering.hpp"
#include "support/attention_case.hpp"
#include "support/compare.hpp"
#include "support/gpu.hpp"
#include "support/host_graph.hpp"
#include "support/parallel.hpp"
#include "support/plans.hpp"

using namespace test;
using namespace tilemint;

namespace {

/// A test's [batch, heads, tokens, any] as the API takes it.
Tensor as_given(const Tensor& tensor, bool ragged, std::size_t dropped = 0) {
  const Tensor ordered = ragged ? tensor.transposed(1, 2) : tensor;
  const std::size_t first = ragged ? 1 : 0;
  const std::size_t rank = 4 - first - dropped;
  return {tensor.data(), tensor.dtype(), ordered.extents().subspan(first, rank),
          ordered.strides().subspan(first, rank)};
}

/// A case with its copy on the GPU.
struct OnDevice : AttentionCase {
  OnDevice(const AttentionShape& s, std::mt19937_64& random) : AttentionCase(s, random) {
    for (AnyArray* array : {&q, &k, &v, &out, &lse, &query_offsets, &key_offsets, &key_lengths, &table, &cache_rows,
                            &left_padding, &sinks, &slopes, &q_scales, &k_scales, &v_scales, &mask, &block_mask})
      copies.emplace_back(*array);
    for (std::size_t i = 0; i < 4; ++i)
      tensors.push_back(as_given(copies[i].tensor(), i == 1 || i == 2 ? s.ragged_keys : s.ragged_queries));
    if (s.values_in_keys) tensors[2] = tensors[1].slice(tensors[1].rank() - 1, 0, s.value_dim);
    const auto if_so = [&](bool given, int i) { return given ? std::optional(copies[i].tensor()) : std::nullopt; };
    options = {.scale = s.scale,
               .causal = s.causal,
               .window = s.window,
               .soft_cap = s.soft_cap,
               .lse = as_given(copies[4].tensor(), s.ragged_queries, 1),
               .query_offsets = if_so(s.ragged_queries, 5),
               .key_offsets = if_so(s.ragged_keys, 6),
               .key_lengths = if_so(key_lengths.size() > 0, 7),
               .page_table = if_so(s.page > 0, 8),
               .zero_outside = s.clears_outside,
               .clear_lse_outside = s.clears_outside,
               .window_left = s.window_left,
               .window_right = s.window_right,
               .chunk = s.chunk,
               .alignment = s.top_left ? QueryAlignment::top_left : QueryAlignment::bottom_right,
               .mask = if_so(s.mask.has_value(), 16),
               .block_mask = if_so(s.mask_block > 0, 17),
               .mask_block = s.mask_block,
               .alibi_slopes = if_so(s.alibi, 12),
               .q_scale = if_so(s.has_fp8_queries(), 13),
               .k_scale = if_so(s.has_scales(), 14),
               .v_scale = if_so(s.has_scales(), 15),
               .cache_rows = if_so(s.has_cache_rows, 9),
               .left_padding = if_so(s.has_left_padding, 10),
               .batch_invariant = s.batch_invariant};
    if (s.sinks) options.sinks = Tensor(copies[11].tensor().data(), *s.sinks, {s.heads});
  }

  [[nodiscard]] ops::AttentionArguments call() const {
    return {tensors[0], tensors[1], tensors[2], tensors[3], options};
  }
  [[nodiscard]] ops::AttentionProblem problem() const { return ops::Attention::describe(call()).problem; }
  void launch() const { attention(stream(), tensors[0], tensors[1], tensors[2], tensors[3], options); }

  void upload() {
    for (OnGpu& copy : copies) copy.upload();
  }
  void download() const {
    for (const OnGpu& copy : copies) copy.download();
  }
  void check_results() const {
    CAPTURE(ops::line_of(problem()));
    download();
    check();
  }

  std::deque<OnGpu> copies;
  std::vector<Tensor> tensors;
  AttentionOptions options;
};

/// Calls finished(case) after each plan of each case.
template <class Finished>
void run_every_plan(std::deque<OnDevice>& cases, Finished finished) {
  std::vector<std::pair<OnDevice*, ops::AttentionPlan>> runs;
  std::vector<Kernel> kernels;
  for (OnDevice& c : cases) {
    const ops::AttentionProblem problem = c.problem();
    for (const ops::AttentionPlan& plan : candidates<ops::Attention>(problem, stream().target())) {
      runs.emplace_back(&c, plan);
      for (const Kernel& kernel : footprint<ops::Attention>(problem, plan, stream().target()).kernels()) {
        if (std::ranges::none_of(kernels, [&](const Kernel& other) { return &state_of(other) == &state_of(kernel); }))
          kernels.push_back(kernel);
      }
    }
  }
  in_parallel(kernels.size(), [&](std::size_t i) { kernels[i].prepare(stream().device()); });
  for (const auto& [c, plan] : runs) {
    CAPTURE(ops::line_of(c->problem()), plan.name(), plan.main.lanes, plan.main.slices, plan.main.merges_deep);
    for (AnyArray* result : {&c->out, &c->lse}) std::ranges::fill(result->memory, 0xFF);
    c->upload();
    ops::run_plan<ops::Attention>(stream(), c->call(), plan);
    finished(*c);
  }
}

void check_every_plan(std::deque<OnDevice>& cases) {
  run_every_plan(cases, [](const OnDevice& c) { c.check_results(); });
}

void append(const NewTokens& fresh, const std::deque<OnGpu>& copies, const OnDevice& to) {
  const bool ragged = fresh.offsets.size() > 0;
  append_kv(stream(), as_given(copies[0].tensor(), ragged), as_given(copies[1].tensor(), ragged), to.tensors[1],
            to.tensors[2], *to.options.key_lengths,
            {ragged ? std::optional(copies[2].tensor()) : std::nullopt, to.options.page_table, to.options.cache_rows});
}

std::deque<OnGpu> upload(NewTokens& fresh) {
  std::deque<OnGpu> copies;
  for (AnyArray* array : {&fresh.k, &fresh.v, &fresh.offsets}) copies.emplace_back(*array);
  return copies;
}

/// Each test gets the same numbers on every run.
struct Cases {
  std::mt19937_64 random{1};  // NOLINT(cert-msc51-cpp)
  std::deque<OnDevice> cases;

  OnDevice& add(const AttentionShape& shape) { return cases.emplace_back(shape, random); }
};

}  // namespace

TEST_CASE_METHOD(Cases, "attention is right on random shapes, strides, masks, offsets and pages", "[attention]") {
  for (int i = 0; i < 40; ++i) add(with_any_positions(any_attention_shape(random, 400), random));
  for (int i = 0; i < 20; ++i) add(any_attention_shape(random, 400));
  in_parallel(cases.size(), [&](std::size_t i) { ops::wrap<ops::Attention>(cases[i].problem()).prepare(stream()); });
  for (const OnDevice& c : cases) {
    c.launch();
    c.check_results();
  }
}

TEST_CASE_METHOD(Cases, "every plan of attention is right for every head size", "[attention]") {
  for (std::int64_t dim = 8; dim <= 256; dim += 8)
    add({.heads = 2, .kv_heads = 1, .queries = dim % 32 == 0 ? 200 : 9, .keys = 270, .dim = dim, .causal = true});
  check_every_plan(cases);
}

TEST_CASE_METHOD(Cases, "every plan of attention is right on ragged and paged batches", "[attention][sanitize]") {
  add({.batch = 5, .heads = 2, .queries = 300, .causal = true, .ragged_queries = true, .ragged_keys = true});
  add({.batch = 4,
       .heads = 2,
       .kv_heads = 1,
       .queries = 140,
       .keys = 400,
       .dim = 128,
       .causal = true,
       .window = 150,
       .ragged_queries = true,
       .page = 16,
       .any_layout = true});
  add({.batch = 6, .heads = 6, .kv_heads = 2, .queries = 2, .keys = 2500, .dim = 128, .causal = true, .page = 32});
  add({.batch = 3, .heads = 3, .kv_heads = 1, .queries = 3, .keys = 1500, .ragged_queries = true, .has_lengths = true});
  check_every_plan(cases);
}

TEST_CASE_METHOD(Cases, "a short decode is right in clusters of every size", "[attention][serving][sanitize]") {
  add({.heads = 8, .kv_heads = 2, .keys = 1029, .dim = 128, .causal = true});
  add({.batch = 5,
       .heads = 7,
       .kv_heads = 1,
       .keys = 700,
       .dim = 128,
       .scale = 3,
       .has_lengths = true,
       .has_cache_rows = true,
       .has_left_padding = true});
  add({.batch = 4,
       .heads = 8,
       .kv_heads = 2,
       .queries = 2,
       .keys = 900,
       .dtype = DType::f16,
       .causal = true,
       .window = 130,
       .page = 3,
       .sinks = DType::f32});
  add({.batch = 3,
       .heads = 2,
       .queries = 7,
       .keys = 40,
       .dim = 256,
       .causal = true,
       .has_lengths = true,
       .top_left = true,
       .has_left_padding = true,
       .sinks = DType::bf16});
  add({.batch = 6, .heads = 16, .kv_heads = 1, .keys = 3000, .dim = 128, .page = 16, .has_cache_rows = true});
  add({.batch = 2, .heads = 22, .kv_heads = 2, .keys = 333, .has_lengths = true});
  add({.batch = 2, .heads = 2, .queries = 8, .keys = 5, .dim = 128, .causal = true});
  for (OnDevice& c : cases) {
    const auto plans = ops::short_decode_plans(c.problem(), stream().target());
    CHECK(plans.size() == (runtime::uses_tma(stream().target()) ? 4 : 0));
    for (const auto& [plan, time] : plans) {
      CAPTURE(plan.name());
      c.refill(random);
      for (AnyArray* result : {&c.out, &c.lse}) std::ranges::fill(result->memory, 0xFF);
      c.upload();
      ops::run_plan<ops::Attention>(stream(), c.call(), plan);
      c.check_results();
    }
  }
}

TEST_CASE_METHOD(Cases, "every plan is right on a server's mixed batch, with pages of any size",
                 "[attention][serving]") {
  for (const std::int64_t page : {1, 16, 24}) {
    add({.batch = 40,
         .heads = 4,
         .kv_heads = 2,
         .queries = 1,
         .keys = 700,
         .dim = 128,
         .causal = true,
         .page = page,
         .sinks = DType::bf16});
    add({.batch = 7,
         .heads = 2,
         .kv_heads = 1,
         .queries = 300,
         .keys = 900,
         .dim = 128,
         .causal = true,
         .ragged_queries = true,
         .page = page,
         .has_cache_rows = true,
         .has_left_padding = true,
         .sinks = DType::bf16});
  }
  add({.batch = 9,
       .heads = 7,
       .kv_heads = 1,
       .queries = 150,
       .keys = 900,
       .causal = true,
       .ragged_queries = true,
       .page = 16});
  add({.batch = 3,
       .heads = 2,
       .kv_heads = 1,
       .queries = 200,
       .keys = 900,
       .causal = true,
       .has_lengths = true,
       .chunk = 96,
       .alibi = true});
  check_every_plan(cases);
}

TEST_CASE_METHOD(Cases, "every plan is right with an fp8 cache, and with fp8 queries",
                 "[attention][serving][sanitize]") {
  add({.batch = 5,
       .heads = 8,
       .kv_heads = 2,
       .queries = 3,
       .keys = 1500,
       .dim = 128,
       .causal = true,
       .page = 16,
       .cache = DType::e4m3});
  add({.batch = 3,
       .heads = 2,
       .kv_heads = 1,
       .queries = 200,
       .keys = 500,
       .dim = 128,
       .causal = true,
       .ragged_queries = true,
       .page = 16,
       .cache = DType::e4m3});
  add({.batch = 3,
       .heads = 5,
       .kv_heads = 1,
       .queries = 7,
       .keys = 700,
       .dim = 59,
       .dtype = DType::f16,
       .window = 300,
       .has_lengths = true,
       .cache = DType::e5m2});
  add({.heads = 2,
       .kv_heads = 1,
       .queries = 300,
       .keys = 600,
       .dim = 128,
       .dtype = DType::e4m3,
       .out = DType::bf16,
       .causal = true});
  // Its values are converted first.
  add({.heads = 8,
       .kv_heads = 1,
       .queries = 270,
       .keys = 300,
       .dim = 128,
       .dtype = DType::e4m3,
       .out = DType::bf16,
       .causal = true});
  add({.batch = 2,
       .heads = 4,
       .kv_heads = 1,
       .queries = 2,
       .keys = 400,
       .dim = 256,
       .dtype = DType::e4m3,
       .out = DType::f32,
       .page = 5});
  check_every_plan(cases);
}

TEST_CASE_METHOD(Cases, "every plan is right with narrower values, odd heads and MLA",
                 "[attention][serving][sanitize]") {
  if (stream().target().shared_bytes < 160 * 1024) return;  // too little for heads of over 256
  add({.heads = 2, .queries = 300, .dim = 192, .causal = true, .value_dim = 128});
  add({.batch = 2, .heads = 2, .queries = 70, .keys = 200, .dim = 37, .any_layout = true, .value_dim = 111});
  for (const std::int64_t page : {1, 64})
    add({.batch = 4,
         .heads = 40,
         .kv_heads = 1,
         .queries = 2,
         .keys = 500,
         .dim = 576,
         .causal = true,
         .page = page,
         .value_dim = 512,
         .values_in_keys = true});
  add({.batch = 2,
       .heads = 16,
       .kv_heads = 1,
       .keys = 300,
       .dim = 576,
       .page = 16,
       .value_dim = 512,
       .values_in_keys = true,
       .cache = DType::e4m3});
  add({.heads = 2, .kv_heads = 1, .queries = 100, .keys = 300, .dim = 512, .causal = true, .mask = DType::boolean});
  check_every_plan(cases);
}

TEST_CASE_METHOD(Cases, "every plan is right with mask tensors and block masks", "[attention][serving][sanitize]") {
  for (int i = 0; i < 3; ++i) {
    add({.batch = 2, .heads = 2, .queries = 300, .keys = 700, .mask = DType::boolean});
    add({.batch = 3,
         .heads = 4,
         .kv_heads = 2,
         .queries = 200,
         .keys = 600,
         .dim = 128,
         .causal = true,
         .ragged_queries = true,
         .page = 16,
         .mask = DType::bf16,
         .mask_block = 16 << 2 * i});
  }
  add({.heads = 2, .queries = 20, .keys = 5000, .mask = DType::boolean});
  add({.heads = 2, .queries = 100, .keys = 200, .mask = DType::boolean});
  for (const std::int64_t keys : {131, 777, 4500})
    add({.batch = 3, .heads = 2, .queries = 200, .keys = keys, .mask = DType::boolean, .mask_of_keys = true});
  add({.batch = 3, .heads = 2, .queries = 200, .keys = 900, .mask = DType::f32, .mask_of_keys = true});
  add({.batch = 3,
       .heads = 2,
       .queries = 400,
       .keys = 500,
       .causal = true,
       .window = 300,
       .ragged_queries = true,
       .mask = DType::boolean});
  check_every_plan(cases);
}

TEST_CASE_METHOD(Cases, "a batch-invariant query has the same bits alone, in a batch and in a prefill",
                 "[attention][serving]") {
  const DType cache = GENERATE(DType::bf16, DType::e4m3);
  OnDevice& c = add({.batch = 3,
                     .heads = 4,
                     .kv_heads = 2,
                     .queries = 200,
                     .keys = 900,
                     .dim = 128,
                     .causal = true,
                     .window = 500,
                     .cache = cache,
                     .batch_invariant = true});
  std::optional<AnyArray> whole;
  run_every_plan(cases, [&](const OnDevice& done) {
    done.check_results();
    if (!whole) whole = done.out;
    CHECK((done.out.memory == whole->memory));
  });
  for (const std::int64_t query : {0, 77, 199}) {
    std::ranges::fill(c.out.memory, 0xFF);
    c.upload();
    const auto own = [&](std::size_t i, std::int64_t first, std::int64_t end) {
      return c.tensors[i].slice(0, 1, 2).slice(2, first, end);
    };
    AttentionOptions options = c.options;
    options.lse.reset();
    for (std::optional<Tensor>* scales : {&options.k_scale, &options.v_scale}) {
      if (*scales) *scales = (*scales)->slice(0, 1, 2);
    }
    attention(stream(), own(0, query, query + 1), own(1, 0, 701 + query), own(2, 0, 701 + query),
              own(3, query, query + 1), options);
    c.download();
    AnyArray(DType::u8, {4, 128}).each([&](const Sizes& at) {
      REQUIRE(c.out(1, at[0], query, at[1]) == (*whole)(1, at[0], query, at[1]));
    });
  }
}

TEST_CASE_METHOD(Cases, "a saved schedule serves later calls, even once it is stale", "[attention][serving]") {
  OnDevice& c = add({.batch = 70,
                     .heads = 4,
                     .kv_heads = 2,
                     .queries = 90,
                     .keys = 300,
                     .dim = 128,
                     .causal = true,
                     .ragged_queries = true,
                     .page = 16});
  const Buffer<std::int64_t> schedule(stream(), 2048);
  c.options.save_schedule = schedule.view({2048});
  c.launch();
  c.check_results();
  const auto first = c.out.memory;
  std::swap(c.options.schedule, c.options.save_schedule);
  std::ranges::fill(c.out.memory, 0xFF);
  c.upload();
  c.launch();
  c.download();
  CHECK((c.out.memory == first));
  c.refill(random);
  c.upload();
  c.launch();
  c.check_results();
}

TEST_CASE_METHOD(Cases, "a query with no keys gets zeros and a log-sum-exp of minus infinity", "[attention]") {
  const OnDevice& few = add({.queries = 2, .keys = 1, .causal = true});
  const OnDevice& none = add({.queries = 70, .keys = 0});
  add({.queries = 500, .keys = 130, .causal = true});
  check_every_plan(cases);
  CHECK(few.out(0, 0, 0, 5) == 0);
  CHECK(few.lse(0, 0, 0, 0) == -HUGE_VAL);
  CHECK(few.out(0, 0, 1, 5) == few.v(0, 0, 0, 5));
  CHECK(none.out(0, 0, 69, 63) == 0);
  CHECK(none.lse(0, 0, 69, 0) == -HUGE_VAL);
}

TEST_CASE_METHOD(Cases, "attention is right with scores of any size and sign", "[attention]") {
  for (const float scale : {0.0F, -0.3F, 1e-35F, 5.0F, 300.0F, 3e7F, 1e25F})
    add({.queries = 70, .keys = 600, .scale = scale});
  add({.queries = 70, .keys = 600, .dtype = DType::f16, .scale = 2});
  check_every_plan(cases);
}

TEST_CASE_METHOD(Cases, "a user's score and mask get their coordinates, extras and definitions", "[attention]") {
  AnyArray slopes(DType::f32, {4});
  slopes.randomize(random);
  const OnGpu slopes_on_gpu(slopes);
  const Tensor tensor = slopes_on_gpu.tensor();
  const std::array<Argument, 3> extras{tensor, 300, 0.25};
  // Hidden keys come in runs of whole tiles, both before and after those that count.
  const Scoring scoring("score + lift * batch - slopes[head] * distance(query + key_length - query_length, key)",
                        "(key / run + head + query % 2) % 3 == 1", {"slopes", "run", "lift"},
                        {.definitions = "__device__ float distance(int a, int b) { return abs(a - b); }"});
  add({.batch = 2, .heads = 4, .kv_heads = 2, .queries = 150, .keys = 900});
  add({.batch = 3,
       .heads = 4,
       .kv_heads = 1,
       .queries = 20,
       .keys = 900,
       .dim = 128,
       .causal = true,
       .soft_cap = 2,
       .ragged_queries = true,
       .page = 64});
  for (OnDevice& c : cases) {
    c.options.scoring = scoring;
    c.options.extras = extras;
    c.rule = [&](double score, const ScoreAt& at) {
      const auto distance = static_cast<double>(std::abs(at.query + at.key_length - at.query_length - at.key));
      const bool is_seen = (at.key / 300 + at.head + at.query % 2) % 3 == 1;
      return is_seen ? score + 0.25 * static_cast<double>(at.batch) - slopes(at.head) * distance : -HUGE_VAL;
    };
  }
  check_every_plan(cases);
}

TEST_CASE_METHOD(Cases, "a window reads none of the slots before it", "[attention]") {
  for (const std::int64_t page : {0, 16, 64})
    add({.batch = 6, .heads = 4, .kv_heads = 1, .keys = 1000, .causal = true, .window = 203, .page = page});
  check_every_plan(cases);
}

TEST_CASE_METHOD(Cases, "results over parts of the keys merge into the whole", "[attention][sanitize]") {
  const std::int64_t parts = GENERATE(2, 40);
  OnDevice& c = add({.batch = 2, .heads = 3, .queries = 21, .keys = 300, .dim = 136, .any_layout = true});
  const Buffer<float> outs(stream(), parts * c.out.size());
  const Buffer<float> lses(stream(), parts * c.lse.size());
  for (std::int64_t part = 0; part < parts; ++part) {
    const auto cut = [&](const Tensor& keys) {  // the first of many parts are empty
      return keys.slice(2, 300 * part * part / (parts * parts), 300 * (part + 1) * (part + 1) / (parts * parts));
    };
    attention(stream(), c.tensors[0], cut(c.tensors[1]), cut(c.tensors[2]),
              Tensor(outs.data() + part * c.out.size(), c.out.extents),
              {.lse = Tensor(lses.data() + part * c.lse.size(), {2, 3, 21})});
  }
  merge_attention(stream(), outs.view({parts, 2, 3, 21, 136}), lses.view({parts, 2, 3, 21}), c.tensors[3],
                  c.options.lse);
  c.check_results();
}

TEST_CASE_METHOD(Cases, "a captured step of decoding replays with new lengths and pages", "[attention]") {
  const bool ragged = GENERATE(false, true);
  // No other test has this head size and type with pages, so the capture holds the first calls.
  OnDevice& c = add({.batch = 5,
                     .heads = 8,
                     .kv_heads = 2,
                     .queries = 3,
                     .keys = ragged ? 2000 : 500,
                     .dim = 96,
                     .dtype = DType::f16,
                     .causal = true,
                     .ragged_queries = ragged,
                     .page = ragged ? 16 : 256});
  NewTokens fresh(c, random, ragged);
  std::deque<OnGpu> copies = upload(fresh);
  const HostGraph step(stream(), [&] {
    append(fresh, copies, c);
    c.launch();
  });
  for (int replay = 0; replay < 4; ++replay) {
    c.refill(random);
    const AnyArray keys = c.k;
    fresh = NewTokens(c, random, ragged);
    c.upload();
    for (OnGpu& copy : copies) copy.upload();
    step.launch();
    c.check_results();
    CHECK((c.k.memory == keys.memory));
  }
}

TEST_CASE_METHOD(Cases, "offsets, lengths and pages that make no sense stay in bounds", "[attention][sanitize]") {
  for (int i = 0; i < 3; ++i) {
    add({.batch = 5, .heads = 2, .queries = 300, .causal = true, .ragged_queries = true, .ragged_keys = true});
    add({.batch = 4,
         .heads = 2,
         .kv_heads = 1,
         .queries = 140,
         .keys = 400,
         .dim = 128,
         .ragged_queries = true,
         .page = 16});
    add({.batch = 4, .heads = 2, .queries = 2, .keys = 1500, .dim = 128, .ragged_queries = true, .page = 16});
  }
  for (OnDevice& c : cases) {
    NewTokens fresh(c, random, true);
    for (AnyArray* numbers : {&c.query_offsets, &c.key_offsets, &c.key_lengths, &c.table, &fresh.offsets})
      scramble(*numbers, random);
    c.upload();
    if (c.shape.page > 0) append(fresh, upload(fresh), c);
    error_of([] { stream().synchronize(); });
    c.download();
  }
  run_every_plan(cases, [](const OnDevice& c) {
    error_of([] { stream().synchronize(); });
    c.download();
    for (const AnyArray* written : {&c.k, &c.v, &c.out, &c.lse}) CHECK(written->gaps_are_untouched());
  });
}

TEST_CASE_METHOD(Cases, "in every plan a bad length, page or offset gives NaN and an error", "[attention]") {
  using Flaw = AttentionCase::Flaw;
  std::map<const OnDevice*, std::string> messages;
  const auto add_spoiled = [&](const AttentionShape& shape, Flaw flaw, const std::string& words) {
    OnDevice& c = add(shape);
    std::optional<std::int64_t> value;
    while (!(value = c.spoil(flaw))) c.refill(random);
    const bool is_offset = flaw == Flaw::key_offset || flaw == Flaw::query_offset;
    messages[&c] = fmt::format(fmt::runtime(words), is_offset ? shape.batch : *c.spoiled_sequence, *value);
  };
  for (const std::int64_t queries : {2, 200}) {
    const AttentionShape plain{.batch = 3, .heads = 2, .kv_heads = 1, .queries = queries, .keys = 1500, .dim = 128};
    AttentionShape paged = plain, with_lengths = plain, ragged = plain;
    paged.page = 16;
    with_lengths.has_lengths = true;
    ragged.ragged_queries = ragged.ragged_keys = ragged.clears_outside = true;
    add_spoiled(paged, Flaw::length, "key_lengths[{}] was {}, more keys");
    add_spoiled(paged, Flaw::page, "page_table[{}] listed page {},");
    add_spoiled(with_lengths, Flaw::length, "key_lengths[{}] was {}, more keys");
    add_spoiled(ragged, Flaw::key_offset, "key_offsets[{}] was {},");
    add_spoiled(ragged, Flaw::query_offset, "query_offsets[{}] was {},");
  }
  run_every_plan(cases, [&](const OnDevice& c) {
    CHECK_FAILS(stream().synchronize(), "an earlier call", messages.at(&c));
    c.check_results();
  });
}

TEST_CASE_METHOD(Cases, "attention is right on a batch past 65536 and past 2^31 elements", "[attention]") {
  constexpr std::int64_t batch = 66000;
  OnDevice& c = add({.heads = 2, .queries = 128, .dim = 128, .causal = true});
  const std::int64_t each = c.q.size();
  const auto repeated = [&](const Tensor& one) {
    return Tensor(one.data(), one.dtype(), {batch, 2, 128, 128}, {0, one.stride(1), one.stride(2), 1});
  };
  const Buffer<bf16> first(stream(), batch * each);
  const Buffer<bf16> second(stream(), batch * each);
  const Tensor large = first.view({batch, 2, 128, 128});
  attention(stream(), repeated(c.tensors[0]), repeated(c.tensors[1]), repeated(c.tensors[2]), large, {.causal = true});
  c.launch();
  copy_bytes(stream(), c.tensors[3].data(), first.data() + (batch - 1) * each, each * sizeof(bf16));
  c.check_results();

  for (const std::int64_t queries : {128, 1}) {
    const Tensor out = second.view({batch, 2, 128, 128}).slice(2, 0, queries);
    attention(stream(), large.slice(2, 0, queries), large, large, out);
    std::vector<std::uint16_t> ends(2 * each);
    copy_bytes(stream(), ends.data(), second.data(), each * sizeof(bf16));
    copy_bytes(stream(), ends.data() + each, second.data() + (batch - 1) * each, each * sizeof(bf16));
    stream().synchronize();
    CHECK(ends[0] != 0);
    CHECK(std::memcmp(ends.data(), ends.data() + each, each * sizeof(bf16)) == 0);
  }
}

TEST_CASE("large attention problems, and the lines of its helpers, pass their trials", "[attention]") {
  const auto problems = Problem::parse(R"(
      attention batch=4 heads=32 kv_heads=8 q=4096 kv=4096 dim=128 causal=1 dtype=bf16
      attention batch=3 heads=20 q=2000 dim=64 dtype=f16 window=700 unaligned=ko
      attention batch=1 heads=16 q=3000 kv=5000 dim=256 causal=1 soft_cap=3 dtype=bf16
      attention batch=37 heads=12 kv_heads=4 q=20000 dim=80 causal=1 ragged=both dtype=bf16
      attention batch=1 heads=32 kv_heads=8 q=1 kv=32768 dim=128 dtype=bf16
      attention batch=32 heads=32 kv_heads=8 q=1 kv=4096 dim=128 page=16 dtype=bf16
      attention batch=9 heads=16 kv_heads=2 q=5000 kv=2048 dim=128 causal=1 ragged=q page=64 dtype=f16 out=f32
      attention batch=0 heads=4 q=5 dim=64 dtype=bf16
      merge_attention parts=2 rows=10000 dim=128 dtype=bf16
      merge_attention parts=70 rows=33 dim=200 dtype=f32 out=f16
      append_kv batch=33 kv_heads=8 tokens=1 dim=128 dtype=bf16 page=16
      attention batch=40 heads=128 kv_heads=1 q=2 kv=2048 dim=576 v_dim=512 v_in_k=1 causal=1 page=64 dtype=bf16
      attention batch=300 heads=8 kv_heads=2 q=1 kv=1024 dim=128 page=16 dtype=bf16 kv_dtype=e4m3 sinks=f32
      attention heads=4 q=1 kv=131072 dim=128 dtype=e4m3
      attention batch=2 heads=4 q=3000 dim=64 dtype=f16 chunk=512 alibi=1 attn_mask=f16 mask_varies=bq mask_block=64
      scatter_kv kv_heads=8 tokens=300 dim=128 dtype=bf16 kv_dtype=e4m3 page=16
      append_kv batch=3 kv_heads=1 tokens=2 dim=512 v_dim=64 dtype=bf16 kv_dtype=e5m2 page=1
      append_kv batch=2 kv_heads=3 tokens=1000 dim=200 dtype=f16)");
  in_parallel(problems.size(), [&](std::size_t i) { problems[i].prepare(stream()); });
  for (const Problem& problem : problems) {
    const Trial trial = problem.run(stream());
    CAPTURE(problem.line(), trial.error);
    CHECK(trial.passed);
  }
}
