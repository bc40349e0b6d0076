// What every operation gets from the frame that runs it.
#include <set>

#include "base/access.hpp"
#include "base/settings.hpp"
#include "dispatch/problem.hpp"
#include "support/mock_call.hpp"
#include "support/sandbox.hpp"

namespace {

using namespace tilemint;

/// Every operation, and each way in which one takes scratch or several launches.
const std::vector<std::string> sample_lines{
    "gemm m=64 n=64 k=64 dtype=bf16 epilogue=bias+residual",
    "gemm m=24 n=24 k=30001 dtype=bf16 unaligned=a",
    "gemm m=32 n=32 k=64 dtype=f64 emulate=1",
    "grouped_gemm groups=2 m=16 n=32 k=64 dtype=bf16",
    "gemm m=9 n=64 k=128 dtype=f16 weights=int4 group=64 permuted=1",
    "pack_weights n=32 k=128 weights=int4 group=64 zeros=1 permuted=1",
    "quantize_weights n=32 k=64 dtype=bf16 weights=mxfp4",
    "dequantize_weights n=32 k=64 dtype=bf16 weights=mxfp4",
    "moe tokens=70 hidden=64 intermediate=32 experts=4 top_k=2 dtype=bf16",
    "quantize rows=16 cols=2048 dtype=bf16 out=i8 format=tensor",
    "attention heads=2 kv_heads=1 q=1 kv=4096 dim=64 dtype=f16 page=16",
    "merge_attention parts=3 rows=2 dim=64 dtype=f16",
    "append_kv kv_heads=2 tokens=1 dim=64 dtype=f16 page=16",
    "scatter_kv kv_heads=2 tokens=1 dim=64 dtype=f16 page=16",
    "rope tokens=9 heads=3 dim=64 dtype=f16",
    "rope_append_kv heads=4 kv_heads=2 tokens=3 dim=64 dtype=f16 page=16 qk_norm=1",
    "sample rows=3 vocab=1000 dtype=f32",
    "map rows=40 cols=100 dtype=f32 expression=a*t extras=a:f32,t:f32:scalar",
    "softmax rows=4 cols=256 dtype=f32",
    "rms_norm rows=4 cols=256 dtype=f32 residual=1",
    "layer_norm rows=4 cols=256 dtype=f32",
    "attention_backward heads=4 kv_heads=2 q=100 dim=64 causal=1 dtype=f16",
    "layer_norm_backward rows=4 cols=256 dtype=f32",
    "cross_entropy rows=4 classes=256 dtype=f32 gradient=1",
    "reduce cols=400000 dtype=i32",
    "reduce cols=400000 segments=9 dtype=i32",
    "scan cols=400000 dtype=i32",
    "top_k cols=400000 k=8 dtype=i32",
    "top_k cols=400000 k=20000 dtype=i32",
    "lower_bound cols=40000 values=100 dtype=i32",
    "upper_bound rows=3 cols=4000 values=100 dtype=i16",
    "sort rows=9 cols=100 dtype=f32",
    "sort_keys cols=40000 segments=9 dtype=f16",
    "sort_pairs cols=40000 dtype=u8 values=i64",
    "cholesky n=301 dtype=f64",
    "lu_factor m=300 n=70 dtype=f64 out=col",
    "geqrf m=300 n=40 dtype=f64",
    "qr m=40 n=70 dtype=f64",
    "solve_triangular n=200 k=3 dtype=f64 upper=1",
    "cholesky_solve n=200 k=1 dtype=f64",
    "lu_solve n=200 k=4 dtype=f64 transposed=1",
    "ormqr m=300 n=40 k=4 dtype=f64",
};

struct Frame : test::MockCall {
  Frame() = default;
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { reset_allocator(); }

  [[nodiscard]] std::unique_ptr<dispatch::AnyReference> sample_of(const Problem& problem) const {
    return dynamic_cast<const dispatch::SingleProblem&>(state_of(problem)).reference(stream);
  }

  /// Later calls get their scratch from a new buffer, which has just the bytes that the problem reports.
  void lend_scratch(const Problem& problem) {
    const std::size_t size = problem.scratch_bytes(stream.target());
    const auto allocate = [size, data = make({static_cast<std::int64_t>(size)}, DType::u8).data()](StreamRef,
                                                                                                   std::size_t bytes) {
      CHECK(bytes == size);
      return data;
    };
    set_allocator({allocate, [](StreamRef, void*, std::size_t) {}});
  }
};

Problem one_problem(const std::string& line) { return Problem::parse(line).at(0); }

}  // namespace

TEST_CASE_METHOD(Frame, "a repeated call at other addresses launches what a first call there would", "[ops]") {
  const Problem problem = one_problem(GENERATE(from_range(sample_lines)));
  CAPTURE(problem.line());
  const auto first = sample_of(problem), second = sample_of(problem);
  lend_scratch(problem);
  const auto recorded = mock::launches_of([&] { first->run(); });
  lend_scratch(problem);
  const auto replayed = mock::launches_of([&] { second->run(); });
  renew_settings();
  const auto afresh = mock::launches_of([&] { second->run(); });
  REQUIRE_FALSE(afresh.empty());
  CHECK((replayed == afresh));
  CHECK((replayed != recorded));
}

TEST_CASE_METHOD(Frame, "a call that alternates between two sets of tensors launches on each", "[ops]") {
  const Problem problem = one_problem(GENERATE(from_range(sample_lines)));
  CAPTURE(problem.line());
  const auto first = sample_of(problem), second = sample_of(problem);
  lend_scratch(problem);
  const auto on_first = mock::launches_of([&] { first->run(); });
  const auto on_second = mock::launches_of([&] { second->run(); });
  CHECK((on_first != on_second));
  CHECK((mock::launches_of([&] { second->run(); }) == on_second));
  CHECK((mock::launches_of([&] { first->run(); }) == on_first));
}

