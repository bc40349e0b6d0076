// y: x * 1024
enum class Count : int {};
[[deprecated("use k")]] __device__ void helper();
__attribute__((global)) void k(const float* x, float* y, const __grid_constant__ Count n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i] * static_cast<int>(n);
}
