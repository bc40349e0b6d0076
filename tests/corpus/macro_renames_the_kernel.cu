// kernel: KERNEL_NAME
// options: -DKERNEL_NAME=chosen -DREAL=float
// y: x
__global__ void KERNEL_NAME(const REAL* x, REAL* y, int n) { y[blockIdx.x * 256 + threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x]; }
