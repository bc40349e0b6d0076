// kernel: k<T=float>
// y: np.repeat(x.reshape(-1, 32).max(1), 32)
#include <limits>
template <class T>
__global__ void k(const T* x, T* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    T best = i < n ? x[i] : -std::numeric_limits<T>::infinity();
    for (int mask = 16; mask > 0; mask /= 2) best = max(best, __shfl_xor_sync(0xffffffff, best, mask));
    y[i] = best;
}
