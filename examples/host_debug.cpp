// Runs a tile kernel on the CPU, where a debugger can step through it. It needs only the tile headers.
#include <cstdio>
#include <vector>

#include "kernels/vector_add.cuh"

int main() {
  const std::vector<float> x(1000, 1.0F), y(1000, 2.0F);
  std::vector<float> sum(1000);
  host::launch<vector_add<float, 256>>(host::tensor(x.data(), 1000), host::tensor(y.data(), 1000),
                                       host::tensor(sum.data(), 1000));
  std::printf("sum[999] = %g\n", sum.back());
  return sum.back() == 3.0F ? 0 : 1;
}
