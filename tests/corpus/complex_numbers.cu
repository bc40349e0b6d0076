// launch: grid=2, block=256
// y: (x.view(np.complex64) ** 2).view(np.float32)
#include <cuComplex.h>
#include <math_constants.h>
__global__ void k(const cuFloatComplex* x, cuFloatComplex* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 2 * i < n ? cuCmulf(x[i], x[i]) : make_cuFloatComplex(CUDART_NAN_F, CUDART_INF_F);
}
