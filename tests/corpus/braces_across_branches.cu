// y: x + 7
__device__ float shifted(float x) {
#if __CUDA_ARCH__ >= 800
    if (x == x) {
#else
    if (!isnan(x)) {
#endif
        return x + 7;
    }
    return 0;
}
__global__ void k(const float* x, float* y, int n) { y[blockIdx.x * 256 + threadIdx.x] = shifted(x[blockIdx.x * 256 + threadIdx.x]); }
