// The launches of top_p_sampling_from_probs(softmax(logits), p) in FlashInfer, with its defaults on Hopper.
#include <flashinfer/sampling.cuh>

extern "C" int top_p(float* logits, float* probabilities, int32_t* tokens, bool* valid, void* workspace,
                     size_t workspace_bytes, uint32_t rows, uint32_t vocab, float p, uint64_t seed,
                     cudaStream_t stream) {
  using namespace flashinfer::sampling;
  const cudaError_t status =
      OnlineSoftmax<float>(logits, probabilities, rows, vocab, nullptr, 1, workspace, workspace_bytes, true, stream);
  if (status != cudaSuccess) return status;
  return TopPSamplingFromProb<float, int32_t>(probabilities, tokens, valid, nullptr, nullptr, rows, p, vocab, true,
                                              nullptr, seed, nullptr, 0, stream);
}
