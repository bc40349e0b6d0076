#include "base/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

namespace tilemint {
namespace {

Digest digest_from(XXH128_hash_t hash) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, hash);
  Digest digest;
  std::ranges::copy(canonical.digest, digest.bytes.begin());
  return digest;
}

}  // namespace

Digest Digest::of(std::string_view data) { return digest_from(XXH3_128bits(data.data(), data.size())); }

Digest Digest::of_pieces(const std::function<std::string()>& next) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  for (std::string piece = next(); !piece.empty(); piece = next())
    XXH3_128bits_update(&state, piece.data(), piece.size());
  return digest_from(XXH3_128bits_digest(&state));
}

std::string Digest::hex() const {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const std::uint8_t byte : bytes) text.append({digits[byte >> 4], digits[byte & 15]});
  return text;
}

Hasher& Hasher::add(const Digest& digest) {
  digests_.append(digest.bytes.begin(), digest.bytes.end());
  return *this;
}

}  // namespace tilemint
