// kernel: k<N=2, M=10>
// options: -DNEW_ORDER
// y: 2 * x + 10
#ifndef NEW_ORDER
template <int N, int M>
#else
template <int M, int N>
#endif
__global__ void k(const float* x, float* y, int n) { y[blockIdx.x * 256 + threadIdx.x] = N * x[blockIdx.x * 256 + threadIdx.x] + M; }
