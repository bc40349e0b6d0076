#include <algorithm>
#include <array>
#include <cstddef>
#include <future>

#include "capi/checks.hpp"
#include "mock_driver/mock.hpp"
#include "support/allocations.hpp"
#include "support/sandbox.hpp"

namespace {

using test::defaults;

/// A stream, and three matrices of 64x64 in one buffer.
struct Handles {
  Handles() {
    tilemint_stream_create(0, &stream);
    tilemint_buffer_create(stream, 3 * matrix_bytes, &buffer);
    a = {tilemint_buffer_data(buffer),
         {TILEMINT_DEVICE_CUDA, 0},
         2,
         {TILEMINT_DTYPE_BFLOAT, 16, 1},
         shape.data(),
         nullptr,
         0};
    b = out = a;
    b.strides = column_major.data();
    b.byte_offset = matrix_bytes;
    out.byte_offset = 2 * matrix_bytes;
  }
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() {
    tilemint_kernel_destroy(kernel);
    tilemint_buffer_destroy(buffer);
    tilemint_stream_destroy(stream);
  }

  /// The kernel outlives its template.
  void instantiate(const char* text, const char* name) {
    tilemint_template source = nullptr;
    CHECK_OK(tilemint_template_from_source(text, nullptr, &source));
    CHECK_OK(tilemint_template_instantiate(source, name, nullptr, 0, nullptr, &kernel));
    tilemint_template_destroy(source);
  }

  static constexpr std::size_t matrix_bytes = 8192;
  static constexpr std::array<std::int64_t, 2> shape{64, 64};
  static constexpr std::array<std::int64_t, 2> column_major{1, 64};
  tilemint_stream stream = nullptr;
  tilemint_buffer buffer = nullptr;
  tilemint_kernel kernel = nullptr;
  tilemint_tensor a{}, b{}, out{};
};

}  // namespace

TEST_CASE("a tilemint_tensor has the layout of a DLTensor", "[capi]") {
  using T = tilemint_tensor;
  CHECK(std::array{offsetof(T, data), offsetof(T, device), offsetof(T, ndim), offsetof(T, dtype), offsetof(T, shape),
                   offsetof(T, strides), offsetof(T, byte_offset),
                   sizeof(T)} == std::array<std::size_t, 8>{0, 8, 16, 20, 24, 32, 40, 48});
  CHECK(offsetof(tilemint_dtype, bits) == 1);
  CHECK(offsetof(tilemint_dtype, lanes) == 2);
}

TEST_CASE("null handles and pointers are refused by name", "[capi]") {
  tilemint_stream stream = nullptr;
  tilemint_template source = nullptr;
  tilemint_kernel kernel = nullptr;
  CHECK_REFUSED(tilemint_stream_create(0, nullptr), "stream is null");
  CHECK_REFUSED(tilemint_stream_synchronize(nullptr), "stream is null");
  CHECK_REFUSED(tilemint_event_synchronize(nullptr), "event is null");
  CHECK_REFUSED(tilemint_buffer_create(nullptr, 1, nullptr), "is null");
  CHECK_REFUSED(tilemint_copy_bytes(nullptr, nullptr, nullptr, 0, nullptr), "stream is null");
  CHECK_REFUSED(tilemint_device_get_info(0, nullptr), "info is null");
  CHECK_REFUSED(tilemint_setting_set(nullptr, "on"), "name is null");
  CHECK_REFUSED(tilemint_template_from_file(nullptr, nullptr, &source), "path is null");
  CHECK_REFUSED(tilemint_template_instantiate(nullptr, "k", nullptr, 0, nullptr, &kernel), "is null");
  CHECK_REFUSED(tilemint_kernel_compile(nullptr, "sm_80", nullptr), "kernel is null");
  CHECK_REFUSED(tilemint_kernel_launch(nullptr, nullptr, nullptr, 0, nullptr), "is null");
  CHECK_REFUSED(tilemint_compile(nullptr, "sm_80", nullptr, nullptr), "lines is null");
  CHECK_REFUSED(tilemint_gemm(nullptr, nullptr, nullptr, nullptr, nullptr), "stream is null");
  CHECK_REFUSED(tilemint_stream_create(9, &stream), "no device 9");
  CHECK((stream == nullptr && source == nullptr && kernel == nullptr));

  tilemint_stream_destroy(nullptr);
  tilemint_event_destroy(nullptr);
  tilemint_buffer_destroy(nullptr);
  tilemint_template_destroy(nullptr);
  tilemint_kernel_destroy(nullptr);
  tilemint_epilogue_destroy(nullptr);
  tilemint_scoring_destroy(nullptr);
  CHECK(tilemint_buffer_data(nullptr) == nullptr);
}

