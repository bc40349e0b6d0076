#include "base/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

namespace tilemint {

Digest Digest::of(std::string_view data) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(data.data(), data.size()));
  Digest digest;
  std::ranges::copy(canonical.digest, digest.bytes.begin());
  return digest;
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
