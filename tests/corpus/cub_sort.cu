// launch: grid=1, block=128
// type: int32
// y: np.sort(x)
#include <cub/cub.cuh>
__global__ void k(const int* x, int* y, int n) {
    typedef cub::BlockLoad<int, 128, 8, cub::BLOCK_LOAD_TRANSPOSE> Load;
    typedef cub::BlockRadixSort<int, 128, 8> Sort;
    __shared__ union { Load::TempStorage load; Sort::TempStorage sort; } storage;
    int keys[8];
    Load(storage.load).Load(x, keys);
    __syncthreads();
    Sort(storage.sort).Sort(keys);
    cub::StoreDirectBlocked(threadIdx.x, y, keys);
}