TEST_CASE("each thread has its own last error, which a success leaves alone", "[capi]") {
  CHECK_REFUSED(tilemint_setting_set("mine", "1"), "'mine'");
  auto other = std::async(std::launch::async, [] {
    const std::string at_first = tilemint_last_error();
    tilemint_setting_set("theirs", "1");
    return at_first + tilemint_last_error();
  });
  CHECK(other.get().starts_with("'theirs'"));
  CHECK_OK(tilemint_setting_set("debug", nullptr));
  CHECK_CONTAINS(tilemint_last_error(), "'mine'");
}

TEST_CASE_METHOD(Handles, "each kind of failure has its own status", "[capi]") {
  instantiate("__global__ void broken() { unknown(); }", "broken");
  CHECK(tilemint_kernel_compile(kernel, "sm_80", nullptr) == TILEMINT_COMPILE_FAILED);
  tilemint_buffer huge = nullptr;
  CHECK(tilemint_buffer_create(stream, SIZE_MAX, &huge) == TILEMINT_OUT_OF_MEMORY);
  mock::fail_next("cuStreamSynchronize", CUDA_ERROR_LAUNCH_FAILED);
  CHECK(tilemint_stream_synchronize(stream) == TILEMINT_DRIVER_ERROR);
  const test::Setting toolkit("toolkit", "only");
  CHECK(tilemint_kernel_compile(kernel, "sm_80", nullptr) == TILEMINT_NO_COMPILER);
}

TEST_CASE_METHOD(Handles, "options from an older or a newer header are read by their struct_size", "[capi]") {
  struct Newer {
    tilemint_gemm_options options;
    std::uint64_t addition;
  } newer{};
  CHECK_REFUSED(tilemint_gemm(stream, &a, &b, &out, &newer.options), "struct_size", "is 0");
  newer.options.struct_size = sizeof newer;
  CHECK_OK(tilemint_gemm(stream, &a, &b, &out, &newer.options));
  newer.addition = 1;
  CHECK_REFUSED(tilemint_gemm(stream, &a, &b, &out, &newer.options), "needs a newer library");

  auto older = defaults<tilemint_gemm_options>();
  older.activation = 99;
  CHECK_REFUSED(tilemint_gemm(stream, &a, &b, &out, &older), "the activation is 99");
  older.struct_size = offsetof(tilemint_gemm_options, beta);
  CHECK_OK(tilemint_gemm(stream, &a, &b, &out, &older));
}

TEST_CASE("a result is not written past its struct_size", "[capi]") {
  tilemint_device_info info{};
  info.struct_size = offsetof(tilemint_device_info, memory_bytes);
  CHECK_OK(tilemint_device_get_info(1, &info));
  CHECK(std::string(info.name) == "Stand-in 1");
  CHECK(info.capability == 90);
  CHECK(info.memory_bytes == 0);
}

TEST_CASE_METHOD(Handles, "a malformed tensor is refused by name", "[capi]") {
  const auto with_b = [&](auto change) {
    tilemint_tensor changed = b;
    change(changed);
    return tilemint_gemm(stream, &a, &changed, &out, nullptr);
  };
  CHECK_REFUSED(tilemint_gemm(stream, &a, nullptr, &out, nullptr), "b is null");
  CHECK_REFUSED(with_b([](auto& t) { t.device.type = TILEMINT_DEVICE_HOST; }), "b is in host memory");
  CHECK_REFUSED(with_b([](auto& t) { t.device.index = 1; }), "b is on device 1");
  CHECK_REFUSED(with_b([](auto& t) { t.dtype.lanes = 4; }), "b has an unknown type", "4 lanes");
  CHECK_REFUSED(with_b([](auto& t) { t.ndim = -1; }), "b has -1 dimensions");
  CHECK_REFUSED(with_b([](auto& t) { t.shape = nullptr; }), "the shape of b is null");
}

