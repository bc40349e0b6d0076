// A CuPy RawModule, as C++11.
// options: --std=c++11
// y: x * x
#include <stdint.h>
extern "C" {
__global__ void other(float* y) { y[0] = 0; }
__global__ void k(const float* __restrict__ x, float* __restrict__ y, const uint32_t n) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] = x[i] * x[i];
}
}
