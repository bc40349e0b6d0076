#include <cuda/std/mdspan>

#include "support/catch.hpp"
#include "support/gpu.hpp"
#include "tilemint/tilemint.h"

// As a host program has them from dlpack.h.
struct DLManagedTensor {
  tilemint_tensor tensor;
  void* context;
  void (*deleter)(DLManagedTensor*);
};

struct DLManagedTensorVersioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  tilemint_tensor tensor;
};

using namespace tilemint;
using test::stream;
namespace views = cuda::std;

TEST_CASE("a tensor that goes out by DLPack keeps its memory until its deleter runs", "[interop]") {
  const auto check_form = [](auto hand_over) {
    auto buffer = std::make_shared<const RawBuffer>(stream(), 24);
    const std::weak_ptr<const RawBuffer> alive = buffer;
    const Tensor view = buffer->view(DType::bf16, {3, 4}).transposed();
    auto* const managed = hand_over(SharedTensor(view, buffer));
    buffer.reset();
    const tilemint_tensor& given = managed->tensor;
    CHECK(given.data == view.data());
    CHECK(std::array<int, 4>{given.device.type, given.ndim, given.dtype.code, given.dtype.bits} ==
          std::array{2, 2, 4, 16});
    CHECK(std::array{given.shape[0], given.shape[1], given.strides[0], given.strides[1]} == std::array{4L, 3L, 1L, 4L});
    CHECK_FALSE(alive.expired());
    managed->deleter(managed);
    CHECK(alive.expired());
  };
  check_form([](const SharedTensor& shared) { return shared.to_dlpack(); });
  check_form([](const SharedTensor& shared) { return shared.to_legacy_dlpack(); });
}

TEST_CASE("every type comes back from DLPack as itself", "[interop]") {
  const auto buffer = std::make_shared<const RawBuffer>(stream(), 8);
  using enum DType;
  for (const DType dtype : {f16, bf16, f32, f64, e4m3, e5m2, e8m0, i8, i16, i32, i64, u8, u16, u32, u64, boolean})
    CHECK(SharedTensor::from_dlpack(SharedTensor(buffer->view(dtype, {}), buffer).to_dlpack()).tensor().dtype() ==
          dtype);
  CHECK_FAILS(SharedTensor(Tensor(buffer->data(), u8, {9}), buffer), "bytes 0 to 9", "has 8");
}

TEST_CASE("no kernel or operation writes to a read-only tensor, or to a part of one", "[interop]") {
  const Buffer<float> memory(stream(), 128);
  const Tensor x = memory.view({16, 8}).slice(0, 0, 8);
  const Tensor other = memory.view({16, 8}).slice(0, 8, 16);
  const SharedTensor given(memory.view({16, 8}), stream().device(), nullptr, true);
  const SharedTensor shared = SharedTensor::from_dlpack(given.to_dlpack());
  const Tensor frozen = shared.tensor().transposed().slice(1, 8, 16).transposed();
  const Kernel kernel = Template::from_source("__global__ void own(const float*, float*) {}").instantiate("own");
  const LaunchOptions one_thread{.grid = {1}, .block = {1}};

  CHECK(kernel.writable_parameters(stream().device()) == std::vector{false, true});
  kernel.launch(stream(), one_thread, frozen, x);
  CHECK_FAILS(kernel.launch(stream(), one_thread, x, frozen), "argument 2 is read-only");
  CHECK_FAILS(softmax(stream(), x, frozen), "out", "read-only");
  gemm(stream(), x, x, other);  // so that the next is a repeated call
  CHECK_FAILS(gemm(stream(), x, x, frozen), "out", "read-only");
}

TEST_CASE("a tensor that comes in by DLPack is released once, also when it is refused", "[interop]") {
  const Buffer<float> memory(stream(), 4);
  const std::int64_t extent = 3;
  int released = 0;
  DLManagedTensorVersioned managed{
      1,         9,
      &released, [](auto* own) { ++*static_cast<int*>(own->context); },
      1,         {memory.data(), {TILEMINT_DEVICE_CUDA, 0}, 1, {TILEMINT_DTYPE_FLOAT, 32, 1}, &extent, nullptr, 4}};
  {
    const SharedTensor shared = SharedTensor::from_dlpack(&managed);
    CHECK(shared.tensor().data() == memory.data() + 1);
    CHECK(SharedTensor::from_dlpack(shared.to_dlpack()).is_read_only());
    CHECK_FAILS(shared.to_legacy_dlpack(), "read-only");
    CHECK(released == 0);
  }
  managed.tensor.device.type = TILEMINT_DEVICE_HOST;
  CHECK_FAILS(SharedTensor::from_dlpack(&managed), "host memory");
  managed.major = 2;
  CHECK_FAILS(SharedTensor::from_dlpack(&managed), "DLPack 2.9");
  CHECK(released == 3);
}

TEST_CASE("an mdspan and a tensor name the same elements", "[interop]") {
  std::array<float, 12> data{};
  using Extents = views::dextents<int, 2>;
  using Rows = views::mdspan<float, Extents>;
  using Columns = views::mdspan<const float, Extents, views::layout_left>;
  using Strided = views::mdspan<float, Extents, views::layout_stride>;
  const Tensor tensor = tensor_of(Rows(data.data(), 3, 4));
  CHECK(tensor.dtype() == DType::f32);
  CHECK(&view_of<Rows>(tensor)(2, 1) == &data[9]);
  CHECK(&view_of<Columns>(tensor.transposed())(1, 2) == &data[9]);
  CHECK(&view_of<Strided>(tensor.slice(1, 1, 3))(2, 0) == &data[9]);
  CHECK(tensor_of(Columns(data.data(), 3, 4)).stride(1) == 3);
  CHECK(tensor_of(views::mdspan<float, views::extents<int>>(data.data())).rank() == 0);

  using Fixed = views::mdspan<float, views::extents<int, 3, 5>>;
  using Doubles = views::mdspan<double, Extents>;
  CHECK_FAILS(view_of<Rows>(tensor.transposed()), "4x3 f32", "layout");
  CHECK_FAILS(view_of<Fixed>(tensor), "extents");
  CHECK_FAILS(view_of<Doubles>(tensor), "type");
  CHECK_FAILS(view_of<Rows>(Tensor(data.data(), {12})), "rank");
  CHECK_FAILS(view_of<Rows>(Tensor(data.data(), {1 << 16, 1 << 16})), "range of indices");
  CHECK_FAILS(tensor_of(Rows(data.data(), 3, 4), DType::bf16), "4 bytes", "not bf16");
}
