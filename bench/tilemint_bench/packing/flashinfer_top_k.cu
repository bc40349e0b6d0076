// The one instance of FlashInfer's top-k that flashinfer.top_k(x, k) reaches for f32 on Hopper: unsorted, and not
// deterministic. FlashInfer's own module has every type and transform, and takes many minutes to compile.
#include <flashinfer/sampling.cuh>
#include <flashinfer/topk.cuh>

extern "C" int top_k(float* x, float* values, int32_t* indices, uint32_t rows, uint32_t cols, uint32_t k,
                     flashinfer::sampling::RadixRowState* row_states, cudaStream_t stream) {
  using namespace flashinfer::sampling;
  return TopKDispatch<float, int32_t>(x, indices, values, rows, k, cols, row_states, false, false, TopKTieBreak::None,
                                      stream);
}
