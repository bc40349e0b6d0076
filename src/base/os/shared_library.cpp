#include "base/os/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "base/fail.hpp"

namespace tilemint {

SharedLibrary::SharedLibrary(const std::filesystem::path& name, Status status)
    : handle_(::dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)), status_(status) {
  if (handle_ == nullptr) fail(status, "{}", ::dlerror());
}

std::filesystem::path SharedLibrary::path() const {
  link_map* map = nullptr;
  return ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

void* SharedLibrary::find(const char* symbol, bool is_required) const {
  void* const address = ::dlsym(handle_, symbol);
  if (address == nullptr && is_required) fail(status_, "{} is too old: it has no {}", path().string(), symbol);
  return address;
}

std::filesystem::path library_folder() {
  Dl_info info{};
  if (::dladdr(reinterpret_cast<void*>(&library_folder), &info) == 0) return {};
  std::error_code error;
  return std::filesystem::canonical(info.dli_fname, error).parent_path();
}

}  // namespace tilemint
