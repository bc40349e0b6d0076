// nvcc has these names and overloads without an include, and the source has one type of its own.
// needs: nothing
// y: np.sqrt(abs(x)) + 32 + 8 + np.maximum(x, 0)
typedef unsigned long uint64_t;
__global__ void k(const float* x, float* y, int32_t n) {
    const uint i = blockIdx.x * blockDim.x + threadIdx.x;
    const uint64_t three = 3;
    y[i] = pow(fabs(x[i]), 0.5) + sqrt(n) + std::pow(2, three) + fmax(x[i], 0.0);
}
