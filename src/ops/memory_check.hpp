#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "tilemint/buffer.hpp"
#include "tilemint/stream.hpp"
#include "tilemint/tensor.hpp"

namespace tilemint::ops {

/// One of a call's tensors, with its name for messages. It may be left out.
struct Named {
  Named() = default;
  Named(std::string_view name, const Tensor& tensor) : name(name), tensor(&tensor) {}
  Named(std::string_view name, const Tensor* tensor) : name(name), tensor(tensor) {}
  Named(std::string_view name, const std::optional<Tensor>& tensor) : name(name), tensor(tensor ? &*tensor : nullptr) {}

  std::string_view name;
  const Tensor* tensor = nullptr;
};

/// Whether a written tensor may be exactly one that is read.
enum class InPlace { refused, allowed };

void check_writable(std::string_view call, const Named& written);

/// Refuses memory that the stream cannot use, and a written tensor that is read-only or shares elements with itself or
/// any other. The first `written` of the tensors are the written ones.
void check_memory(std::string_view call, StreamRef stream, std::span<const Named> tensors, std::size_t written,
                  InPlace in_place = InPlace::refused);

/// Refuses lent scratch that shares memory with any of the tensors. All its bytes count, since how many of them a call
/// uses changes with its plan.
void check_scratch(std::string_view call, Scratch scratch, std::span<const Named> tensors);

}  // namespace tilemint::ops
