// kernel: k<half>
// type: float16
// y: x + x
#include <cuda_fp16.h>
template <class T>
__global__ void k(const T* x, T* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = __hadd(x[i], x[i]);
}
