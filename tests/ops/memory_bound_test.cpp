// The host's side of map, the row operations, reduce, scan, top_k and the searches.
#include <set>

#include "base/access.hpp"
#include "base/tensor/dtype.hpp"
#include "ops/rows/reference.hpp"
#include "support/mock_call.hpp"
#include "support/plans.hpp"
#include "support/sandbox.hpp"

namespace {

using namespace tilemint;
using Calls = test::MockCall;
constexpr DType f32 = DType::f32, i64 = DType::i64;

std::string refusal_of(const std::string& line) {
  return test::error_of([&] { Problem::parse(line); });
}

}  // namespace

TEST_CASE("the lines of the memory-bound operations read back as they are written", "[ops]") {
  for (const std::string line :
       {"map batch=2 rows=40 cols=9 dtype=f32 batch_dims=3 crosswise=1 expression=a%20*t extras=a:bf16,t:f32:scalar",
        "softmax rows=32768 cols=8192 dtype=bf16 out=f32 unaligned=1",
        "rms_norm rows=1 cols=7 dtype=f16 weight=f32 residual=1", "layer_norm rows=0 cols=8 dtype=f64",
        "reduce rows=3 cols=5 dtype=bf16 unaligned=0 op=argmax",
        "reduce cols=99 segments=0 offsets=i64 dtype=i32 out=i64 op=a*b identity=1 transform=x+s extras=s:i64:scalar",
        "scan rows=2 cols=5 dtype=f32 exclusive=1 op=max",
        "top_k rows=2 cols=64 k=8 dtype=f16 indices=i32 largest=0 sorted=0",
        "lower_bound cols=5 values=9 dtype=u32 out=i32", "upper_bound cols=0 values=1 dtype=f64",
        "find_if cols=9 dtype=f32 unaligned=1 predicate=x>t extras=t:f32:scalar"})
    CHECK(Problem::parse(line).at(0).line() == line);
}

TEST_CASE("a bad line of a memory-bound operation names its cause", "[ops]") {
  CHECK_CONTAINS(refusal_of("softmax rows=1 cols=8 dtype=i32"), "x is i32, but must be bf16");
  CHECK_CONTAINS(refusal_of("softmax rows=1 cols=8 dtype=f32 residual=1"), "'residual' is not a field");
  CHECK_CONTAINS(refusal_of("scan rows=9000000000 cols=9000000000 dtype=f32"), "larger than any memory");
  CHECK_CONTAINS(refusal_of("reduce cols=8 dtype=f32 op=summ"), "'summ' is not sum, min");
  CHECK_CONTAINS(refusal_of("reduce cols=8 dtype=f32 op=max identity=0"), "has its own identity");
  CHECK_CONTAINS(refusal_of("reduce rows=2 cols=8 segments=3 dtype=f32"), "there is one row");
  CHECK_CONTAINS(refusal_of("reduce cols=3000000000 dtype=f32 op=argmin out=i32"), "cannot hold 2999999999");
  CHECK_CONTAINS(refusal_of("scan cols=8 dtype=f32 op=argmax"), "cannot be argmax");
  CHECK_CONTAINS(refusal_of("top_k cols=8 k=9 dtype=f32"), "k is 9, but a row has only 8");
  CHECK_CONTAINS(refusal_of("find_if cols=8 dtype=f32 predicate=x extras=index"), "cannot be called index");
  CHECK_CONTAINS(refusal_of("map cols=8 dtype=f32 expression=t extras=t:bf16:scalar"),
                 "name:type:scalar of f32, f64 or i64");
}

TEST_CASE("rows of 1 to 65536 elements need at most 48 softmax kernels, and always fit their plan", "[ops]") {
  const Target target = Target::named(GENERATE("sm_90a", "sm_80"));
  for (const DType dtype : {DType::bf16, f32, DType::f64}) {
    std::set<const detail::KernelState*> kernels;
    int too_narrow = 0;
    for (std::int64_t cols = 1; cols <= 65536; cols += cols < 1100 ? 1 : 15) {
      const auto run = static_cast<std::int64_t>(16 / size_of(dtype));
      const ops::RowProblem problem{1000, cols, ops::RowKind::softmax, dtype, dtype, dtype, false, cols % run == 0};
      const ops::RowPlan plan = ops::default_plan<ops::Rows>(problem, target);
      kernels.insert(&state_of(test::footprint<ops::Rows>(problem, plan, target).kernels()[0]));
      const std::int64_t lead = !problem.aligned && plan.rows == 1 ? run - 1 : 0;
      too_narrow += !plan.loops && std::int64_t{plan.cols} * plan.split < cols + lead ? 1 : 0;
    }
    CHECK(kernels.size() <= 48);
    CHECK(too_narrow == 0);
  }
}

