// kernel: k<half>
// needs: CUDA Tile
// launch: grid=4
// type: float16
// y: 3 * x
#include <cmath>
#include <cstdint>
#include <cuda_fp16.h>
#include <cuda_tile.h>
#include <type_traits>
#define WIDTH 256
namespace ct = cuda::tiles;
template <class T>
#if __CUDACC_VER_MAJOR__ >= 13
[[using cutile: hint(900, occupancy = 1)]]
#endif
__tile_global__ void k(const T* x, T* y, std::int64_t n) {
    using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
    const auto at = ct::bid().x * WIDTH + ct::iota<ct::tile<unsigned, ct::shape<WIDTH>>>();
    ct::store(y + at, ct::element_cast<T>(ct::element_cast<Wide>(ct::load(x + at)) * Wide(int(M_PI))));
}
