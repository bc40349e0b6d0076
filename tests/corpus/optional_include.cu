// y: 3 * x
#if __has_include("absent.h") || __has_include(<vector>)
#error there are no such files
#elif __has_include(<config.h>)
/* settings */ #  include \
    <config.h>
#endif
__global__ void k(const float* x, float* y, int n) { y[blockIdx.x * 256 + threadIdx.x] = factor * x[blockIdx.x * 256 + threadIdx.x]; }
