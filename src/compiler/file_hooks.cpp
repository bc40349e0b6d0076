#include "compiler/file_hooks.hpp"

#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "base/os/imports.hpp"

namespace tilemint::compiler {
namespace {

thread_local FileHooks* active_hooks = nullptr;

/// The others are those of a FileInMemory, and what the compiler reads about the machine.
bool may_be_header(std::string_view path) {
  return path.starts_with('/') && !path.starts_with("/proc/") && !path.starts_with("/sys/");
}

std::FILE* hooked_fopen(const char* path, const char* mode) {
  if (active_hooks == nullptr || mode[0] != 'r' || !may_be_header(path)) return std::fopen(path, mode);
  if (std::string* const text = active_hooks->find(path)) return ::fmemopen(text->data(), text->size(), "r");
  errno = ENOENT;
  return nullptr;
}

int hooked_stat(const char* path, struct stat* status) {
  const bool is_virtual =
      active_hooks != nullptr && (std::string_view(path).starts_with("/tilemint/") || active_hooks->has_served(path));
  if (!is_virtual) return ::stat(path, status);
  const std::string* const text = active_hooks->find(path);
  if (text == nullptr) {
    errno = ENOENT;
    return -1;
  }
  *status = {};
  status->st_mode = S_IFREG | 0444;
  status->st_ino = reinterpret_cast<ino_t>(text);  // by which `#pragma once` tells files apart
  status->st_size = static_cast<off_t>(text->size());
  return 0;
}

/// How a library that was built with a glibc before 2.33 calls stat.
int hooked_xstat(int /*version*/, const char* path, struct stat* status) { return hooked_stat(path, status); }

}  // namespace

FileHooks::FileHooks(const CompileRequest& request, const ReadFile& read)
    : read_(read), files_{{request.path, std::nullopt}, {fs::path(request.path).parent_path(), std::nullopt}} {
  for (const auto& [path, text] : request.files) files_[path] = text;
  active_hooks = this;
}

FileHooks::~FileHooks() { active_hooks = nullptr; }

void FileHooks::cover(const void* inside) {
  for (const char* name : {"fopen", "fopen64"}) redirect_import(inside, name, reinterpret_cast<void*>(hooked_fopen));
  for (const char* name : {"stat", "stat64"}) redirect_import(inside, name, reinterpret_cast<void*>(hooked_stat));
  for (const char* name : {"__xstat", "__xstat64"})
    redirect_import(inside, name, reinterpret_cast<void*>(hooked_xstat));
}

void FileHooks::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

bool FileHooks::has_served(const char* path) const { return files_.contains(std::string_view(path)); }

std::string* FileHooks::find(const char* path) noexcept {
  try {
    const auto [slot, is_new] = files_.try_emplace(path);
    if (is_new && !failure_) {
      for (VirtualFile& file : read_(path)) files_[file.path] = std::move(file.text);
    }
    return slot->second ? &*slot->second : nullptr;
  } catch (...) {
    failure_ = std::current_exception();
    return nullptr;
  }
}

}  // namespace tilemint::compiler
