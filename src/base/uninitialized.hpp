#pragma once

#include <array>
#include <type_traits>

namespace tilemint {

/// Room for a list that mostly stays unused, where initialising it would slow a repeated call.
template <class T, std::size_t capacity>
union Uninitialized {
  static_assert(std::is_trivially_destructible_v<T>);

  Uninitialized() {}  // NOLINT(modernize-use-equals-default): that would be deleted
  std::array<T, capacity> items;
};

}  // namespace tilemint
