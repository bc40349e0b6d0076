// How stored tuning results reach calls, lists and bundles.
#include "base/os/filesystem.hpp"
#include "cache/bundle.hpp"
#include "cache/record_store.hpp"
#include "ops/gemm/gemm.hpp"
#include "ops/gemm/reference.hpp"
#include "runtime/compiled_kernel.hpp"
#include "runtime/tuner/results.hpp"
#include "support/mock_call.hpp"
#include "support/plans.hpp"
#include "support/sandbox.hpp"

namespace {

using namespace tilemint;

const std::string line = "gemm m=64 n=64 k=64 dtype=bf16";
const std::string narrow = "tile=64x16x64 cluster=1x1 resident=3 swapped=0 split=1 parts=1";

struct Tuned : test::MockCall {
  /// As an earlier version of the library, with another compiler, would have left it.
  [[nodiscard]] cache::Record record_of(const std::string& best, const std::string& gpu = "Stand-in 0") const {
    cache::Record record = runtime::empty_record(line, stream.target());
    record.runs = {{gpu, "old templates", "old compiler", 1, "the old default", best}};
    return record;
  }

  void store(const cache::Record& record) const {
    cache::merge_record(cache::Folder(folder.path()), record);
    set_setting("cache_dir", folder.path().string());
  }

  bool runs_narrow() {
    gemm(stream, a, a.transposed(), out);
    return test::contains(mock::last_launch().symbol, {"_m64_n16_k64_cluster_m1_cluster_n1_resident3_"});
  }

  test::Folder folder;
  test::Setting cache_dir{"cache_dir", folder.path().string()};
  Tensor a = make({64, 64});
  Tensor out = make({64, 64});
};

}  // namespace

TEST_CASE("only the tuner chooses a plan in CUDA Tile, and only for the cards with tcgen05", "[ops]") {
  const auto problem = ops::read_problem<ops::Gemm>(line);
  const std::string name = "tile=128x128x64 cuda_tile";
  const auto offers = [&](const char* target, ops::Search search) {
    return std::ranges::any_of(test::candidates<ops::Gemm>(problem, Target::named(target), search),
                               &ops::GemmPlan::cuda_tile);
  };
  for (const char* target : {"sm_100a", "sm_103a"}) {
    CHECK_FALSE(offers(target, {}));
    CHECK(offers(target, {ops::Search::wide}) == !tileiras_info().version.empty());
    CHECK(offers(target, {ops::Search::wide, name}));
  }
  for (const char* target : {"sm_90a", "sm_120a"}) CHECK_FALSE(offers(target, {ops::Search::wide, name}));
  const test::Setting forced("lowering", "cuda_tile");
  CHECK(ops::default_plan<ops::Gemm>(problem, Target::named("sm_90a")).cuda_tile);
  CHECK_FALSE(ops::default_plan<ops::Gemm>(ops::read_problem<ops::Gemm>(line + " norm=rms"), Target::named("sm_90a"))
                  .cuda_tile);
}

TEST_CASE("an architecture and its family share the tuning records of the plain name", "[ops]") {
  const test::Setting portable("lowering", "portable");
  for (const char* target : {"sm_100a", "sm_100f"})
    CHECK(runtime::empty_record(line, Target::named(target)).file_name() ==
          cache::Record{line, "sm_100", 148, "portable"}.file_name());
}

TEST_CASE_METHOD(Tuned, "a stored choice outlives its template and compiler, and yields to the setting", "[ops]") {
  CHECK_FALSE(runs_narrow());
  store(record_of(narrow + " with ptxas=-O2"));
  CHECK(runs_narrow());
  CHECK_CONTAINS(Problem::parse(line).at(0).kernels(stream.target()).at(0).name(), "with ptxas=-O2");
  const test::Setting off("tune", "off");
  CHECK_FALSE(runs_narrow());
}

TEST_CASE_METHOD(Tuned, "a stored choice that is not valid, or brings options of its own, gives the default", "[ops]") {
  store(record_of(GENERATE(as<std::string>{}, "tile=64x16x48 cluster=1x1 resident=3 swapped=0 split=1 parts=1", "",
                           narrow + " with ptxas=--warning-as-error", narrow + " with controls=0123")));
  CHECK_FALSE(runs_narrow());
}

