#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tilemint/dtype.hpp"

namespace tilemint::ops {

/// The name=value fields of one problem line, with any range already narrowed to one value.
class Fields {
 public:
  explicit Fields(const std::map<std::string_view, std::string>& values) : values_(values) {}

  /// Refuses any other field.
  void allow(std::initializer_list<std::string_view> names) const;

  /// Without a fallback, the field is required.
  [[nodiscard]] std::string_view text(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  [[nodiscard]] std::int64_t count(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  /// The position of the value among the choices, of which the first is the default.
  [[nodiscard]] int choice(std::string_view name, const std::vector<std::string>& choices) const;

  [[nodiscard]] bool has(std::string_view name) const { return values_.contains(name); }

 private:
  const std::map<std::string_view, std::string>& values_;
};

}  // namespace tilemint::ops
