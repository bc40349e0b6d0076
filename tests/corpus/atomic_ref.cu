// type: int32
// y: np.bincount(x + 8, minlength=1024)
#include <cuda/atomic>
__global__ void k(const int* x, int* y, int n) {
    cuda::atomic_ref<int, cuda::thread_scope_device> bin(y[x[blockIdx.x * blockDim.x + threadIdx.x] + 8]);
    bin.fetch_add(1, cuda::memory_order_relaxed);
}
