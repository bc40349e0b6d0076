// kernel: k<float, 3>
// options: -std=c++14
// y: 3 * x
namespace lib { namespace ops {
template <typename T, int FACTOR>
__global__ void k(const T* x, T* y, int n) {
    int concept = blockIdx.x * blockDim.x + threadIdx.x, requires = FACTOR;
    if (concept < n) y[concept] = requires * x[concept];
}
}}
