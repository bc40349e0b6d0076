/* Prints the host's time, in microseconds, for a repeated call of each operation: with scratch that the caller lends,
 * with scratch from the pool, and for its bare launches. Those are the driver's calls for the same kernels with the
 * same parameters, which a capture of one call gives. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <tilemint/tilemint.h>
#include <time.h>

enum { burst = 100, rounds = 201, most_launches = 8, most_tensors = 64 };
static const size_t region_bytes = (size_t)16 << 20;

#define SPELLED(name) #name
#define DRIVER(name) (__extension__(__typeof__(&name)) dlsym(dlopen("libcuda.so.1", RTLD_LAZY), SPELLED(name)))

static tilemint_stream stream;
static CUstream handle;
static void* scratch; /* null, or region_bytes */

static void check(int status) {
  if (status == 0) return;
  fprintf(stderr, "a call failed with %d: %s\n", status, tilemint_last_error());
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static int by_value(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static double median(double* times) {
  qsort(times, rounds, sizeof *times, by_value);
  return times[rounds / 2];
}

static void* zeros(void) {
  const uint32_t zero = 0;
  tilemint_buffer buffer = NULL;
  check(tilemint_buffer_create(stream, region_bytes, &buffer));
  check(tilemint_fill_bytes(stream, tilemint_buffer_data(buffer), region_bytes / 4, &zero, 4));
  return tilemint_buffer_data(buffer);
}

/* Dense, in memory of its own. The extents end at the first 0. */
static const tilemint_tensor* tensor(int code, int bits, int64_t first, int64_t second, int64_t third, int64_t fourth) {
  static tilemint_tensor tensors[most_tensors];
  static int64_t shapes[most_tensors][4];
  static int count;
  int64_t* const shape = shapes[count];
  shape[0] = first, shape[1] = second, shape[2] = third, shape[3] = fourth;
  const int rank = (first > 0) + (second > 0) + (third > 0) + (fourth > 0);
  tensors[count] =
      (tilemint_tensor){zeros(), {TILEMINT_DEVICE_CUDA, 0}, rank, {(uint8_t)code, (uint8_t)bits, 1}, shape, NULL, 0};
  return &tensors[count++];
}

#define BF16 TILEMINT_DTYPE_BFLOAT, 16
#define F32 TILEMINT_DTYPE_FLOAT, 32
#define I32 TILEMINT_DTYPE_INT, 32
#define I64 TILEMINT_DTYPE_INT, 64
#define LENT .struct_size = sizeof options, .scratch = scratch, .scratch_bytes = scratch == NULL ? 0 : region_bytes

typedef const tilemint_tensor* view;
static view a, b, out, bias, experts, groups, bytes, scales, q, k, v, attended, lse, query, decoded, pages, values,
    table, lengths, token, parts, part_lses, merged, vector, sums, total, top, indices, places, place;
static tilemint_expression sum, positive;

static void make_tensors(void) {
  a = tensor(BF16, 128, 128, 0, 0), b = tensor(BF16, 128, 128, 0, 0), out = tensor(BF16, 128, 128, 0, 0);
  bias = tensor(BF16, 128, 0, 0, 0), experts = tensor(BF16, 4, 128, 128, 0), groups = tensor(I32, 5, 0, 0, 0);
  bytes = tensor(TILEMINT_DTYPE_E4M3, 8, 128, 128, 0, 0), scales = tensor(F32, 128, 1, 0, 0);
  q = tensor(BF16, 1, 4, 128, 64), k = tensor(BF16, 1, 4, 128, 64), v = tensor(BF16, 1, 4, 128, 64);
  attended = tensor(BF16, 1, 4, 128, 64), lse = tensor(F32, 4, 8, 0, 0);
  query = tensor(BF16, 1, 8, 1, 64), decoded = tensor(BF16, 1, 8, 1, 64), token = tensor(BF16, 1, 2, 1, 64);
  pages = tensor(BF16, 256, 2, 16, 64), values = tensor(BF16, 256, 2, 16, 64);
  table = tensor(I32, 1, 256, 0, 0), lengths = tensor(I32, 1, 0, 0, 0);
  parts = tensor(BF16, 2, 4, 8, 64), part_lses = tensor(F32, 2, 4, 8, 0), merged = tensor(BF16, 4, 8, 64, 0);
  vector = tensor(F32, 65536, 0, 0, 0), sums = tensor(F32, 65536, 0, 0, 0), total = tensor(F32, 0, 0, 0, 0);
  top = tensor(F32, 8, 0, 0, 0), indices = tensor(I64, 8, 0, 0, 0);
  places = tensor(I64, 8, 0, 0, 0), place = tensor(I64, 0, 0, 0, 0);
  const int32_t one = 1;
  check(tilemint_fill_bytes(stream, lengths->data, 1, &one, 4));
  const char* const names[] = {"a", "b"};
  const tilemint_code_options options = {.struct_size = sizeof options, .extra_names = names, .extra_count = 2};
  check(tilemint_expression_create("a + b", &options, &sum));
  check(tilemint_expression_create("x > 0", NULL, &positive));
}

static int gemm(void) { return tilemint_gemm(stream, a, b, out, NULL); }
static int gemm_with_bias(void) {
  const tilemint_gemm_options options = {LENT, .bias = bias};
  return tilemint_gemm(stream, a, b, out, &options);
}
static int grouped_gemm(void) { return tilemint_grouped_gemm(stream, a, experts, groups, out, NULL); }
static int quantize(void) { return tilemint_quantize(stream, a, TILEMINT_SCALE_ROW, bytes, scales); }
static int attention(void) {
  const tilemint_attention_options options = {LENT, .causal = 1};
  return tilemint_attention(stream, q, k, v, attended, &options);
}
static int paged_decode(void) {
  const tilemint_attention_options options = {LENT, .key_lengths = lengths, .page_table = table};
  return tilemint_attention(stream, query, pages, values, decoded, &options);
}
static int merge_attention(void) { return tilemint_merge_attention(stream, parts, part_lses, merged, lse); }
static int append_kv(void) {
  const tilemint_append_options options = {.struct_size = sizeof options, .page_table = table};
  return tilemint_append_kv(stream, token, token, pages, values, lengths, &options);
}
static int map(void) {
  const tilemint_argument operands[] = {{.kind = TILEMINT_ARGUMENT_TENSOR, .value.tensor = a},
                                        {.kind = TILEMINT_ARGUMENT_TENSOR, .value.tensor = b}};
  return tilemint_map(stream, sum, operands, 2, out);
}
static int softmax(void) { return tilemint_softmax(stream, a, out); }
static int rms_norm(void) {
  const tilemint_rms_norm_options options = {.struct_size = sizeof options, .weight = bias};
  return tilemint_rms_norm(stream, a, out, &options);
}
static int layer_norm(void) {
  const tilemint_layer_norm_options options = {.struct_size = sizeof options, .weight = bias, .bias = bias};
  return tilemint_layer_norm(stream, a, out, &options);
}
static int reduce(void) {
  const tilemint_reduce_options options = {LENT};
  return tilemint_reduce(stream, vector, total, &options);
}
static int scan(void) {
  const tilemint_scan_options options = {LENT};
  return tilemint_scan(stream, vector, sums, &options);
}
static int top_k(void) {
  const tilemint_top_k_options options = {LENT};
  return tilemint_top_k(stream, vector, top, indices, &options);
}
static int lower_bound(void) { return tilemint_lower_bound(stream, vector, top, places, NULL); }
static int find_if(void) { return tilemint_find_if(stream, vector, positive, place, NULL); }

/* A kernel, or else a memset. */
static struct {
  CUDA_KERNEL_NODE_PARAMS kernel;
  CUlaunchAttribute attributes[2];
  CUlaunchConfig config;
  CUDA_MEMSET_NODE_PARAMS fill;
} launches[most_launches];
static size_t launch_count;
static __typeof__(&cuLaunchKernelEx) launch_kernel;
static __typeof__(&cuMemsetD32Async) fill_words;

/* The graph stays, since it owns the parameters. */
static void capture(int (*call)(void)) {
  CUgraph graph = NULL;
  CUgraphNode nodes[most_launches];
  int major = 0;
  check(DRIVER(cuDeviceGetAttribute)(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
  check(DRIVER(cuStreamBeginCapture)(handle, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  check(call());
  check(DRIVER(cuStreamEndCapture)(handle, &graph));
  launch_count = most_launches;
  check(DRIVER(cuGraphGetNodes)(graph, nodes, &launch_count));
  for (size_t i = 0; i < launch_count; ++i) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_KERNEL;
    check(DRIVER(cuGraphNodeGetType)(nodes[i], &type));
    CUDA_KERNEL_NODE_PARAMS* const kernel = &launches[i].kernel;
    CUlaunchAttribute* const attributes = launches[i].attributes;
    kernel->func = NULL;
    if (type != CU_GRAPH_NODE_TYPE_KERNEL) {
      check(DRIVER(cuGraphMemsetNodeGetParams)(nodes[i], &launches[i].fill));
      continue;
    }
    check(DRIVER(cuGraphKernelNodeGetParams)(nodes[i], kernel));
    if (kernel->func == NULL) kernel->func = (CUfunction)kernel->kern;
    attributes[0].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[0].value.programmaticStreamSerializationAllowed = 1;
    attributes[1].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    check(DRIVER(cuGraphKernelNodeGetAttribute)(nodes[i], attributes[1].id, &attributes[1].value));
    const unsigned count = major < 9 ? 0 : attributes[1].value.clusterDim.x > 1 ? 2 : 1;
    launches[i].config = (CUlaunchConfig){
        kernel->gridDimX, 1, 1, kernel->blockDimX, 1, 1, kernel->sharedMemBytes, handle, attributes, count};
  }
}

static int bare(void) {
  for (size_t i = 0; i < launch_count; ++i) {
    const CUDA_KERNEL_NODE_PARAMS* const kernel = &launches[i].kernel;
    const CUDA_MEMSET_NODE_PARAMS* const fill = &launches[i].fill;
    check(kernel->func != NULL ? launch_kernel(&launches[i].config, kernel->func, kernel->kernelParams, NULL)
                               : fill_words(fill->dst, fill->value, fill->width * fill->elementSize / 4, handle));
  }
  return 0;
}

/* A burst is too short to fill the driver's queue. */
static double time_burst(int (*call)(void), void* lent) {
  scratch = lent;
  const double start = now();
  for (int i = 0; i < burst; ++i) check(call());
  const double time = (now() - start) / burst;
  check(tilemint_stream_synchronize(stream));
  return time;
}

#define ROW(name) \
  { #name, name }

int main(void) {
  static const struct {
    const char* name;
    int (*call)(void);
  } rows[] = {ROW(gemm),         ROW(gemm_with_bias),  ROW(grouped_gemm), ROW(quantize), ROW(attention),
              ROW(paged_decode), ROW(merge_attention), ROW(append_kv),    ROW(map),      ROW(softmax),
              ROW(rms_norm),     ROW(layer_norm),      ROW(reduce),       ROW(scan),     ROW(top_k),
              ROW(lower_bound),  ROW(find_if)};
  CUcontext context = NULL;
  check(tilemint_stream_create(0, &stream));
  check(tilemint_stream_get_cuda(stream, (void**)&handle));
  check(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
  check(DRIVER(cuCtxSetCurrent)(context));
  launch_kernel = DRIVER(cuLaunchKernelEx);
  fill_words = DRIVER(cuMemsetD32Async);
  make_tensors();
  void* const lent = zeros();
  for (size_t row = 0; row < sizeof rows / sizeof *rows; ++row) {
    static double times[3][rounds];
    time_burst(rows[row].call, lent);
    capture(rows[row].call);
    for (int round = 0; round < rounds; ++round) {
      times[0][round] = time_burst(rows[row].call, lent);
      times[1][round] = time_burst(rows[row].call, NULL);
      times[2][round] = time_burst(bare, NULL);
    }
    printf("%s %zu %.3f %.3f %.3f\n", rows[row].name, launch_count, median(times[0]), median(times[1]),
           median(times[2]));
  }
  return 0;
}
