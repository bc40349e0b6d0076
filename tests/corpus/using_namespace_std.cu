// y: np.minimum(np.sqrt(abs(x)), 2)
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>
using namespace std;
__global__ void k(const float* x, float* y, int n) {
    const uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    const size_t last = min(size_t(i), size_t(n - 1));
    float v = min(sqrt(abs(x[last])), 2.0f);
    y[i] = max(move(v), numeric_limits<float>::lowest());
}
