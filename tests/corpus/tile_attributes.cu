// kernel: k<T=f32>
// needs: CUDA Tile
// launch: grid=4
// y: x + x
#include <cuda_tile.h>
namespace ct = cuda::tiles;
template <class T>
[[using cutile: hint(900, occupancy = 2)]]
__tile_global__ void k(const T* x, T* y, int32_t n) {
    const auto at = ct::bid().x * 256 + ct::iota<ct::tile<uint32_t, ct::shape<256>>>();
    ct::store(y + at, ct::max(ct::load(x + at), ct::full<ct::tile<T, ct::shape<256>>>(-INFINITY)) * T(2));
}
