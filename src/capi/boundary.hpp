// What every function of the C API uses: the exception barrier, the handles, and readers for its structs.
#pragma once

#include <cstring>
#include <optional>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/uninitialized.hpp"
#include "tilemint/tilemint.h"
#include "tilemint/tilemint.hpp"

namespace tilemint::capi {
/// Keeps a stream alive. It is null for one of the caller's.
using Keeper = std::shared_ptr<const void>;
}  // namespace tilemint::capi

struct tilemint_stream_s {
  tilemint::capi::Keeper keeper;
  tilemint::StreamRef stream;
};

struct tilemint_partition_s {
  tilemint::Partition partition;
};

struct tilemint_epilogue_s {
  tilemint::Epilogue code;
};

struct tilemint_scoring_s {
  tilemint::Scoring code;
};

struct tilemint_expression_s {
  tilemint::Expression code;
};

struct tilemint_operator_s {
  tilemint::Operator code;
};

namespace tilemint::capi {

/// Keeps the message of the exception in flight, and gives its status.
tilemint_status report_current_exception() noexcept;

template <class Body>
tilemint_status guarded(Body body) noexcept {
  try {
    body();
    return TILEMINT_OK;
  } catch (...) {
    return report_current_exception();
  }
}

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse("the argument {} is null", name);
  return *pointer;
}

/// Sets `*handle` to a new object with the value that make() gives.
template <class Object, class Make>
tilemint_status make_handle(Object** handle, std::string_view name, Make make) noexcept {
  return guarded([&] {
    Object*& result = required(handle, name);
    result = new Object(make());  // NOLINT(bugprone-unhandled-exception-at-new): guarded() handles it
  });
}

inline std::string_view text_of(const char* text, std::string_view name) { return &required(text, name); }

template <class T>
std::span<const T> list_of(const T* items, std::size_t count, std::string_view name) {
  if (items == nullptr && count > 0) refuse("{} is null, but its count is {}", name, count);
  return {items, count};
}

void check_struct_size(std::size_t given, std::string_view name);
void check_unknown_members(const void* given, std::size_t known, std::size_t size, std::string_view name);

/// A caller built against another version may have a shorter or a longer struct. Members that it lacks are zero.
template <class Options>
Options read_options(const Options* given, std::string_view name) {
  Options options{};
  if (given == nullptr) return options;
  check_struct_size(given->struct_size, name);
  if (given->struct_size > sizeof options) check_unknown_members(given, sizeof options, given->struct_size, name);
  std::memcpy(&options, given, std::min(given->struct_size, sizeof options));
  return options;
}

template <class Result>
void write_result(Result& to, Result from, std::string_view name) {
  check_struct_size(to.struct_size, name);
  from.struct_size = to.struct_size;
  std::memcpy(&to, &from, std::min(to.struct_size, sizeof from));
}

/// Refuses a tensor that says it is not on `device`. `call` and `name` are for messages.
Tensor read_tensor(const tilemint_tensor* tensor, Device device, std::string_view call, std::string_view name);

/// Reads the arguments of one call of an operation.
struct ArgumentReader {
  ArgumentReader(tilemint_stream given, std::string_view call) : stream(required(given, "stream").stream), call(call) {}

  Tensor operator()(const tilemint_tensor* tensor, std::string_view name) const {
    return read_tensor(tensor, stream.device(), call, name);
  }
  std::optional<Tensor> if_given(const tilemint_tensor* tensor, std::string_view name) const {
    return tensor == nullptr ? std::nullopt : std::optional((*this)(tensor, name));
  }
  template <class Enum>
  [[nodiscard]] Enum choice(std::int64_t value, int last, std::string_view name) const {
    if (value < 0 || value > last) refuse("{}: the {} is {}, but must be from 0 to {}", call, name, value, last);
    return static_cast<Enum>(value);
  }
  void check_zero(std::int32_t value, std::string_view name) const {
    if (value != 0) refuse("{}: the member {} is {}, but must be 0", call, name, value);
  }

  const StreamRef& stream;
  std::string_view call;
};

/// Compiles and loads, unless the thread collects problem lines. `scratch_bytes` may be null.
void prepare(const Problem& problem, StreamRef stream, std::size_t* scratch_bytes);

std::vector<std::string> read_strings(const char* const* strings, std::size_t count, std::string_view name);
std::vector<LinkInput> read_link_inputs(const tilemint_link_input* inputs, std::size_t count);
/// Null is device 0.
Target read_target(const char* name);
/// These point into their argument.
tilemint_binary view_of(const Binary& binary);
tilemint_tuning view_of(const Tuning& tuning);
TuneOptions read_tune_options(const tilemint_tune_options* options);

/// Arguments in their C++ form, with room for their tensors.
template <std::size_t most>
class ArgumentList {
 public:
  ArgumentList(const tilemint_argument* arguments, std::size_t count, Device device, std::string_view call)
      : count_(count) {
    if (count > most) refuse("{}: {} arguments were given, but there can be at most {}", call, count, most);
    std::size_t i = 0;
    for (const tilemint_argument& argument : list_of(arguments, count, "the list of arguments")) {
      Argument& read = *std::construct_at(&arguments_.items[i]);
      switch (argument.kind) {
        case TILEMINT_ARGUMENT_ADDRESS:
          read = nullptr;
          if (argument.value.tensor == nullptr) break;
          [[fallthrough]];
        case TILEMINT_ARGUMENT_TENSOR:
          read = *std::construct_at(&tensors_.items[i],
                                    read_tensor(argument.value.tensor, device, call, immortal<Names>()[i]));
          read.is_address = argument.kind == TILEMINT_ARGUMENT_ADDRESS;
          break;
        case TILEMINT_ARGUMENT_INT: read = argument.value.integer; break;
        case TILEMINT_ARGUMENT_UINT: read = argument.value.unsigned_integer; break;
        case TILEMINT_ARGUMENT_FLOAT: read = argument.value.real; break;
        case TILEMINT_ARGUMENT_BYTES: read = Bytes{argument.value.bytes, argument.size}; break;
        default:
          refuse("{}: argument {} is of kind {}, which is not a TILEMINT_ARGUMENT_ value", call, i + 1, argument.kind);
      }
      ++i;
    }
  }
  ArgumentList(const ArgumentList&) = delete;
  ArgumentList& operator=(const ArgumentList&) = delete;
  ~ArgumentList() = default;

  [[nodiscard]] std::span<const Argument> list() const { return {arguments_.items.data(), count_}; }

 private:
  /// For messages. They are made once, and not by each call.
  struct Names : std::array<std::string, most> {
    Names() {
      for (std::size_t i = 0; i < most; ++i) (*this)[i] = fmt::format("argument {}", i + 1);
    }
  };

  Uninitialized<Tensor, most> tensors_;
  Uninitialized<Argument, most> arguments_;
  std::size_t count_;
};

}  // namespace tilemint::capi
