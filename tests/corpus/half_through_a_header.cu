// kernel: k<float16>
// options: -std=c++17
// type: float16
// y: x * x
#include <mma.h>
template <class scalar_t>
__global__ void k(const scalar_t* x, scalar_t* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = __hmul(x[i], x[i]);
}
