// The version, settings, the log and interrupts.
#include "base/os/interrupt.hpp"
#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

const char* tilemint_version() { return version().data(); }

tilemint_status tilemint_setting_set(const char* name, const char* value) {
  return guarded(
      [&] { value == nullptr ? reset_setting(text_of(name, "name")) : set_setting(text_of(name, "name"), value); });
}

tilemint_status tilemint_toolkit_add_folder(const char* folder) {
  return guarded([&] { add_toolkit_folder(text_of(folder, "folder")); });
}

tilemint_status tilemint_log_set_callback(tilemint_log_callback callback, void* user) {
  return guarded([&] {
    if (callback == nullptr) return set_log_callback({});
    set_log_callback([=](LogLevel level, std::string_view message) {
      // An interpreter runs its pending signal handlers in the check. In a callback, their exception would be lost.
      (void)is_interrupted();
      callback(static_cast<std::int32_t>(level), std::string(message).c_str(), user);
    });
  });
}

tilemint_status tilemint_interrupt_set_check(tilemint_interrupt_check check, void* user) {
  return guarded([&] { set_interrupt_check(check == nullptr ? InterruptCheck() : [=] { return check(user) != 0; }); });
}
