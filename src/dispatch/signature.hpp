// The arguments of a call, whatever its operation.
#pragma once

#include <optional>

#include "base/access.hpp"
#include "base/uninitialized.hpp"
#include "dispatch/recent.hpp"
#include "dispatch/user_code.hpp"

namespace tilemint::dispatch {

enum class Use : std::uint8_t {
  read,
  in_place,  ///< It is read, and may be exactly one of the outputs.
  write,
};

template <class Options>
inline const Options defaults{};

struct CallTensor {
  std::string_view name;
  const Tensor* tensor;
  Use use;
};

/// Lists a call's tensors, and makes its replay key of everything but their addresses and the scratch.
class Signature {
 public:
  static constexpr std::size_t max_tensors = 32;
  static constexpr std::size_t max_values =
      Key::capacity - 3 - max_tensors * (1 + 2 * Tensor::max_rank) - 2 * max_extras;

  /// `Arguments` is one of the structs that scripts/generate writes. Its visit() calls the functions below.
  template <class Arguments>
  Signature(StreamRef stream, const Arguments& arguments) : name_(Arguments::name), key_(&Arguments::name, stream) {
    static_assert(Arguments::tensor_count + max_extras <= max_tensors && 2 * Arguments::value_count <= max_values);
    arguments.visit(*this);
  }

  void tensor(std::string_view name, const Tensor& tensor, Use use);
  void tensor(std::string_view name, const std::optional<Tensor>& tensor, Use use, bool is_used = true) {
    tensor&& is_used ? this->tensor(name, *tensor, use) : key_.add(tensor ? 1 : 0);
  }

  template <class T>
  void value(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      key_.add(std::bit_cast<std::uint64_t>(value));
    } else if constexpr (std::is_class_v<T>) {
      code_ = &state_of(value);
      key_.add(reinterpret_cast<std::uintptr_t>(code_));
    } else {
      key_.add(static_cast<std::uint64_t>(value));
    }
  }
  template <class T>
  void value(const std::optional<T>& value) {
    key_.add(value ? 1 : 0);
    if (value) this->value(*value);
  }

  /// They come after the code that names them.
  void extras(std::span<const Argument> extras, Use use);
  void scratch(Scratch scratch) { scratch_ = scratch; }

  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] const Key& key() const { return key_; }
  [[nodiscard]] std::span<const CallTensor> tensors() const { return {tensors_.items.data(), count_}; }
  [[nodiscard]] std::span<void* const> addresses() const { return {addresses_.items.data(), count_}; }
  [[nodiscard]] Scratch scratch() const { return scratch_; }

 private:
  std::string_view name_;
  Key key_;
  Uninitialized<CallTensor, max_tensors> tensors_;
  Uninitialized<void*, max_tensors> addresses_;
  std::size_t count_ = 0;
  const UserCode* code_ = nullptr;
  Scratch scratch_{};
};

/// Refuses memory that the stream cannot use; an output that is read-only, or shares elements with itself or another
/// tensor; and lent scratch that shares any. All the scratch counts, since a tuned plan may use more of it.
void check_memory(StreamRef stream, const Signature& call);

}  // namespace tilemint::dispatch
