#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <type_traits>

#include "base/settings.hpp"
#include "tilemint/stream.hpp"

namespace tilemint::ops {

/// One thread's values for the keys it has seen lately: no lock, and a fixed size however many shapes pass through.
template <class Key, class Value, int slot_bits = 8>
class Memo {
  static_assert(std::has_unique_object_representations_v<Key> && sizeof(Key) % 8 == 0);

 public:
  /// A new key gets a Value{}. The reference lasts until this thread's next call.
  static Value& at(const Key& key) {
    // On the heap, so that the threads which never call in do not each carry a copy.
    thread_local const auto pairs = std::make_unique<std::array<Pair, 1 << (slot_bits - 1)>>();
    Pair& pair = (*pairs)[hash(key) >> (65 - slot_bits)];
    const auto holds = [&](int way) { return std::memcmp(&pair.keys[way], &key, sizeof key) == 0; };
    if (holds(pair.recent)) return pair.values[pair.recent];
    pair.recent ^= 1;
    if (!holds(pair.recent)) {
      pair.keys[pair.recent] = key;
      pair.values[pair.recent] = Value{};
    }
    return pair.values[pair.recent];
  }

 private:
  /// Two keys that share a hash can take turns without pushing each other out.
  struct Pair {
    int recent = 0;
    std::array<Key, 2> keys{};
    std::array<Value, 2> values{};
  };

  static std::uint64_t hash(const Key& key) {
    std::uint64_t mixed = 0;
    for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, sizeof key / 8>>(key))
      mixed = std::rotl(mixed, 7) + word;
    return (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15;
  }
};

/// What make() gave when this thread last met the problem on a stream like this one, under the present settings.
/// make(is_final) sets its argument to false if the value is for this once.
template <class Value, class AProblem, class Make>
Value remembered(const AProblem& problem, StreamRef stream, Make make) {
  struct Key {
    AProblem problem;
    const Settings* settings;
    int device;
    std::int16_t sm_count;
    std::int16_t cluster_blocks;
  };
  using Recent = Memo<Key, std::optional<Value>>;
  const Target& target = stream.target();
  const Key key{problem, &settings(), stream.device().index(), static_cast<std::int16_t>(target.sm_count),
                static_cast<std::int16_t>(target.cluster_blocks)};
  if (const std::optional<Value>& known = Recent::at(key)) return *known;
  bool is_final = true;
  const Value made = make(is_final);  // it may call the log's callback, and so come here again
  if (is_final) Recent::at(key) = made;
  return made;
}

}  // namespace tilemint::ops
