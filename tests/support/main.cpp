#include <cstdlib>

#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

/// Each test program has its own. False means that its tests cannot run here.
bool can_run_tests();

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  constexpr int skipped = 77;
  ::setenv("TILEMINT_EMULATION", "eager", 1);  // the tests' products are too small to gain from it
  if (!can_run_tests()) return skipped;
  return Catch::Session().run(count, words) == 0 ? 0 : 1;
}
