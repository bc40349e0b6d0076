#include "tilemint/dlpack.hpp"

#include "base/fail.hpp"
#include "base/tensor/dltensor.hpp"
#include "base/tensor/overlap.hpp"

namespace tilemint {
namespace {

// DLPack's two layouts, under names of our own, since the host program may define the real ones.

struct Legacy {
  tilemint_tensor tensor;
  void* context;
  void (*deleter)(Legacy*);
};

struct Versioned {
  static constexpr std::uint64_t read_only = 1;

  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  tilemint_tensor tensor;
};

template <class Managed>
std::shared_ptr<Managed> take_over(void* managed) {
  if (managed == nullptr) refuse("from_dlpack: the tensor is null");
  return {static_cast<Managed*>(managed), [](Managed* own) {
            if (own->deleter != nullptr) own->deleter(own);
          }};
}

template <class Managed>
SharedTensor share(const std::shared_ptr<Managed>& managed, bool read_only) {
  const Tensor tensor = read_dltensor(managed->tensor, "from_dlpack", "the tensor");
  return {tensor, Device(managed->tensor.device.index), managed, read_only};
}

template <class Managed>
Managed* hand_over(const SharedTensor& shared) {
  struct Holder {
    SharedTensor shared;
    Managed managed{};
  };
  auto* const holder = new Holder{shared};
  holder->managed.tensor = dltensor_of(holder->shared.tensor(), shared.device().index());
  holder->managed.context = holder;
  holder->managed.deleter = [](Managed* own) { delete static_cast<Holder*>(own->context); };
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
  const auto owned = take_over<Versioned>(managed);
  if (owned->major != 1)
    refuse("from_dlpack: the tensor is of DLPack {}.{}, and only 1.x is known", owned->major, owned->minor);
  return share(owned, (owned->flags & Versioned::read_only) != 0);
}

SharedTensor SharedTensor::from_dlpack(DLManagedTensor* managed) { return share(take_over<Legacy>(managed), false); }

DLManagedTensorVersioned* SharedTensor::to_dlpack() const {
  auto* const managed = hand_over<Versioned>(*this);
  managed->major = 1;
  managed->minor = 1;  // the first with 8-bit floats
  managed->flags = is_read_only() ? Versioned::read_only : 0;
  return reinterpret_cast<DLManagedTensorVersioned*>(managed);
}

DLManagedTensor* SharedTensor::to_legacy_dlpack() const {
  if (is_read_only()) refuse("a read-only tensor needs DLPack 1.0; the legacy form would let its receiver write");
  return reinterpret_cast<DLManagedTensor*>(hand_over<Legacy>(*this));
}

}  // namespace tilemint
