// y: x + 3
namespace {
__device__ __forceinline__ float plus3(float x) { return x + 3; }
static __global__ void k(const float* x, float* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = plus3(x[i]);
}
}