TEST_CASE("the blocks of a norm repeat unaligned rows, and cover them with little to spare", "[ops]") {
  const Target target = Target::named("sm_90a");
  const DType dtype = GENERATE(DType::bf16, f32);
  for (std::int64_t cols = 1025; cols < 80000; cols += 126) {
    CAPTURE(cols);
    const ops::RowPlan plan =
        ops::default_plan<ops::Rows>({1000, cols, ops::RowKind::layer_norm, dtype, dtype, dtype, false, false}, target);
    const std::int64_t covered = std::int64_t{plan.cols} * plan.split;
    const std::int64_t reach = cols + static_cast<std::int64_t>(16 / size_of(dtype)) - 1;
    REQUIRE((plan.repeats && plan.split <= 16 && covered >= reach && 3 * covered <= 4 * reach));
  }
}

TEST_CASE("a cluster holds a vocabulary with little to spare, in kernels that do not spill", "[ops]") {
  const Target target = Target::named("sm_90a");
  const std::string operation = GENERATE("softmax", "rms_norm", "layer_norm");
  for (const char* const sizes : {"cols=151936 dtype=bf16", "cols=201088 dtype=bf16", "cols=152064 dtype=f32"}) {
    CAPTURE(operation, sizes);
    const auto problem = ops::read_problem<ops::Rows>(operation + " rows=1000 " + sizes);
    const ops::RowPlan plan = ops::default_plan<ops::Rows>(problem, target);
    CHECK((!plan.loops && 100 * plan.cols * plan.split <= 115 * problem.cols));
    CHECK(test::footprint<ops::Rows>(problem, plan, target).kernels()[0].compile(target).spill_bytes == 0);
  }
}

TEST_CASE("only a GPU with all its multiprocessors gets clusters of more than 8 blocks", "[ops]") {
  Target target = Target::named("sm_90a");
  const auto problem = ops::read_problem<ops::Rows>("softmax rows=1000 cols=262144 dtype=bf16");
  CHECK(ops::default_plan<ops::Rows>(problem, target).split == 16);
  target.sm_count = 114;
  for (const ops::RowPlan& plan : test::candidates<ops::Rows>(problem, target, {ops::Search::wide}))
    CHECK(plan.split <= 8);
}

TEST_CASE("the tuner may read a long row twice, in several ways that each compile", "[ops]") {
  const Target target = Target::named("sm_90a");
  const DType dtype = GENERATE(DType::bf16, DType::f64);
  const ops::RowProblem problem{1000, 50257, ops::RowKind::rms_norm, dtype, DType::bf16, dtype, false, false};
  const std::vector<ops::RowPlan> plans = test::candidates<ops::Rows>(problem, target, {ops::Search::wide});
  std::set<std::string> names;
  std::set<int> splits;
  for (const ops::RowPlan& plan : plans) {
    names.insert(plan.name());
    if (!plan.loops) continue;
    splits.insert(plan.split);
    CHECK_NOTHROW(test::footprint<ops::Rows>(problem, plan, target).kernels()[0].compile(target));
  }
  CHECK(names.size() == plans.size());
  CHECK(splits == std::set{1, 2, 4, 8});
}

