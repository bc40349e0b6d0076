#include "tilemint/dlpack.hpp"

#include <dlpack/dlpack.h>

#include <bit>

#include "base/fail.hpp"
#include "base/tensor/dltensor.hpp"
#include "base/tensor/overlap.hpp"

namespace tilemint {
namespace {

template <class Managed>
std::shared_ptr<Managed> take_over(Managed* managed) {
  if (managed == nullptr) refuse("from_dlpack: the tensor is null");
  return {managed, [](Managed* own) {
            if (own->deleter != nullptr) own->deleter(own);
          }};
}

template <class Managed>
SharedTensor share(const std::shared_ptr<Managed>& managed, bool read_only) {
  const Tensor tensor = read_dltensor(std::bit_cast<tilemint_tensor>(managed->dl_tensor), "from_dlpack", "the tensor");
  return {tensor, Device(managed->dl_tensor.device.device_id), managed, read_only};
}

template <class Managed>
Managed* hand_over(const SharedTensor& shared) {
  struct Holder {
    SharedTensor shared;
    Managed managed{};
  };
  auto* const holder = new Holder{shared};
  holder->managed.dl_tensor = std::bit_cast<DLTensor>(dltensor_of(holder->shared.tensor(), shared.device().index()));
  holder->managed.manager_ctx = holder;
  holder->managed.deleter = [](Managed* own) { delete static_cast<Holder*>(own->manager_ctx); };
  return &holder->managed;
}

const RawBuffer& holding(const Tensor& view, const RawBuffer* buffer) {
  if (buffer == nullptr) refuse("the buffer of a shared tensor is null");
  if (view.size() == 0) return *buffer;
  const auto offset = reinterpret_cast<std::intptr_t>(view.data()) - reinterpret_cast<std::intptr_t>(buffer->data());
  const ByteRange range = byte_range(view);
  if (offset + range.begin < 0 || offset + range.end > static_cast<std::int64_t>(buffer->bytes())) {
    refuse("a view of {} takes bytes {} to {} of a buffer that has {}", view.shape_text(), offset + range.begin,
           offset + range.end, buffer->bytes());
  }
  return *buffer;
}

}  // namespace

SharedTensor::SharedTensor(const Tensor& tensor, Device device, std::shared_ptr<const void> owner, bool read_only)
    : tensor_(read_only ? tensor.as_read_only() : tensor), device_(device), owner_(std::move(owner)) {}

SharedTensor::SharedTensor(const Tensor& view, const std::shared_ptr<const RawBuffer>& buffer)
    : SharedTensor(view, holding(view, buffer.get()).stream().device(), buffer) {}

SharedTensor SharedTensor::from_dlpack(DLManagedTensorVersioned* managed) {
  const auto owned = take_over(managed);
  if (owned->version.major != 1)
    refuse("from_dlpack: the tensor is of DLPack {}.{}, and only 1.x is known", owned->version.major,
           owned->version.minor);
  return share(owned, (owned->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0);
}

SharedTensor SharedTensor::from_dlpack(DLManagedTensor* managed) { return share(take_over(managed), false); }

DLManagedTensorVersioned* SharedTensor::to_dlpack() const {
  auto* const managed = hand_over<DLManagedTensorVersioned>(*this);
  managed->version = {1, 1};  // the first with 8-bit floats
  managed->flags = is_read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

DLManagedTensor* SharedTensor::to_legacy_dlpack() const {
  if (is_read_only()) refuse("a read-only tensor needs DLPack 1.0; the legacy form would let its receiver write");
  return hand_over<DLManagedTensor>(*this);
}

}  // namespace tilemint
