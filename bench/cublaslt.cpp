// The algorithms that cuBLASLt's heuristic offers for out[m, n] = a[m, k] * b[k, n], with a row-major out.
// cuBLASLt is column-major, so it computes the transpose, and its A is our b.
#include <cublasLt.h>

#include <array>
#include <cstdint>

/// As `Request` in tilemint_bench/peers/cublaslt.py.
struct Request {
  std::int64_t m, n, k;
  std::int32_t a_column_major, b_column_major;
  cudaDataType_t input, output;
  cublasComputeType_t compute;
  std::int32_t fast_accumulation;
  cublasLtMatmulMatrixScale_t a_scale_mode, b_scale_mode;
};

/// As `Buffers` there. The scales may both be null.
struct Buffers {
  const void *a, *b, *a_scales, *b_scales;
  void *out, *workspace;
  std::size_t workspace_bytes;
};

struct Product {
  bool is_integer = false;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatrixLayout_t a = nullptr, b = nullptr, out = nullptr;
  std::array<cublasLtMatmulHeuristicResult_t, 32> candidates{};
};

namespace {

cublasLtHandle_t library() {
  static cublasLtHandle_t handle = nullptr;
  if (handle == nullptr) cublasLtCreate(&handle);
  return handle;
}

template <class T>
void set(const Product& product, cublasLtMatmulDescAttributes_t attribute, const T& value) {
  cublasLtMatmulDescSetAttribute(product.operation, attribute, &value, sizeof value);
}

void set_scales(const Product& product, const Buffers& buffers) {
  if (buffers.a_scales == nullptr) return;
  set(product, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, buffers.b_scales);
  set(product, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, buffers.a_scales);
}

cublasLtMatrixLayout_t dense(cudaDataType_t type, std::int64_t rows, std::int64_t cols, bool column_major) {
  const std::int64_t inner = column_major ? rows : cols;
  cublasLtMatrixLayout_t layout = nullptr;
  cublasLtMatrixLayoutCreate(&layout, type, inner, column_major ? cols : rows, inner);
  return layout;
}

}  // namespace

/// It is never freed. `count` gets the number of algorithms, or the heuristic's status, negated.
extern "C" Product* plan_product(const Request* request, const Buffers* buffers, int* count) {
  auto* const p = new Product;
  p->is_integer = request->compute == CUBLAS_COMPUTE_32I;
  cublasLtMatmulDescCreate(&p->operation, request->compute, p->is_integer ? CUDA_R_32I : CUDA_R_32F);
  set(*p, CUBLASLT_MATMUL_DESC_TRANSA, request->b_column_major != 0 ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(*p, CUBLASLT_MATMUL_DESC_TRANSB, request->a_column_major != 0 ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (request->fast_accumulation != 0) set(*p, CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{1});
  set_scales(*p, *buffers);
  if (buffers->a_scales != nullptr) {
    set(*p, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, request->b_scale_mode);
    set(*p, CUBLASLT_MATMUL_DESC_B_SCALE_MODE, request->a_scale_mode);
  }
  p->a = dense(request->input, request->m, request->k, request->a_column_major != 0);
  p->b = dense(request->input, request->k, request->n, request->b_column_major != 0);
  p->out = dense(request->output, request->m, request->n, false);

  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatmulPreferenceCreate(&preference);
  cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &buffers->workspace_bytes,
                                       sizeof buffers->workspace_bytes);
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(library(), p->operation, p->b, p->a, p->out, p->out, preference,
                                     static_cast<int>(p->candidates.size()), p->candidates.data(), count);
  cublasLtMatmulPreferenceDestroy(preference);
  if (status != CUBLAS_STATUS_SUCCESS) *count = -static_cast<int>(status);
  return p;
}

extern "C" int run_product(const Product* p, int candidate, const Buffers* buffers, cudaStream_t stream) {
  const int integer_one = 1;
  const float float_one = 1;
  const int zero = 0;  // in both types
  const void* const one = p->is_integer ? static_cast<const void*>(&integer_one) : &float_one;
  set_scales(*p, *buffers);
  return cublasLtMatmul(library(), p->operation, one, buffers->b, p->b, buffers->a, p->a, &zero, buffers->out, p->out,
                        buffers->out, p->out, &p->candidates[candidate].algo, buffers->workspace,
                        buffers->workspace_bytes, stream);
}
