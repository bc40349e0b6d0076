#pragma once

#include <map>
#include <mutex>
#include <optional>

namespace tilemint {

/// Values that are made once for each key and then stay in place. Threads that want the same key wait for the one
/// that makes it; other keys go ahead. If making throws, the next caller tries again.
template <class Key, class Value>
class OnceTable {
 public:
  template <class Make>
  const Value& get(const Key& key, Make make) {
    Slot& slot = slot_for(key);
    const std::lock_guard lock(slot.mutex);
    if (!slot.value) slot.value.emplace(make());
    return *slot.value;
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::optional<Value> value;
  };

  Slot& slot_for(const Key& key) {
    const std::lock_guard lock(mutex_);
    return slots_[key];
  }

  std::mutex mutex_;
  std::map<Key, Slot> slots_;
};

}  // namespace tilemint
