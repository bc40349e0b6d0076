#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>

namespace tilemint::ops {

/// One thread's answers for the keys it has seen lately: no lock, and a fixed size however many shapes pass through.
template <class Key, class Value>
class Memo {
  static_assert(std::has_unique_object_representations_v<Key> && sizeof(Key) % 8 == 0);

 public:
  template <class Make>
  static Value get(const Key& key, Make make) {
    Slot& slot = slot_for(key);
    if (!slot.filled || std::memcmp(&slot.key, &key, sizeof key) != 0) {
      const Value value = make();
      slot = {true, key, value};
    }
    return slot.value;
  }

 private:
  static constexpr int slot_bits = 8;

  struct Slot {
    bool filled = false;
    Key key{};
    Value value{};
  };

  static Slot& slot_for(const Key& key) {
    // On the heap, so that the threads which never call in do not each carry a copy.
    thread_local const auto slots = std::make_unique<std::array<Slot, 1 << slot_bits>>();
    std::array<std::uint64_t, sizeof key / 8> words{};
    std::memcpy(words.data(), &key, sizeof key);
    std::uint64_t hash = 0;
    for (const std::uint64_t word : words) hash = (hash ^ hash >> 29 ^ word) * 0x9E3779B97F4A7C15;
    return (*slots)[hash >> (64 - slot_bits)];
  }
};

}  // namespace tilemint::ops
