// A driver that passes Hopper off as another card, so that Hopper runs that card's plans and branches of #if. It
// reports the card in OTHER_CARD, as "capability:shared bytes:multiprocessors". In the place of each cubin it loads the
// PTX that lies beside it in TILEMINT_DUMP_DIR, assembled for Hopper. Every other call goes to the real driver.
#include <cuda.h>
#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <string>

namespace {

namespace fs = std::filesystem;

/// tests/CMakeLists.txt links this library to one of that name, for which the test provides the real driver.
template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(::dlopen("libreal_driver.so", RTLD_LAZY), name));
}

std::string contents_of(const fs::path& path) { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

/// The file that has this cubin, or none.
fs::path dump_of(const char* code) {
  static std::mutex mutex;
  static std::map<fs::path, std::string> cubins;
  const std::lock_guard lock(mutex);
  for (const fs::path& path : fs::directory_iterator(std::getenv("TILEMINT_DUMP_DIR"))) {
    if (path.extension() != ".cubin") continue;
    std::string& cubin = cubins[path];
    if (cubin.empty()) cubin = contents_of(path);
    // It stops at the first difference, and the header has the size.
    if (!cubin.empty() && std::mismatch(cubin.begin(), cubin.end(), code).first == cubin.end()) return path;
  }
  return {};
}

/// Empty if ptxas fails.
std::string assembled_for_hopper(fs::path path) {
  std::string ptx = contents_of(path.replace_extension("ptx"));
  const std::size_t target = ptx.find(".target sm_");
  ptx.replace(target, ptx.find('\n', target) - target, ".target sm_90a");
  std::string input = path.replace_extension(std::to_string(::gettid()) + ".hopper_ptx");
  std::string output = path.replace_extension("hopper_cubin");
  std::ofstream(input) << ptx;
  std::array<std::string, 5> words{"ptxas", "-arch=sm_90a", input, "-o", output};
  std::array<char*, words.size() + 1> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t process = 0;
  if (::posix_spawnp(&process, "ptxas", nullptr, nullptr, arguments.data(), environ) == 0)
    ::waitpid(process, nullptr, 0);
  return contents_of(output);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  int capability = 0;
  int shared_bytes = 0;
  int sm_count = 0;
  char colon = 0;
  std::istringstream(std::getenv("OTHER_CARD")) >> capability >> colon >> shared_bytes >> colon >> sm_count;
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = shared_bytes; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = sm_count; break;
    default: return real<decltype(cuDeviceGetAttribute)>("cuDeviceGetAttribute")(value, which, device);
  }
  return CUDA_SUCCESS;
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* jit_options, void** jit_values,
                           unsigned jit_count, CUlibraryOption* options, void** values, unsigned count) {
  const fs::path path = dump_of(static_cast<const char*>(code));
  if (path.empty()) return CUDA_ERROR_FILE_NOT_FOUND;
  const auto* const own = new std::string(assembled_for_hopper(path));  // the driver may read it later
  if (own->empty()) return CUDA_ERROR_INVALID_PTX;
  return real<decltype(cuLibraryLoadData)>("cuLibraryLoadData")(library, own->data(), jit_options, jit_values,
                                                                jit_count, options, values, count);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
