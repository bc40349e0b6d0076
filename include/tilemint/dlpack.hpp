#pragma once

#include <memory>

#include "tilemint/buffer.hpp"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace tilemint {

/// A tensor that keeps its memory alive, as DLPack passes them between libraries. Nothing is copied, and nothing is
/// ordered: streams that share it wait for one another. Copies are cheap.
class TILEMINT_API SharedTensor {
 public:
  /// `owner` is whatever keeps the memory alive.
  SharedTensor(const Tensor& tensor, Device device, std::shared_ptr<const void> owner, bool read_only = false);
  /// A view within a buffer, whose stream must outlive every holder.
  SharedTensor(const Tensor& view, const std::shared_ptr<const RawBuffer>& buffer);

  /// These take over the producer's tensor, and call its deleter once the last copy is gone, or at once if they throw.
  static SharedTensor from_dlpack(DLManagedTensorVersioned* managed);
  static SharedTensor from_dlpack(DLManagedTensor* managed);

  /// The receiver calls the result's deleter, on any thread.
  [[nodiscard]] DLManagedTensorVersioned* to_dlpack() const;
  /// For receivers from before DLPack 1.0. It cannot mark a tensor as read-only, and so throws for one.
  [[nodiscard]] DLManagedTensor* to_legacy_dlpack() const;

  [[nodiscard]] const Tensor& tensor() const noexcept { return tensor_; }
  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] bool is_read_only() const noexcept { return tensor_.is_read_only(); }

 private:
  Tensor tensor_;
  Device device_;
  std::shared_ptr<const void> owner_;
};

}  // namespace tilemint