TEST_CASE_METHOD(Tuned, "another GPU's choice is compiled for the target, but not run here", "[ops]") {
  store(record_of(narrow, "Another card"));
  CHECK(Problem::parse(line).at(0).kernels(Target::named("sm_90a")).size() == 2);
  CHECK(Problem::parse(line).at(0).kernels(Target::named("sm_90a:114")).size() == 1);
  CHECK_FALSE(runs_narrow());
}

TEST_CASE_METHOD(Tuned, "a stale bundle is reported, and keeps its lines and choices for the next one", "[ops]") {
  const test::Log log;
  const test::Folder files;
  const cache::Entry old{{Digest::of("old"), {}}, "", "cubin"};
  const fs::path stale =
      files.write("stale", cache::encode(cache::Bundle{"0.0.1", "old", line + "\n", {record_of(narrow)}, {old}}));
  const Contents added = import_bundle(stale);
  CHECK((added.kernels == 0 && added.stale_kernels == 1 && added.tuning_records == 1));
  CHECK(log.count("are stale: tilemint 0.0.1") == 1);
  CHECK(runs_narrow());

  const Contents rebuilt = export_bundle(files.path() / "new", Problem::read(stale), {stream.target()});
  CHECK((rebuilt.kernels == 2 && rebuilt.tuning_records == 1 && rebuilt.problems == 1));
  clear_cache();
  CHECK(runs_narrow());
  clear_cache(true);
  CHECK_FALSE(runs_narrow());
  const test::Setting layer("cache_path", (files.path() / "new").string());
  CHECK(runs_narrow());
}

TEST_CASE_METHOD(Tuned, "tuning refuses a bad budget, space or argument list", "[ops]") {
  const Template source = Template::from_source("template <int n = 1> __global__ void look(const void* x) {}");
  const std::array<Argument, 1> arguments{a};
  const Configuration one{.launch = {.grid = {1}, .block = {1}}};
  CHECK_FAILS(tune(stream, Problem::parse(line).at(0), {.seconds = -1}), "the budget is -1");
  CHECK_FAILS(tune(stream, source, "look", {}, arguments), "has 0 configurations");
  CHECK_FAILS(tune(stream, source, "look", {one, one}, arguments), "'grid=1x1x1 block=1x1x1' twice");
  CHECK_FAILS(tune(stream, source, "look", {one}, {}), "takes 1 arguments");
  CHECK_FAILS(tune(stream, source, "look", {one}, arguments), "writes no tensor");
}

TEST_CASE("a control file is part of the key, and never ignored in silence", "[ops]") {
  const Template source = Template::from_source("__global__ void controlled() {}");
  const std::string error = test::error_of([&] {
    source.instantiate("controlled", {}, {.controls = "not a control file"}).compile(Target::named("sm_90a"));
  });
  CAPTURE(error);
  CHECK((test::contains(error, {"needs NVRTC 13.3"}) || test::contains(error, {"controls file"})));
  CHECK_FAILS(source.instantiate("controlled", {}, {.compiler_options = {"-Xptxas=--apply-controls=x"}}),
              "not allowed");
}

TEST_CASE_METHOD(Tuned, "a line is tuned on tensors whose call is that very problem", "[ops]") {
  const std::string fields =
      GENERATE("m=8 batch=6 b_batch=1", "m=8 batch=6 batch_dims=3", "m=1 layout=tt unaligned=none",
               "m=8 batch=6 a_batch=2 batch_dims=3", "m=8 batch=6 b_batch=3 batch_dims=3",
               "m=9 unaligned=abo out_layout=t", "m=1 epilogue=bias,residual", "m=8 batch=5");
  const ops::GemmProblem problem = ops::read_problem<ops::Gemm>("gemm n=16 k=24 dtype=f16 " + fields);
  const ops::Gemm::Reference sample(problem, stream);
  sample.with_arguments(
      [&](const auto& call) { CHECK(ops::line_of(ops::Gemm::describe(call).problem) == ops::line_of(problem)); });
}

TEST_CASE_METHOD(Tuned, "a line that no call has is not tuned", "[ops]") {
  CHECK_FAILS(tune(stream, Problem::parse("gemm m=1 n=64 k=64 batch=8 b_batch=1 dtype=bf16").at(0)),
              "is 'gemm m=8 n=64 k=64 dtype=bf16'; tune that");
}
