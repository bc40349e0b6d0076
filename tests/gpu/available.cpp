#include <cstdio>

#include "tilemint/tilemint.hpp"

bool can_run_tests() {
  if (tilemint::Device::count() == 0) std::puts("There is no GPU, so these tests are skipped.");
  return tilemint::Device::count() > 0;
}
