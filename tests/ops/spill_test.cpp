// Compiles a sample of the built-in kernels for each kind of target. TILEMINT_TEST_FULL=1 widens it to every tiling
// and every target.
#include <algorithm>
#include <cstdlib>
#include <set>
#include <tuple>

#include "base/access.hpp"
#include "ops/attention/reference.hpp"
#include "ops/gemm/reference.hpp"
#include "support/catch.hpp"
#include "support/parallel.hpp"
#include "support/plans.hpp"
#include "support/sandbox.hpp"
#include "tilemint/info.hpp"

bool can_run_tests() {
  // The key covers every input, so a cache that the caller names is safe, and saves minutes.
  static const test::Folder cache;
  ::setenv("TILEMINT_CACHE_DIR", cache.path().c_str(), 0);
  return true;
}

namespace {

using namespace tilemint;
using ops::GemmPlan;
using ops::GemmProblem;

// Few tiles and a long k, so that the candidates include those that divide k.
GemmProblem problem_with(const std::string& fields) {
  return ops::read_problem<ops::Gemm>("gemm m=256 n=256 k=16384 " + fields);
}

bool is_full() {
  const char* const full = std::getenv("TILEMINT_TEST_FULL");
  return full != nullptr && std::string_view(full) == "1";
}

bool is_whole(const GemmPlan& plan) { return plan.parts == 1; }
bool is_whole_and_overlaps(const GemmPlan& plan) { return is_whole(plan) && plan.tiling.overlap != ops::Overlap::none; }

class Sample {
 public:
  explicit Sample(const Target& target) : target_(target) {}

  void add_every_tiling(const std::string& fields, bool (*wanted)(const GemmPlan&) = nullptr) {
    const GemmProblem problem = problem_with(fields);
    for (const GemmPlan& plan : candidates(problem)) {
      if (wanted == nullptr || wanted(plan)) add(problem, plan);
    }
  }

  void add_largest_tiling(const std::string& fields, bool in_parts = false) {
    const GemmProblem problem = problem_with(fields);
    std::vector<GemmPlan> plans = candidates(problem);
    std::erase_if(plans, [&](const GemmPlan& plan) { return (plan.parts > 1) != in_parts; });
    INFO(fields);
    REQUIRE_FALSE(plans.empty());
    add(problem, std::ranges::max(plans, {}, [](const GemmPlan& plan) {
          return std::tuple(plan.tiling.m * plan.tiling.n, plan.tiling.resident, plan.tiling.k);
        }));
  }

  /// `tilings` is how many of the tile configurations to take, from the widest.
  void add_attention(const std::string& fields, std::size_t tilings = 5) {
    const auto problem = ops::read_problem<ops::Attention>("attention heads=8 q=512 dtype=bf16 " + fields);
    const auto configs = ops::tile_configs(problem, target_);
    for (std::size_t i = 0; i < std::min(tilings, configs.size()); ++i)
      add(test::footprint<ops::Attention>(problem, {{configs[i]}}, target_).kernels());
  }

  void add_lines(std::string_view lines) { add(distinct_kernels(Problem::parse(lines), target_)); }

  void check(int most_spill_bytes = 0) const {
    std::vector<Binary> binaries(kernels_.size());
    test::in_parallel(kernels_.size(), [&](std::size_t i) { binaries[i] = kernels_[i].compile(target_); });
    for (const Binary& binary : binaries) {
      INFO(binary.kernel << " for " << binary.target);
      CHECK(binary.registers > 0);  // or else the report that tells of spills was not understood
      CHECK(binary.spill_bytes <= most_spill_bytes);
      CHECK(binary.shared_bytes <= target_.shared_bytes);
      INFO(binary.log);
      CHECK_FALSE(test::contains(binary.log, {"C75"}));
      CHECK_FALSE(test::contains(binary.log, {"ptxas warning"}));
    }
  }

 private:
  [[nodiscard]] std::vector<GemmPlan> candidates(const GemmProblem& problem) const {
    return test::candidates<ops::Gemm>(problem, target_);
  }

  void add(const GemmProblem& problem, const GemmPlan& plan) {
    add(test::footprint<ops::Gemm>(problem, plan, target_).kernels());
  }

