// A CuPy RawKernel.
// y: 2 * x + 1
extern "C" __global__ void k(const float* x, float* y, int n) {
    int tid = blockDim.x * blockIdx.x + threadIdx.x;
    if (tid < n) y[tid] = 2 * x[tid] + 1;
}
