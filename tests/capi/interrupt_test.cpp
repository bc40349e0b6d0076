#include <thread>

#include "support/catch.hpp"
#include "support/sandbox.hpp"
#include "tilemint/tilemint.h"
#include "tilemint/tilemint.hpp"

using namespace tilemint;

TEST_CASE("an interrupt check stops its own thread's compile, which a later call makes", "[capi]") {
  const Kernel kernel = Template::from_source("__global__ void stopped(int* x) { *x = 1; }").instantiate("stopped");
  set_interrupt_check([] { return true; });
  CHECK_FAILS(kernel.compile(Target::named("sm_80")), "interrupted");
  CHECK_NOTHROW(std::jthread([&] { kernel.compile(Target::named("sm_86")); }));
  set_interrupt_check({});
  CHECK_FALSE(kernel.compile(Target::named("sm_80")).from_cache);
}

TEST_CASE("a C program interrupts the compile of a list, and gets no further callback", "[capi]") {
  const char* const lines =
      "map cols=8 dtype=f32 expression=a+9001 extras=a\nmap cols=8 dtype=f32 expression=a+9002 extras=a";
  std::size_t finished = 0;
  const auto each = [](const tilemint_binary*, std::size_t done, std::size_t, void* user) {
    *static_cast<std::size_t*>(user) = done;
  };
  const auto check = [](void* user) -> std::int32_t { return *static_cast<std::size_t*>(user) > 0 ? 1 : 0; };
  REQUIRE(tilemint_interrupt_set_check(check, &finished) == TILEMINT_OK);
  CHECK(tilemint_compile(lines, "sm_80", each, &finished) == TILEMINT_INTERRUPTED);
  CHECK(finished == 1);
  REQUIRE(tilemint_interrupt_set_check(nullptr, nullptr) == TILEMINT_OK);
  CHECK(tilemint_compile(lines, "sm_80", each, &finished) == TILEMINT_OK);
  CHECK(finished == 2);
}