TEST_CASE_METHOD(Handles, "a tensor with null strides and a byte offset reaches the kernel as dense", "[capi]") {
  instantiate("#include \"tile/tile.cuh\"\n__global__ void look(tile::Tensor<tile::bf16, 2> x) {}", "look");
  std::array<std::int64_t, 5> seen{};
  mock::inspect_next_launch(
      [&](void** parameters) { std::copy_n(static_cast<std::int64_t*>(parameters[0]), seen.size(), seen.begin()); });
  const tilemint_argument argument{TILEMINT_ARGUMENT_TENSOR, 0, {&out}};
  auto options = defaults<tilemint_launch_options>();
  options.grid[0] = options.block[0] = 1;
  CHECK_OK(tilemint_kernel_launch(kernel, stream, &argument, 1, &options));
  CHECK(seen == std::array<std::int64_t, 5>{reinterpret_cast<std::int64_t>(out.data) + 16384, 64, 64, 64, 1});
  CHECK(mock::last_launch().grid == std::array{1U, 1U, 1U});
}

TEST_CASE_METHOD(Handles, "the log callback gets its user pointer, and a binary its facts", "[capi]") {
  const test::Setting level("log", "info");
  instantiate("__global__ void logged() {}", "logged");
  std::string heard;
  const auto hear = [](std::int32_t, const char* text, void* user) { *static_cast<std::string*>(user) += text; };
  auto binary = defaults<tilemint_binary>();
  tilemint_log_set_callback(hear, &heard);
  const tilemint_status compiled = tilemint_kernel_compile(kernel, nullptr, &binary);
  tilemint_log_set_callback(nullptr, nullptr);
  CHECK_OK(compiled);
  CHECK_CONTAINS(std::string_view(heard), "compiled logged for sm_90a");
  CHECK(std::string(binary.target) == "sm_90a");
  CHECK(std::string(static_cast<const char*>(binary.cubin), binary.cubin_bytes).starts_with("\177ELF"));
}

TEST_CASE_METHOD(Handles, "a repeated tilemint_gemm allocates nothing on the heap", "[capi]") {
  auto options = defaults<tilemint_gemm_options>();
  options.residual = &out;
  const tilemint_gemm_options* const given = GENERATE(false, true) ? &options : nullptr;
  CHECK_OK(tilemint_gemm(stream, &a, &b, &out, given));

  const std::size_t launches = mock::counts().launches;
  const std::size_t before = test::allocations();
  for (int i = 0; i < 100; ++i) tilemint_gemm(stream, &a, &b, &out, given);
  const std::size_t after = test::allocations();
  CHECK(before > 0);
  CHECK(after == before);
  CHECK(mock::counts().launches == launches + 100);
}

TEST_CASE_METHOD(Handles, "attention and its helpers take their tensors and options through the C API", "[capi]") {
  const std::array<std::int64_t, 4> heads{1, 1, 64, 64};
  b.strides = nullptr;
  for (tilemint_tensor* tensor : {&a, &b, &out}) std::tie(tensor->ndim, tensor->shape) = std::pair(4, heads.data());
  std::size_t scratch_bytes = 1;
  CHECK_OK(tilemint_attention_prepare(stream, &a, &b, &b, &out, nullptr, &scratch_bytes));
  CHECK(scratch_bytes == 0);
  const std::size_t launches = mock::counts().launches;
  CHECK_OK(tilemint_attention(stream, &a, &b, &b, &out, nullptr));
  CHECK(mock::counts().launches == launches + 1);

  auto options = defaults<tilemint_attention_options>();
  CHECK_REFUSED(tilemint_scoring_create(nullptr, nullptr, nullptr, &options.scoring), "both empty");
  CHECK_OK(tilemint_scoring_create(nullptr, "key < mistyped", nullptr, &options.scoring));
  CHECK(tilemint_attention(stream, &a, &b, &b, &out, &options) == TILEMINT_COMPILE_FAILED);
  options.window = -3;
  CHECK_REFUSED(tilemint_attention(stream, &a, &b, &b, &out, &options), "the window is -3");
  tilemint_scoring_destroy(options.scoring);
  CHECK_REFUSED(tilemint_attention(stream, &a, &b, nullptr, &out, nullptr), "attention: v is null");
  CHECK_REFUSED(tilemint_merge_attention(stream, &a, &b, &out, nullptr), "lses must be 1x1x64");
  CHECK_REFUSED(tilemint_append_kv(stream, &a, &a, &b, &out, nullptr, nullptr), "key_lengths is null");
}
