#include "compiler/toolkit.hpp"

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/os/shared_library.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "tilemint/info.hpp"

namespace tilemint::compiler {
namespace {

constexpr Version oldest_nvrtc{12, 8};
constexpr Version oldest_for_cuda_tile{13, 3};

struct AddedFolders {
  std::mutex mutex;
  std::vector<fs::path> folders;
};

std::vector<fs::path> roots_to_search() {
  std::vector<fs::path> roots = settings().toolkit;
  if (settings().toolkit_only) return roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH"}) {
    const char* const value = std::getenv(variable);
    for (const std::string_view entry : split(value == nullptr ? "" : value, ":")) {
      if (entry.starts_with('/')) roots.emplace_back(entry);
    }
  }
  roots.push_back(library_folder().parent_path() / "toolkit");
  roots.emplace_back("/usr/local/cuda");
  const std::vector<fs::path> versioned = list_folder("/usr/local", "cuda-");
  roots.insert(roots.end(), versioned.rbegin(), versioned.rend());
  roots.insert(roots.end(), {"/opt/cuda", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64"});
  auto& added = immortal<AddedFolders>();
  const std::lock_guard lock(added.mutex);
  roots.insert(roots.end(), added.folders.begin(), added.folders.end());
  return roots;
}

/// A root is a folder of libraries, a toolkit, or a folder into which NVIDIA's wheels were installed.
std::vector<fs::path> library_folders(const fs::path& root) {
  std::vector<fs::path> folders{root, root / "lib64", root / "lib"};
  // In this order CUDA 12's wheels come before cu13. Where both are installed, the driver may be too old for the
  // latter.
  const std::vector<fs::path> wheels = list_folder(root.filename() == "nvidia" ? root : root / "nvidia");
  for (auto wheel = wheels.rbegin(); wheel != wheels.rend(); ++wheel) folders.push_back(*wheel / "lib");
  return folders;
}

/// The numbers that follow `stem` in a file's name.
Version version_in(const fs::path& path, std::string_view stem) {
  const std::string name = path.filename();
  const auto parts = split(std::string_view(name).substr(stem.size()), ".");
  const auto part = [&](std::size_t i) {
    return i < parts.size() ? static_cast<int>(parse_integer(parts[i]).value_or(0)) : 0;
  };
  return {part(0), part(1)};
}

/// The file with the highest version in a folder, of any major version if that is 0. Empty if there is none.
fs::path newest(const fs::path& folder, std::string_view stem, int major) {
  fs::path best;
  for (const fs::path& path : list_folder(folder, stem)) {
    const Version version = version_in(path, stem);
    if (!is_file(path) || (major != 0 && version.major != major)) continue;
    if (best.empty() || version.number() > version_in(best, stem).number()) best = path;
  }
  return best;
}

std::optional<Library> identify(const fs::path& path, int major) {
  constexpr std::size_t end_bytes = 65536;
  try {
    const std::uintmax_t size = fs::file_size(path);
    Hasher hasher;
    hasher.add(std::to_string(size)).add(read_file(path, 0, end_bytes));
    hasher.add(read_file(path, size - std::min<std::uintmax_t>(size, end_bytes), end_bytes));
    return Library{path, major, hasher.digest()};
  } catch (const std::system_error&) {
    return std::nullopt;
  }
}

std::vector<fs::path> include_folders_beside(const fs::path& libraries) {
  const fs::path root = libraries.parent_path();
  std::vector<fs::path> folders;
  for (const fs::path& folder : {root / "include", root / "include/cccl", root.parent_path() / "cuda_runtime/include",
                                 root.parent_path() / "cuda_cccl/include", root.parent_path() / "cuda_nvcc/include"}) {
    if (is_file(folder / "cuda_fp16.h") || is_file(folder / "cuda/std/tuple") || is_file(folder / "crt/mma.h")) {
      folders.push_back(folder);
    }
  }
  return folders;
}

void look_for_nvrtc(Toolkit& found, const fs::path& folder, Version oldest, std::vector<std::string>& searched) {
  constexpr std::string_view stem = "libnvrtc.so.";
  constexpr std::string_view builtins_stem = "libnvrtc-builtins.so.";
  const fs::path path = newest(folder, stem, 0);
  if (path.empty()) return;
  const int major = version_in(path, stem).major;
  const fs::path builtins = newest(folder, builtins_stem, major);
  const Version version = builtins.empty() ? Version{major, 99} : version_in(builtins, builtins_stem);
  if (version.number() < oldest.number()) {
    searched.push_back(
        fmt::format("{} (too old: {})", path.string(), builtins.empty() ? std::to_string(major) : version.text()));
    return;
  }
  found.nvrtc = identify(path, major);
  found.builtins = builtins;
  found.include_folders = include_folders_beside(folder);
}

/// The rest of CUDA Tile's toolchain counts only in NVRTC's own installation, since the versions must match.
void look_for_assembler(Toolkit& found, const fs::path& root, std::vector<std::string>& searched) {
  const fs::path in_wheel = newest(root / "lib", "libnvvm.so.", 0);
  const fs::path nvvm = in_wheel.empty() ? root / "nvvm/lib64/libnvvm.so" : in_wheel;
  std::vector<std::string> lacking;
  Hasher hasher;
  for (const fs::path& part : {root / "bin/tileiras", root / "bin/ptxas", nvvm, root / "include/cuda_tile.h",
                               root / "include/crt/cuda_tile.h"}) {
    const auto known = identify(part, 0);
    if (known) hasher.add(known->identity);
    if (!known) lacking.push_back(part.lexically_relative(root));
  }
  if (lacking.empty()) found.assembler = Library{root / "bin/tileiras", 0, hasher.digest()};
  if (!lacking.empty()) searched.push_back(fmt::format("{} (lacks {})", root.string(), join(lacking, " and ")));
}

/// Notes each root as searched.
std::vector<fs::path> folders_to_search(std::vector<std::string>& searched) {
  std::vector<fs::path> folders;
  for (const fs::path& root : roots_to_search()) {
    searched.push_back(root);
    for (const fs::path& folder : library_folders(root)) folders.push_back(folder);
  }
  if (searched.empty()) searched.emplace_back("no folder");
  return folders;
}

Toolkit search_for_cuda_tile() {
  std::vector<std::string> searched;
  for (const fs::path& folder : folders_to_search(searched)) {
    Toolkit found;
    look_for_nvrtc(found, folder, oldest_for_cuda_tile, searched);
    if (found.nvrtc) look_for_assembler(found, found.nvrtc->path.parent_path().parent_path(), searched);
    if (found.assembler) return found;
  }
  Toolkit none;
  none.searched = join(searched, ", ");
  return none;
}

Toolkit search() {
  Toolkit found;
  std::vector<std::string> searched;
  std::vector<fs::path> folders = folders_to_search(searched);
  for (std::size_t i = 0; i < folders.size() && !found.nvrtc; ++i)
    look_for_nvrtc(found, folders[i], oldest_nvrtc, searched);
  if (found.nvrtc) folders.insert(folders.begin(), found.nvrtc->path.parent_path());
  for (std::size_t i = 0; i < folders.size() && found.nvrtc && !found.linker; ++i) {
    const fs::path path = newest(folders[i], "libnvJitLink.so.", found.nvrtc->major);
    if (!path.empty()) found.linker = identify(path, found.nvrtc->major);
  }
  found.searched = join(searched, ", ");
  return found;
}

const Toolkit& remembered(Toolkit (*find)()) {
  auto& added = immortal<AddedFolders>();
  std::unique_lock lock(added.mutex);
  using Key = std::tuple<const Settings*, std::size_t, bool>;
  const Key key{&settings(), added.folders.size(), find == search};
  lock.unlock();
  return immortal<OnceTable<Key, Toolkit>>().get(key, find);
}

}  // namespace

const Library& Toolkit::require_nvrtc() const {
  if (nvrtc) return *nvrtc;
  fail(Status::no_compiler,
       "NVRTC {} or newer was not found; install the CUDA toolkit or NVIDIA's nvidia-cuda-nvrtc wheel, and name its "
       "folder in TILEMINT_TOOLKIT. Searched: {}",
       oldest_nvrtc.text(), searched);
}

const Library& Toolkit::require_linker() const {
  const Library& compiler = require_nvrtc();
  if (linker) return *linker;
  fail(Status::no_compiler,
       "nvJitLink {} was not found, and it must have the major version of NVRTC ({}); install the CUDA toolkit or "
       "NVIDIA's nvidia-nvjitlink wheel, and name its folder in TILEMINT_TOOLKIT. Searched: {}",
       compiler.major, compiler.path.string(), searched);
}

const Library& Toolkit::require_assembler() const {
  if (assembler) return *assembler;
  fail(Status::no_compiler,
       "CUDA Tile kernels need NVRTC, tileiras and cuda_tile.h from one installation of CUDA {} or newer. Install that "
       "toolkit, or run `pip install --target FOLDER "
       "nvidia-{{cuda-{{nvrtc,tileiras,nvcc,crt,runtime}},nvvm}}'==13.4.*'` "
       "in bash, and name the folder in TILEMINT_TOOLKIT. Searched: {}",
       oldest_for_cuda_tile.text(), searched);
}

const Toolkit& toolkit() { return remembered(search); }
const Toolkit& cuda_tile_toolkit() { return remembered(search_for_cuda_tile); }

}  // namespace tilemint::compiler

void tilemint::add_toolkit_folder(const std::filesystem::path& folder) {
  auto& added = immortal<compiler::AddedFolders>();
  const std::lock_guard lock(added.mutex);
  if (std::ranges::count(added.folders, folder) == 0) added.folders.push_back(folder);
}
