// nvcc declares these without an include.
// needs: nothing
// y: np.maximum(x, 0)
__global__ void k(const float* x, float* y, int32_t n) {
    const int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    float best = -INFINITY;
    if (i < min(n, INT_MAX)) y[i] = std::fmax(fmaxf(best, x[i]), 0.0f);
}
