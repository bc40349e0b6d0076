// The standard headers before and after libcu++'s own.
// y: x
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cuda/std/cfloat>
#include <cuda/std/cmath>
#include <cuda/std/tuple>
#include <climits>
__global__ void k(const float* x, float* y, int n) {
    const auto [i, least] = cuda::std::make_tuple(uint32_t{blockIdx.x * blockDim.x + threadIdx.x}, -FLT_MAX);
    y[i] = fminf(fmaxf(x[i], least), INFINITY);
}
