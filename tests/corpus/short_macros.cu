// options: -DA=1 -DB=1 -DP=2 -Drank=2 -DT=float -Dtype=3 -Dcount=4 -Dtile=256
// y: x + 13
#define Element 0
__global__ void k(const T* x, T* y, int n) {
    const int i = blockIdx.x * tile + threadIdx.x;
    y[i] = x[i] + A + B + P + rank + type + count + Element;
}
