#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace tilemint {

/// An XXH3-128 hash, most significant byte first.
struct Digest {
  std::array<std::uint8_t, 16> bytes{};

  static Digest of(std::string_view data);
  /// Of all that next() returns, up to its first empty piece.
  static Digest of_pieces(const std::function<std::string()>& next);

  [[nodiscard]] std::string hex() const;

  auto operator<=>(const Digest&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm on <=>
};

/// Hashes a sequence of fields, so that moving a byte from one field to the next changes the result.
class Hasher {
 public:
  Hasher& add(const Digest& digest);
  Hasher& add(std::string_view field) { return add(Digest::of(field)); }

  [[nodiscard]] Digest digest() const { return Digest::of(digests_); }

 private:
  std::string digests_;
};

}  // namespace tilemint
