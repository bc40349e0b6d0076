// Turns values into lists of strings and back. A struct takes part through a static fields() that ties its members.
#pragma once

#include <tuple>
#include <type_traits>

#include "base/os/channel.hpp"
#include "tilemint/template.hpp"

namespace tilemint::compiler {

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

/// It throws a std::logic_error at a message of another shape.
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
};

template <class... Values>
Channel::Message packed(const Values&... values) {
  Channel::Message message;
  (pack(message, values), ...);
  return message;
}

}  // namespace tilemint::compiler