TEST_CASE_METHOD(Calls, "memory-bound operations refuse tensors that do not fit together", "[ops]") {
  const Tensor x = make({4, 6}, f32), out = make({4, 6}, f32), line = make({6}, f32), indices = make({4, 2}, i64);
  const Expression sum("a + b", {"a", "b"});
  CHECK_FAILS(softmax(stream, x, line), "x is 4x6, so out must be 4x6, but it is 6");
  CHECK_FAILS(softmax(stream, make({}, f32), make({}, f32)), "no dimensions");
  CHECK_FAILS(rms_norm(stream, x, out, {.weight = make({4}, f32)}), "weight must be 6");
  CHECK_FAILS(rms_norm(stream, x, out, {.eps = -1}), "eps is -1");
  CHECK_FAILS(rms_norm(stream, x, out, {.sum = x}), "no residual");
  CHECK_FAILS(rms_norm(stream, x, out, {.residual = x, .sum = out}), "shares memory");
  CHECK_FAILS(layer_norm(stream, x, out, {.weight = line, .bias = make({6})}), "bias is bf16, but must be f32");
  CHECK_FAILS(map(stream, sum, {x, make({4}, f32)}, out), "b is 4, which does not broadcast to out, 4x6");
  CHECK_FAILS(map(stream, sum, {x}, out), "2 extras (a, b), but 1");
  CHECK_FAILS(map(stream, sum, {x, out.slice(0, 0, 1)}, out), "without being exactly that tensor");
  CHECK_FAILS(reduce(stream, x, line), "out must be 4");
  CHECK_FAILS(reduce(stream, x, line, {.offsets = make({7}, i64)}), "since there are offsets");
  CHECK_FAILS(reduce(stream, line, make({6}, f32), {.offsets = make({3}, i64)}), "3 entries, so out must be 2");
  CHECK_FAILS(scan(stream, line, line, {.offsets = make({3}, f32)}), "offsets is f32, but must be i64 or i32");
  CHECK_FAILS(scan(stream, line.slice(0, 0, 5), line.slice(0, 1, 6)), "shares memory with x");
  CHECK_FAILS(top_k(stream, x, make({4, 7}, f32), make({4, 7}, i64)), "k is 7");
  CHECK_FAILS(top_k(stream, x, make({3, 2}, f32), indices), "x is 4x6, and values is 3x2");
  CHECK_FAILS(lower_bound(stream, line, make({4, 2}), indices), "values is bf16, but must be f32");
  CHECK_FAILS(find_if(stream, line, Expression("x > 0"), indices), "must have one element");
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Calls, "with nothing to compute, memory-bound operations take null and launch nothing", "[ops]") {
  const Tensor rows(nullptr, f32, {0, 6}), none(nullptr, f32, {0}), indices(nullptr, i64, {0, 6});
  softmax(stream, rows, rows);
  layer_norm(stream, rows.transposed(), rows.transposed());
  map(stream, Expression("a", {"a"}), {rows}, rows);
  reduce(stream, rows, none);
  scan(stream, rows, rows);
  top_k(stream, rows, rows, indices);
  upper_bound(stream, none, rows, indices);
  CHECK(launches() == 0);
}

TEST_CASE_METHOD(Calls, "a fault in a user's code is reported by the name of that part", "[ops]") {
  const Tensor x = make({6}, f32);
  CHECK_FAILS(map(stream, Expression("a + oops", {"a"}), {x}, x), "expression(1)", "oops");
  CHECK_FAILS(scan(stream, x, x, {.op = Operator("a + b", "nought")}), "identity(1)", "nought");
}

TEST_CASE_METHOD(Calls, "leading dimensions take one launch if they merge, and else the fewest", "[ops]") {
  const Tensor x = make({50, 3, 7, 8}, f32);
  scan(stream, x.transposed(0, 2), x.transposed(0, 2));
  CHECK(launches() == 1);
  scan(stream, x.slice(1, 0, 2), x.slice(1, 0, 2));
  CHECK(launches() == 1 + 14);
  softmax(stream, x.slice(1, 0, 2), x.slice(1, 0, 2));
  CHECK(launches() == 1 + 14 + 1);
}

TEST_CASE_METHOD(Calls, "map fills its tiles when the last but one dimension is short", "[ops]") {
  const Tensor x = make({1024, 2, 32}), factor = make({2, 1});
  map(stream, Expression("a * b", {"a", "b"}), {x, factor}, make({1024, 2, 32}));
  CHECK(mock::last_launch().grid[0] == x.size() / 4096);
}
