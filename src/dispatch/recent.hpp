// What a thread remembers of its recent calls: no lock, and a fixed size however many shapes pass through.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/settings.hpp"
#include "tilemint/stream.hpp"

namespace tilemint::dispatch {

/// A list of words. It begins with all that a plan depends on besides its problem.
class Key {
 public:
  static constexpr std::size_t capacity = 640;

  /// `kind` is any address that tells this kind of key from others.
  Key(const void* kind, StreamRef stream) {  // NOLINT(cppcoreguidelines-pro-type-member-init): add() fills the words
    const Target& target = stream.target();
    add(reinterpret_cast<std::uintptr_t>(kind));
    add(reinterpret_cast<std::uintptr_t>(&settings()));
    add(static_cast<std::uint64_t>(target.sm_count) << 32 | target.cluster_blocks << 16 | stream.device().index());
  }

  void add(std::uint64_t word) {
    words_[size_++] = word;
    sum_ = std::rotl(sum_, 7) + word;
  }

  /// The sum and the size stay in registers here, though a word might alias them.
  void add_pairs(std::span<const std::int64_t> firsts, std::span<const std::int64_t> seconds) {
    std::uint64_t sum = sum_;
    std::uint64_t* next = words_.data() + size_;
    for (std::size_t i = 0; i < firsts.size(); ++i) {
      sum = std::rotl(sum, 7) + (*next++ = static_cast<std::uint64_t>(firsts[i]));
      sum = std::rotl(sum, 7) + (*next++ = static_cast<std::uint64_t>(seconds[i]));
    }
    sum_ = sum;
    size_ += 2 * firsts.size();
  }

  [[nodiscard]] std::span<const std::uint64_t> words() const { return {words_.data(), size_}; }
  [[nodiscard]] std::uint64_t hash() const { return (sum_ ^ sum_ >> 32) * 0x9E3779B97F4A7C15; }

 private:
  std::array<std::uint64_t, capacity> words_;
  std::size_t size_ = 0;
  std::uint64_t sum_ = 0;
};

/// A two-way set-associative cache for each thread. Its values are shared, since a callback of the host program may
/// call in and evict one that is in use.
template <class Value>
class Recent {
 public:
  static std::shared_ptr<Value> find(const Key& key) { return touch(key).value; }

  static void store(const Key& key, std::shared_ptr<Value> value) {
    Set& set = set_of(key);
    if (touch(key).value == nullptr) set.recent ^= 1;
    Entry& entry = set.ways[set.recent];
    entry.value = nullptr;
    entry.words.assign(key.words().begin(), key.words().end());
    entry.value = std::move(value);
  }

 private:
  static constexpr int set_bits = 7;

  struct Entry {
    std::vector<std::uint64_t> words;
    std::shared_ptr<Value> value;
  };

  struct Set {
    std::array<Entry, 2> ways;
    int recent = 0;
  };

  using Sets = std::array<Set, 1 << set_bits>;

  /// Makes the key's entry the recent one of its set. Without one, it gives an entry that has no value.
  static const Entry& touch(const Key& key) {
    static const Entry& missing = *new Entry;
    Set& set = set_of(key);
    for (const int way : {set.recent, set.recent ^ 1}) {
      if (std::ranges::equal(set.ways[way].words, key.words())) return set.ways[set.recent = way];
    }
    return missing;
  }

  /// On the heap, so that threads which never call in carry no copy. The pointer itself has no destructor, since the
  /// destructors of static objects run after those of the thread, and may still call in.
  static Set& set_of(const Key& key) {
    thread_local Sets* sets = nullptr;
    if (sets == nullptr) {
      thread_local const std::unique_ptr<Sets*, void (*)(Sets**)> owner(
          &sets, [](Sets** own) { delete std::exchange(*own, nullptr); });
      sets = new Sets;
    }
    return (*sets)[key.hash() >> (64 - set_bits)];
  }
};

}  // namespace tilemint::dispatch
