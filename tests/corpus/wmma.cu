// launch: grid=1, block=32
// y: np.pad((x[:256].reshape(16, 16) @ x[256:512].reshape(16, 16)).ravel(), (0, 768))
#include <mma.h>
using namespace nvcuda;
__global__ void k(const float* x, float* y, int n) {
    __shared__ __align__(32) half both[512];
    for (int i = threadIdx.x; i < 512; i += 32) both[i] = __float2half(x[i]);
    __syncwarp();
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
    wmma::fill_fragment(c, 0.0f);
    wmma::load_matrix_sync(a, both, 16);
    wmma::load_matrix_sync(b, both + 256, 16);
    wmma::mma_sync(c, a, b, c);
    wmma::store_matrix_sync(y, c, 16, wmma::mem_row_major);
}
