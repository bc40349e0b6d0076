#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "base/os/interrupt.hpp"

namespace tilemint {

/// Values that are made once for each key and then stay in place. Threads that want the same key wait for the one
/// that makes it; other keys go ahead. If making throws, the next caller tries again. The wait can be interrupted.
template <class Key, class Value>
class OnceTable {
 public:
  template <class Make>
  const Value& get(const Key& key, Make make) {
    Slot& slot = slot_for(key);
    if (slot.is_made) return *slot.value;
    const std::lock_guard lock(slot.mutex);
    if (slot.is_made) return *slot.value;
    Value made(make());
    if (!slot.is_made) slot.value.emplace(std::move(made));  // an interrupt check may have come here meanwhile
    slot.is_made = true;
    return *slot.value;
  }

 private:
  struct Slot {
    InterruptibleMutex mutex;
    std::atomic<bool> is_made = false;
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
