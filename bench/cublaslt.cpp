// cuBLASLt's products of int8, called directly: out[m, n] = a[m, k] * b[n, k]^T, all row-major, with sums of int32.
#include <cublasLt.h>

#include <array>
#include <cstdint>

struct Product {
  cublasLtHandle_t library = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatrixLayout_t a = nullptr, b = nullptr, out = nullptr;
  std::array<cublasLtMatmulHeuristicResult_t, 32> candidates{};
};

/// It is never freed. `count` gets the number of algorithms that the heuristic offers.
extern "C" Product* plan_product(std::int64_t m, std::int64_t n, std::int64_t k, std::size_t workspace_bytes,
                                 int* count) {
  auto* const p = new Product;
  const cublasOperation_t transposed = CUBLAS_OP_T;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtCreate(&p->library);
  cublasLtMatmulDescCreate(&p->operation, CUBLAS_COMPUTE_32I, CUDA_R_32I);
  cublasLtMatmulDescSetAttribute(p->operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed);
  cublasLtMatrixLayoutCreate(&p->a, CUDA_R_8I, k, m, k);
  cublasLtMatrixLayoutCreate(&p->b, CUDA_R_8I, k, n, k);
  cublasLtMatrixLayoutCreate(&p->out, CUDA_R_32I, n, m, n);
  cublasLtMatmulPreferenceCreate(&preference);
  cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes,
                                       sizeof workspace_bytes);
  *count = 0;
  cublasLtMatmulAlgoGetHeuristic(p->library, p->operation, p->b, p->a, p->out, p->out, preference,
                                 static_cast<int>(p->candidates.size()), p->candidates.data(), count);
  return p;
}

extern "C" int run_product(const Product* p, int candidate, const void* a, const void* b, void* out, void* workspace,
                           std::size_t workspace_bytes, cudaStream_t stream) {
  const int one = 1;
  const int zero = 0;
  return cublasLtMatmul(p->library, p->operation, &one, b, p->b, a, p->a, &zero, out, p->out, out, p->out,
                        &p->candidates[candidate].algo, workspace, workspace_bytes, stream);
}
