#include "compiler/toolkit.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/os/shared_library.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "compiler/source_tree.hpp"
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
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH", "CONDA_PREFIX"}) {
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
  // In this order CUDA 12's wheels come before cu13, since their cubins serve more drivers.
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

bool has_libcudacxx(const fs::path& folder) { return is_file(folder / "cuda/std/type_traits"); }

/// As a toolkit, NVIDIA's wheels and conda's packages lay them out.
std::vector<fs::path> include_folders_beside(const fs::path& libraries) {
  const fs::path root = libraries.parent_path();
  std::vector<fs::path> includes{root / "include"};
  for (const fs::path& target : list_folder(root / "targets")) includes.push_back(target / "include");
  for (const char* wheel : {"cuda_runtime", "cuda_cccl", "cuda_nvcc"})
    includes.push_back(root.parent_path() / wheel / "include");
  std::vector<fs::path> folders;
  std::error_code error;
  for (const fs::path& include : includes) {
    if (std::ranges::any_of(folders, [&](const fs::path& known) { return fs::equivalent(known, include, error); }))
      continue;
    if (is_file(include / "cuda_fp16.h") || is_file(include / "crt/mma.h") || has_libcudacxx(include))
      folders.push_back(include);
    if (has_libcudacxx(include / "cccl")) folders.push_back(include / "cccl");
  }
  return folders;
}

/// An NVRTC, as the names of its files describe it.
struct Installation {
  fs::path library;
  fs::path builtins;
  Version version;
};

std::optional<Installation> nvrtc_in(const fs::path& folder, Version oldest, std::vector<std::string>& searched) {
  constexpr std::string_view stem = "libnvrtc.so.";
  constexpr std::string_view builtins_stem = "libnvrtc-builtins.so.";
  const fs::path path = newest(folder, stem, 0);
  if (path.empty()) return std::nullopt;
  const int major = version_in(path, stem).major;
  const fs::path builtins = newest(folder, builtins_stem, major);
  const Version version = builtins.empty() ? Version{major, 99} : version_in(builtins, builtins_stem);
  if (version.number() >= oldest.number()) return Installation{path, builtins, version};
  searched.push_back(
      fmt::format("{} (too old: {})", path.string(), builtins.empty() ? std::to_string(major) : version.text()));
  return std::nullopt;
}

/// Without libcu++ of its own, it takes the first that an installation of the same major version in `others` has.
Toolkit toolkit_of(const Installation& nvrtc, const std::vector<fs::path>& others) {
  Toolkit found;
  found.nvrtc = identify(nvrtc.library, nvrtc.version.major);
  found.builtins = nvrtc.builtins;
  std::vector<fs::path> folders = include_folders_beside(nvrtc.library.parent_path());
  found.has_libcudacxx = std::ranges::any_of(folders, has_libcudacxx);
  for (std::size_t i = 0; i < others.size() && !found.has_libcudacxx; ++i) {
    if (newest(others[i], "libnvrtc.so.", nvrtc.version.major).empty()) continue;
    for (const fs::path& folder : include_folders_beside(others[i])) {
      if (has_libcudacxx(folder) && !std::exchange(found.has_libcudacxx, true)) folders.push_back(folder);
    }
  }
  found.headers = std::make_shared<SourceTree>(SourceFile::Origin::toolkit, folders);
  return found;
}

bool is_known_to_all(int capability) {
  return std::ranges::count(std::initializer_list<int>{0, 80, 86, 87, 89, 90, 100, 120}, capability) > 0;
}

/// NVRTC itself would have to be loaded to say. A capability that is not listed is left to the newest one.
bool knows(Version nvrtc, int capability) {
  switch (capability) {
    case 101: return nvrtc.major == 12;
    case 103:
    case 121: return nvrtc.number() >= Version{12, 9}.number();
    case 88:
    case 110: return nvrtc.major >= 13;
    default: return is_known_to_all(capability);
  }
}

