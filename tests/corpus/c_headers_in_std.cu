// needs: nothing
// y: np.sqrt(abs(x)) + np.exp(x / 8) + np.maximum(x, 0) + x**2
#include <algorithm>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
__global__ void k(const float* x, float* y, std::size_t n) {
    const std::uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    float v;
    std::memcpy(&v, x + i, sizeof v);
    static_assert(sizeof(std::sqrt(v)) == 4 && sizeof(std::sqrt(1.0)) == 8 && sizeof(std::byte) == 1);
    if (i < n && std::isfinite(v)) y[i] = std::sqrt(std::abs(v)) + std::exp(v / 8) + std::max(v, 0.0f) + std::pow(v, 2);
}
