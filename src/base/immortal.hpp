#pragma once

namespace tilemint {

/// The process's one T. It is never destroyed, since other threads and static destructors may call in during exit.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

}  // namespace tilemint
