// options: -DA=1 -DB=1 -DP=2 -Drank=2 -Dthreads=3 -Ddetail=0
// launch:
// y: x + 10
#define F 1
#define max(a, b) ((a) > (b) ? (a) : (b))
#include "tile/tile.cuh"
#define Plan 0
struct k {
    static constexpr tile::Shape shape{1, 256};
    static void run(auto block, tile::Tensor<const float, 1> x, tile::Tensor<float, 1> y, int) {
        for (const tile::Position at : tiles(block, y))
            store(y.at(at), load(block, x.at(at)) + float(A + B + P + rank + threads + detail + max(F, Plan)));
    }
};