/// Failing the first that suits both the GPU and the driver, the first that knows the GPU; failing that, the newest.
std::optional<Installation> choose_nvrtc(const std::vector<fs::path>& folders, int capability,
                                         std::vector<std::string>& searched) {
  std::optional<Installation> best;
  for (const fs::path& folder : folders) {
    std::optional<Installation> one = nvrtc_in(folder, oldest_nvrtc, searched);
    if (!one || ::access(one->library.c_str(), R_OK) != 0) continue;
    const bool is_known = knows(one->version, capability);
    const int major = one->version.major;
    if (is_known && (major == oldest_nvrtc.major || driver_major() == 0 || major <= driver_major())) return one;
    if (!best || (!knows(best->version, capability) && (is_known || one->version.number() > best->version.number())))
      best = one;
  }
  return best;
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

Toolkit search_for_cuda_tile(int /*capability*/) {
  std::vector<std::string> searched;
  const std::vector<fs::path> folders = folders_to_search(searched);
  for (const fs::path& folder : folders) {
    const std::optional<Installation> nvrtc = nvrtc_in(folder, oldest_for_cuda_tile, searched);
    Toolkit found = nvrtc ? toolkit_of(*nvrtc, folders) : Toolkit{};
    if (found.nvrtc) look_for_assembler(found, found.nvrtc->path.parent_path().parent_path(), searched);
    if (found.assembler) return found;
  }
  Toolkit none;
  none.searched = join(searched, ", ");
  return none;
}

Toolkit search(int capability) {
  std::vector<std::string> searched;
  std::vector<fs::path> folders = folders_to_search(searched);
  const std::optional<Installation> nvrtc = choose_nvrtc(folders, capability, searched);
  Toolkit found = nvrtc ? toolkit_of(*nvrtc, folders) : Toolkit{};
  if (found.nvrtc) folders.insert(folders.begin(), found.nvrtc->path.parent_path());
  for (std::size_t i = 0; i < folders.size() && found.nvrtc && !found.linker; ++i) {
    const fs::path path = newest(folders[i], "libnvJitLink.so.", found.nvrtc->major);
    if (!path.empty()) found.linker = identify(path, found.nvrtc->major);
  }
  found.searched = join(searched, ", ");
  return found;
}

const Toolkit& remembered(Toolkit (*find)(int), int capability) {
  auto& added = immortal<AddedFolders>();
  std::unique_lock lock(added.mutex);
  using Key = std::tuple<const Settings*, std::size_t, bool, int>;
  const Key key{&settings(), added.folders.size(), find == search, capability};
  lock.unlock();
  return immortal<OnceTable<Key, Toolkit>>().get(key, [&] { return find(capability); });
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

int driver_major() {
  struct Major {
    int value = 0;
  };
  const auto ask = [] {
    int (*get_version)(int*) = nullptr;  // it needs no cuInit, so the process may still fork
    try {
      SharedLibrary("libcuda.so.1", Status::no_device).look_up(get_version, "cuDriverGetVersion");
    } catch (const Error&) {
    }
    int version = 0;
    return Major{get_version != nullptr && get_version(&version) == 0 ? version / 1000 : 0};
  };
  return immortal<OnceTable<const Settings*, Major>>().get(&settings(), ask).value;
}

const Toolkit& toolkit(const Target& target) {
  const int as_old = target.is_family ? 103 : 0;  // families came with that
  return remembered(search, is_known_to_all(target.capability) ? as_old : target.capability);
}

const Toolkit& cuda_tile_toolkit() { return remembered(search_for_cuda_tile, 0); }

}  // namespace tilemint::compiler

void tilemint::add_toolkit_folder(const std::filesystem::path& folder) {
  auto& added = immortal<compiler::AddedFolders>();
  const std::lock_guard lock(added.mutex);
  if (std::ranges::count(added.folders, folder) == 0) added.folders.push_back(folder);
}
