#include "compiler/request.hpp"

#include <type_traits>

namespace tilemint::compiler {
namespace {

template <class T>
auto fields_of(T& value) {
  if constexpr (std::is_same_v<std::remove_const_t<T>, LinkInput>) {
    return std::tie(value.kind, value.code, value.name);
  } else {
    return T::fields(value);
  }
}

template <class T>
void pack(Channel::Message& message, const T& value) {
  if constexpr (std::is_convertible_v<T, std::string>) {
    message.emplace_back(value);
  } else if constexpr (std::is_scalar_v<T>) {
    message.push_back(std::to_string(static_cast<std::uint64_t>(value)));
  } else if constexpr (requires { value.size(); }) {
    pack(message, value.size());
    for (const auto& item : value) pack(message, item);
  } else {
    std::apply([&](const auto&... fields) { (pack(message, fields), ...); }, fields_of(value));
  }
}

struct Unpacker {
  Channel::Message message;
  std::size_t at = 0;

  template <class T>
  T take() {
    T value{};
    if constexpr (std::is_convertible_v<T, std::string>) {
      value = std::move(message.at(at++));
    } else if constexpr (std::is_scalar_v<T>) {
      value = static_cast<T>(std::stoull(message.at(at++)));
    } else if constexpr (requires { value.size(); }) {
      for (auto count = take<std::size_t>(); count > 0; --count) value.push_back(take<typename T::value_type>());
    } else {
      std::apply([this]<class... Field>(Field&... fields) { ((fields = take<Field>()), ...); }, fields_of(value));
    }
    return value;
  }

  template <std::size_t kind = 0>
  Request take_request(std::size_t given) {
    if constexpr (kind + 1 < std::variant_size_v<Request>) {
      if (given != kind) return take_request<kind + 1>(given);
    }
    return take<std::variant_alternative_t<kind, Request>>();
  }
};

template <class... Values>
Channel::Message packed(const Values&... values) {
  Channel::Message message;
  (pack(message, values), ...);
  return message;
}

}  // namespace

Channel::Message to_message(const Request& request, const MemoryLimit& limit) {
  return std::visit([&](const auto& one) { return packed(request.index(), one, limit); }, request);
}

Channel::Message to_message(const Output& output) { return packed(Status::ok, output); }
Channel::Message to_message(const Error& error) { return packed(error.status(), error.what()); }

std::pair<Request, MemoryLimit> read_request(Channel::Message message) {
  Unpacker unpacker{std::move(message)};
  Request request = unpacker.take_request(unpacker.take<std::size_t>());
  return {std::move(request), unpacker.take<MemoryLimit>()};
}

Output read_output(Channel::Message message) {
  Unpacker unpacker{std::move(message)};
  if (const auto status = unpacker.take<Status>(); status != Status::ok)
    throw Error(status, unpacker.take<std::string>());
  return unpacker.take<Output>();
}

}  // namespace tilemint::compiler