  void add(const std::vector<Kernel>& kernels) {
    for (const Kernel& kernel : kernels) {
      if (seen_.insert(&state_of(kernel)).second) kernels_.push_back(kernel);
    }
  }

  Target target_;
  std::vector<Kernel> kernels_;
  std::set<const detail::KernelState*> seen_;
};

void check_target(std::string_view name) {
  Sample sample(Target::named(name));
  sample.add_largest_tiling("dtype=bf16 epilogue=bias+residual unaligned=a");
  sample.add_largest_tiling("dtype=bf16 epilogue=bias+residual", true);
  sample.add_largest_tiling("dtype=bf16 epilogue=bias+swiglu+residual");
  if (name == "sm_90a") {
    sample.add_every_tiling("dtype=bf16", is_whole);
    sample.add_every_tiling("dtype=e4m3 scale_a=row scale_b=column fast_sums=1", is_whole_and_overlaps);
    sample.add_every_tiling("dtype=e4m3 scale_a=1x128 scale_b=128x128", is_whole_and_overlaps);
  }
  sample.add_attention("dim=128", name == "sm_90a" ? 5 : 1);
  sample.add_attention("dim=256 page=16", 1);
  sample.add_lines(
      "attention heads=32 kv_heads=8 q=1 kv=32768 dim=128 page=16 dtype=bf16\n"
      "append_kv kv_heads=8 tokens=1 dim=128 dtype=bf16");

  sample.add_lines(
      "softmax rows=9 cols=50257 dtype=bf16\n"
      "layer_norm rows=9 cols=8192 dtype=bf16\n"
      "rms_norm rows=9 cols=9001 dtype=bf16\n"
      "reduce cols=1000000 segments=1000 dtype=f32\n"
      "scan rows=9 cols=1000000 dtype=f32\n"
      "lower_bound cols=100000000 values=100000000 dtype=f32\n"
      "top_k cols=32768 k=1000 dtype=f32\n"
      "top_k cols=16000 k=1000 dtype=f32 sorted=0\n"
      "top_k cols=1000000 k=9 dtype=f32\n"
      "sort rows=999 cols=1000 dtype=f32\n"
      "sort_keys cols=100000000 dtype=f32\n"
      "sort_pairs cols=100000000 dtype=f32 values=i32\n"
      "cholesky n=500 dtype=f64\n"
      "lu_factor m=2000 n=32 dtype=f64\n"
      "geqrf m=2000 n=32 dtype=f64\n"
      "top_k cols=100000000 k=9 dtype=f32");

  sample.add_lines(
      "gemm m=8192 n=8192 k=8192 dtype=e4m3 scale_a=1x128 scale_b=128x128\n"
      "grouped_gemm groups=8 m=8192 n=8192 k=4096 dtype=bf16\n"
      "grouped_gemm groups=128 m=512 n=2048 k=2048 dtype=e4m3 scale_a=mx scale_b=mx\n"
      "gemm m=8192 n=8192 k=200000 dtype=i8 scale_a=row scale_b=column\n"
      "quantize rows=9 cols=4096 dtype=bf16 format=mx");
  sample.add_largest_tiling("dtype=bf16 weights=int4 group=128");
  sample.add_largest_tiling("dtype=f16 weights=mxfp4 epilogue=swiglu");
  sample.add_lines(
      "gemm m=1 n=8192 k=8192 dtype=bf16 weights=int4 group=128 zeros=1 epilogue=swiglu\n"
      "rms_norm rows=9 cols=7168 dtype=bf16 scales=1x128 residual=1\n"
      "rope tokens=9 heads=8 dim=128 dtype=bf16\n"
      "rope_append_kv heads=32 kv_heads=8 tokens=9 dim=128 dtype=bf16 qk_norm=1\n"
      "sample vocab=128256 dtype=f32\n"
      "rms_norm_backward rows=9 cols=4096 dtype=bf16 grad_sum=1\n"
      "cross_entropy rows=9 classes=128256 dtype=bf16 gradient=1");
  if (name == "sm_90a") {
    sample.add_lines(
        "gemm m=1 n=14336 k=4096 dtype=bf16 norm=rms constant_weights=1 epilogue=swiglu\n"
        "gemm m=16 n=6144 k=4096 dtype=bf16 norm=zero_centered constant_weights=1 epilogue=bias\n"
        "gemm m=128 n=14336 k=4096 dtype=bf16 norm=rms constant_weights=1 epilogue=swiglu\n"
        "gemm m=256 n=28672 k=8192 dtype=bf16 constant_weights=1 epilogue=swiglu\n"
        "attention heads=16 kv_heads=1 q=1 kv=1024 dim=64 page=16 dtype=bf16\n"
        "attention heads=16 kv_heads=1 q=1 kv=1024 dim=128 page=16 dtype=bf16\n"
        "attention heads=8 kv_heads=1 q=1 kv=1024 dim=256 page=16 dtype=bf16");
  }
  sample.add_lines(
      fmt::format("moe tokens=4096 hidden=7168 intermediate=2048 experts=256 local=32 top_k=8 dtype=bf16 fp8={:d}",
                  name == "sm_90a"));
  if (name == "sm_80" || name == "sm_90a") sample.add_lines("gemm m=8192 n=8192 k=8192 dtype=f64 emulate=1");

  if (is_full()) {
    for (const char* fields :
         {"dtype=bf16 layout=nt", "dtype=bf16 layout=nn", "dtype=bf16 layout=tn", "dtype=bf16 layout=tt",
          "dtype=tf32 layout=nn", "dtype=f32", "dtype=bf16 epilogue=swiglu", "dtype=bf16 unaligned=o",
          "dtype=bf16 epilogue=bias+residual", "dtype=f64", "dtype=i8", "dtype=e4m3 scale_a=row scale_b=column",
          "dtype=e4m3 scale_a=1x128 scale_b=128x128", "dtype=e4m3 scale_a=mx scale_b=mx",
          "dtype=bf16 weights=int4 group=128", "dtype=bf16 weights=mxfp4 epilogue=swiglu"}) {
      sample.add_every_tiling(fields);
    }
    for (int dim = 32; dim <= 256; dim += 32) {
      for (const char* fields : {"", " ragged=both", " page=16", " soft_cap=30", " unaligned=o", " out=f32",
                                 " score=score+s[head]*(key-query) extras=s:f32:1"})
        sample.add_attention("dim=" + std::to_string(dim) + fields);
    }
  }
  sample.check();

  // Its four accumulators leave so few registers that some numbers of a work item wait in local memory.
  Sample backward(Target::named(name));
  backward.add_lines("attention_backward batch=8 heads=8 q=4096 dim=128 causal=1 dtype=bf16");
  backward.check(96);

  // Likewise the largest tile of f64, with an epilogue.
  Sample updates(Target::named(name));
  if (name == "sm_90a") updates.add_lines("lu_factor m=8192 n=8192 dtype=f64");
  updates.check(32);
}

}  // namespace

TEST_CASE("no built-in kernel spills or draws a C75xx message on sm_80", "[sm_80]") { check_target("sm_80"); }
TEST_CASE("no built-in kernel spills or draws a C75xx message on sm_86", "[sm_86]") { check_target("sm_86"); }
TEST_CASE("no built-in kernel spills or draws a C75xx message on sm_89", "[sm_89]") { check_target("sm_89"); }
TEST_CASE("no built-in kernel spills or draws a C75xx message on sm_90a", "[sm_90a]") { check_target("sm_90a"); }
TEST_CASE("no built-in kernel spills or draws a C75xx message on sm_100a", "[sm_100a]") { check_target("sm_100a"); }
TEST_CASE("no built-in kernel spills or draws a C75xx message on sm_120a", "[sm_120a]") { check_target("sm_120a"); }

TEST_CASE("nor on the other targets that this NVRTC knows", "[others]") {
  const auto [name, first_nvrtc] = GENERATE(table<std::string, std::string>(
      {{"sm_87", "12.8"}, {"sm_103a", "12.9"}, {"sm_110a", "13.0"}, {"sm_121a", "12.9"}}));
  if (is_full() && nvrtc_info().version >= first_nvrtc) check_target(name);
}
