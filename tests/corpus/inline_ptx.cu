// options: --use_fast_math -lineinfo --maxrregcount=64
// type: uint32
// y: np.array([bin(v).count("1") for v in x])
__global__ void k(const unsigned* x, unsigned* y, int n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, bits;
    asm("{\n\t.reg .b32 t;\n\tpopc.b32 t, %1;\n\tmov.b32 %0, t;\n}" : "=r"(bits) : "r"(__ldg(x + i)));
    y[i] = bits;
}