TEST_CASE_METHOD(Frame, "a repeated call at the same addresses is refused once its memory is freed", "[ops]") {
  const Tensor out = make({4, 256}, DType::f32);
  std::optional<Buffer<float>> memory(std::in_place, stream, 4 * 256);
  const Tensor x(memory->data(), {4, 256});
  softmax(stream, x, out);
  softmax(stream, x, out);
  memory.reset();
  stream.synchronize();
  CHECK_FAILS(softmax(stream, x, out), "softmax: x is in host memory");
  CHECK(launches() == 2);
}

TEST_CASE_METHOD(Frame, "after prepare, a call loads nothing, and launches only the problem's kernels", "[ops]") {
  const Problem problem = one_problem(GENERATE(from_range(sample_lines)));
  CAPTURE(problem.line());
  const auto sample = sample_of(problem);
  CHECK(mock::launches_of([&] { problem.prepare(stream); }).empty());
  const std::size_t loads = mock::counts().loads;
  std::set<std::string> symbols;
  for (const std::string& launch : mock::launches_of([&] { sample->run(); }))
    symbols.insert(launch.substr(0, launch.find(' ')));
  CHECK(mock::counts().loads == loads);
  CHECK((!symbols.empty() && symbols.size() <= problem.kernels(stream.target()).size()));
}

TEST_CASE_METHOD(Frame, "a repeated call is refused once its output overlaps an input", "[ops]") {
  const Tensor memory = make({3, 4, 256}, DType::f32);
  const auto at = [&](std::int64_t row) {
    return Tensor(static_cast<float*>(memory.data()) + row * 256, DType::f32, {4, 256});
  };
  const std::function<void(const Tensor&, const Tensor&)> call = GENERATE_REF(
      as<std::function<void(const Tensor&, const Tensor&)>>{},
      [this](const Tensor& x, const Tensor& out) { softmax(stream, x, out); },
      [this](const Tensor& x, const Tensor& out) { scan(stream, x, out); },
      [this](const Tensor& x, const Tensor& out) { map(stream, Expression("2 * x", {"x"}), {x}, out); });
  call(at(0), at(4));
  call(at(8), at(0));
  CHECK_FAILS(call(at(0), at(3)), "shares memory with x");
  call(at(4), at(4));
  call(at(0), at(0));
  CHECK_FAILS(call(at(1), at(0)), "shares memory with x");
  CHECK(launches() == 4);
}

TEST_CASE_METHOD(Frame, "a new shape runs a fallback kernel while its own compiles", "[ops]") {
  const auto [first, later] = GENERATE(table<std::string, std::string>({
      {"map rows=9 cols=200 dtype=f16 expression=a+7 extras=a",
       "map rows=900 cols=5 dtype=f16 expression=a+7 extras=a"},
      {"quantize rows=4 cols=128 dtype=f32 out=e5m2 format=row",
       "quantize rows=4 cols=512 dtype=f32 out=e5m2 format=row"},
      {"top_k cols=9000 k=8 dtype=u64", "top_k rows=9000 cols=64 k=2 dtype=u64"},
      {"upper_bound cols=9 values=9 dtype=u64", "upper_bound cols=9000 values=2000000 dtype=u64"},
      {"softmax rows=4 cols=64 dtype=f16 out=f32", "softmax rows=4 cols=2048 dtype=f16 out=f32"},
  }));
  CAPTURE(later);
  const test::Setting jit("jit", "background");
  sample_of(one_problem(first))->run();
  wait_for_background();
  const auto sample = sample_of(one_problem(later));
  const std::uint64_t before = counters().stand_ins;
  const auto fallback = mock::launches_of([&] { sample->run(); });
  wait_for_background();
  CHECK((mock::launches_of([&] { sample->run(); }) != fallback));
  CHECK(counters().stand_ins == before + 1);
}

TEST_CASE_METHOD(Frame, "a problem with alternatives is tuned on tensors whose call is that very problem", "[ops]") {
  const Problem problem = one_problem(
      GENERATE("map rows=40 cols=100 dtype=f32 expression=a*t extras=a:f32,t:f32:scalar",
               "map batch=3 rows=400 cols=9 dtype=bf16 expression=a+b extras=a,b",
               "quantize rows=9 cols=300 dtype=bf16 format=row", "merge_attention parts=3 rows=2 dim=64 dtype=f16",
               "top_k rows=7 cols=9000 k=8 dtype=f32 sorted=0", "lower_bound cols=40000 values=100 dtype=i32",
               "rms_norm rows=4 cols=256 dtype=f32 residual=1"));
  const auto& single = dynamic_cast<const dispatch::SingleProblem&>(state_of(problem));
  CHECK(single.plans(stream.target(), {dispatch::Search::wide}).size() > 1);
  sample_of(problem)->with_call(
      [&](const auto&, const dispatch::SingleProblem& called, const auto&) { CHECK(called.line() == problem.line()); });
}

TEST_CASE_METHOD(Frame, "preparing a long range records its line, and not each of its problems", "[ops]") {
  const test::Folder folder;
  const test::Setting record("record", (folder.path() / "needs").string());
  const std::string line = "softmax rows=1..5000 cols=256 dtype=f32";
  prepare(stream, Problem::parse(line, Ranges::compact));
  const std::vector<Problem> recorded = Problem::read(folder.path() / "needs", Ranges::compact);
  CHECK((recorded.at(0).line() == line && recorded.size() < 10));
}
