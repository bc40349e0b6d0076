#include "support/sandbox.hpp"

bool can_run_tests() {
  test::isolate_process();
  return true;
}
