// The runtime's shared state under ThreadSanitizer, on the mock driver.
#include <deque>

#include "base/os/filesystem.hpp"
#include "support/mock_call.hpp"
#include "support/parallel.hpp"
#include "support/sandbox.hpp"

using namespace tilemint;

TEST_CASE("threads make first calls in the background while others record, prune and change settings") {
  const test::Folder folder;
  const test::Setting jit("jit", "background"), threads("threads", "4"),
      record("record", (folder.path() / "record").string());
  std::deque<test::MockCall> callers(6);
  test::in_parallel(
      callers.size(),
      [&](std::size_t i) {
        test::MockCall& own = callers[i];
        const Tensor a = own.make({1024, 64}), out = own.make({1024, 1024});
        for (int round = 0; round < 60; ++round) {
          const std::int64_t m = round % 2 == 0 ? 64 : 1024;
          gemm(own.stream, a.slice(0, 0, m), a.transposed(), out.slice(0, 0, m));
          if (i == 0) prune_cache(0);
          if (i == 1) set_setting("cache_wait", std::to_string(round + 1));
          if (round == 30) wait_for_background();
        }
      },
      callers.size());
  wait_for_background();
  CHECK(counters().stand_ins > 0);
  CHECK(Problem::read(folder.path() / "record").size() == 2);
}

TEST_CASE("threads compile, evict, export, import and tune at once") {
  const test::Folder folder;
  const test::Setting size("cache_size", "200K");
  const Template source = Template::from_source("template <int n> __global__ void set(float* x) { *x = n; }");
  const std::uint64_t before = counters().tunings;
  std::deque<test::MockCall> callers(4);
  test::in_parallel(
      callers.size(),
      [&](std::size_t i) {
        for (int n = 0; n < 6; ++n) source.instantiate("set", {{"n", n}}).prepare(Device(n % 2));
        const Tensor x = callers[i].make({16}, DType::f32);
        const auto at = [](int n) { return Configuration{{{"n", n}}, {.grid = {1}, .block = {1}}}; };
        tune(callers[i].stream, source, "set", {at(0), at(1)}, std::array<Argument, 1>{x}, {.seconds = 0});
        const fs::path bundle = folder.path() / std::to_string(i);
        export_bundle(bundle, Problem::parse("append_kv kv_heads=1 tokens=1..2 dim=8 dtype=f16"),
                      {Target::named("sm_80")});
        import_bundle(bundle);
      },
      callers.size());
  CHECK(counters().tunings > before);
  CHECK(verify_cache().kernels == 0);
}
