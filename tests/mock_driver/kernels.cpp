// Cubins, tensor maps and launches: checked by the driver's rules and recorded, but never run.
#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "work.hpp"

using namespace mock;

struct CUkern_st {
  std::string symbol;
  std::vector<std::size_t> parameter_sizes;
  std::array<unsigned, device_count> shared_limit{48 * 1024, 48 * 1024};
  int carveout = -1;
};

struct CUlib_st {
  const char* image;
  std::map<std::string, CUkern_st> kernels{};
  std::map<std::string, std::string> variables{};
};

namespace {

unsigned cluster_of(const CUlaunchConfig& configuration) {
  for (unsigned i = 0; i < configuration.numAttrs; ++i) {
    const CUlaunchAttribute& attribute = configuration.attrs[i];
    const auto& [x, y, z] = attribute.value.clusterDim;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) return x * y * z;
  }
  return 1;
}

bool has_attribute(const CUlaunchConfig& configuration, CUlaunchAttributeID id) {
  return std::any_of(configuration.attrs, configuration.attrs + configuration.numAttrs,
                     [&](const CUlaunchAttribute& attribute) { return attribute.id == id; });
}

int blocks_per_multiprocessor(unsigned threads, std::size_t shared) {
  constexpr std::size_t reserved = 1024;
  return static_cast<int>(std::min<std::size_t>({32, 2048 / threads, (shared_bytes + reserved) / (shared + reserved)}));
}

template <class T>
T read_at(const void* bytes, std::size_t offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(bytes) + offset, sizeof value);
  return value;
}

std::string_view section_of(const char* image, std::string_view name) {
  const auto header = read_at<Elf64_Ehdr>(image);
  const auto section = [&](std::size_t i) {
    return read_at<Elf64_Shdr>(image, header.e_shoff + i * sizeof(Elf64_Shdr));
  };
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    if (name == image + section(header.e_shstrndx).sh_offset + section(i).sh_name)
      return {image + section(i).sh_offset, section(i).sh_size};
  }
  return {};
}

/// Each record has a format, a kind and two more bytes, which in format 4 count the bytes that follow.
std::vector<std::size_t> parameter_sizes_in(std::string_view info) {
  std::vector<std::size_t> sizes;
  for (std::size_t at = 0; at < info.size(); at += 4 + (info[at] == 4 ? read_at<std::uint16_t>(&info[at + 2]) : 0)) {
    constexpr char parameter = 0x17, newer_parameter = 0x45;
    if (info[at + 1] != parameter && info[at + 1] != newer_parameter) continue;
    const std::size_t position = read_at<std::uint16_t>(&info[at + 8]);
    sizes.resize(std::max(sizes.size(), position + 1));
    const auto word = read_at<std::uint32_t>(&info[at + 12]);
    sizes[position] = info[at + 1] == parameter ? word >> 18 : word & 0xFFFF;
  }
  return sizes;
}

CUresult capture_launch(const CUlaunchConfig& c, CUkernel kernel, void** parameters, const Launch& launch) {
  CUgraphNode_st node{.type = CU_GRAPH_NODE_TYPE_KERNEL,
                      .kernel = {nullptr, c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY, c.blockDimZ,
                                 c.sharedMemBytes, nullptr, nullptr, kernel, c.hStream->context},
                      .cluster = launch.cluster};
  for (const std::size_t size : kernel->parameter_sizes)
    node.parameters.emplace_back(static_cast<const char*>(*parameters++), size);
  for (std::string& bytes : node.parameters) node.parameter_list.push_back(bytes.data());
  node.run = [launch, list = node.parameter_list] {
    ++state().counts.launches;
    state().last_launch = launch;
    if (launch.symbol.find("set_condition") != std::string_view::npos) {
      const std::string_view flag(read_at<const char*>(list[1]), read_at<unsigned>(list[2]));
      reinterpret_cast<Condition*>(read_at<std::uintptr_t>(list[0]))->value =
          flag.find_first_not_of('\0') != std::string_view::npos;
    }
    return CUDA_SUCCESS;
  };
  return submit(c.hStream, std::move(node));
}

}  // namespace

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option*, void**, unsigned, CUlibraryOption*,
                           void**, unsigned) {
  ENTER(nothing);
  if (std::string_view(static_cast<const char*>(code)).starts_with(".version")) {  // PTX, of one empty kernel
    *library = new CUlib_st{nullptr};
    return CUDA_SUCCESS;
  }
  if (std::memcmp(code, ELFMAG, SELFMAG) != 0) return CUDA_ERROR_INVALID_IMAGE;
  *library = new CUlib_st{static_cast<const char*>(code)};
  ++state().counts.loads;
  return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
  ENTER(nothing);
  delete library;
  --state().counts.loads;
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* symbol) {
  ENTER(nothing);
  const std::string_view info =
      library->image == nullptr ? "" : section_of(library->image, std::string(".nv.info.") + symbol);
  if (library->image != nullptr && info.empty()) return CUDA_ERROR_NOT_FOUND;
  *kernel = &library->kernels.try_emplace(symbol, CUkern_st{symbol, parameter_sizes_in(info)}).first->second;
  return CUDA_SUCCESS;
}

/// A variable starts as zeros.
CUresult cuLibraryGetGlobal(CUdeviceptr* address, std::size_t*, CUlibrary library, const char* symbol) {
  ENTER(context);
  const std::string_view table = section_of(library->image, ".symtab");
  for (std::size_t at = 0; at < table.size(); at += sizeof(Elf64_Sym)) {
    const auto entry = read_at<Elf64_Sym>(table.data(), at);
    if (std::string_view(section_of(library->image, ".strtab").data() + entry.st_name) != symbol) continue;
    std::string& memory = library->variables.try_emplace(symbol, entry.st_size, '\0').first->second;
    *address = reinterpret_cast<CUdeviceptr>(memory.data());
    state().allocations.try_emplace(*address, Allocation{memory.size(), context_stack().back()->device});
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLibraryGetManaged(CUdeviceptr*, std::size_t*, CUlibrary, const char*) { return CUDA_ERROR_NOT_FOUND; }

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  ENTER(context);
  *function = reinterpret_cast<CUfunction>(kernel);
  return CUDA_SUCCESS;
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  *name = kernel->symbol.c_str();
  return CUDA_SUCCESS;
}

CUresult cuKernelGetParamInfo(CUkernel kernel, std::size_t index, std::size_t*, std::size_t* size) {
  if (index >= kernel->parameter_sizes.size()) return CUDA_ERROR_INVALID_VALUE;
  *size = kernel->parameter_sizes[index];
  return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  return cuKernelGetName(name, reinterpret_cast<CUkernel>(function));
}

CUresult cuFuncGetParamInfo(CUfunction function, std::size_t index, std::size_t* offset, std::size_t* size) {
  return cuKernelGetParamInfo(reinterpret_cast<CUkernel>(function), index, offset, size);
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel, CUdevice device) {
  ENTER(nothing);
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = 1024; break;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: *value = kernel->carveout; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      *value = static_cast<int>(kernel->shared_limit.at(static_cast<std::size_t>(device)));
      break;
    default: *value = 0;
  }
  return CUDA_SUCCESS;
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice device) {
  ENTER(nothing);
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) kernel->carveout = value;
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_SUCCESS;
  if (value < 0 || value > shared_bytes) return CUDA_ERROR_INVALID_VALUE;
  kernel->shared_limit.at(static_cast<std::size_t>(device)) = static_cast<unsigned>(value);
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* count, CUfunction, int threads, std::size_t shared) {
  ENTER(context);
  *count = blocks_per_multiprocessor(static_cast<unsigned>(threads), shared);
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction, CUoccupancyB2DSize, std::size_t shared,
                                          int) {
  ENTER(context);
  *block = 1024;
  *grid = sm_count * blocks_per_multiprocessor(1024, shared);
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int* count, CUfunction, const CUlaunchConfig* configuration) {
  ENTER(context);
  *count = context_stack().back()->sm_count *
           blocks_per_multiprocessor(configuration->blockDimX, configuration->sharedMemBytes) /
           static_cast<int>(cluster_of(*configuration));
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialClusterSize(int* widest, CUfunction, const CUlaunchConfig* configuration) {
  ENTER(context);
  *widest = context_of(configuration->hStream)->widest_cluster;
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* data,
                                const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  ENTER(context);
  const bool is_half = type == CU_TENSOR_MAP_DATA_TYPE_FLOAT16 || type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  const unsigned width = box[0] * (type == CU_TENSOR_MAP_DATA_TYPE_UINT8               ? 1
                                   : type == CU_TENSOR_MAP_DATA_TYPE_UINT16 || is_half ? 2
                                   : type == CU_TENSOR_MAP_DATA_TYPE_UINT64            ? 8
                                                                                       : 4);
  bool valid = reinterpret_cast<std::uintptr_t>(map) % 64 == 0 && data != nullptr &&
               reinterpret_cast<std::uintptr_t>(data) % 16 == 0 && rank >= 1 && rank <= 5 && width % 16 == 0 &&
               (swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || width <= 16U << swizzle);
  for (unsigned d = 0; d < rank && valid; ++d) {
    valid = extents[d] >= 1 && extents[d] <= cuuint64_t{1} << 32 && box[d] >= 1 && box[d] <= 256 && steps[d] >= 1 &&
            steps[d] <= 8 && (d == 0 || (strides[d - 1] % 16 == 0 && strides[d - 1] < cuuint64_t{1} << 40));
  }
  if (valid) {
    *map = {};
    map->opaque[0] = reinterpret_cast<std::uintptr_t>(data);
    std::copy_n(extents, rank, &map->opaque[1]);
    std::copy_n(strides, rank - 1, &map->opaque[6]);
  }
  return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* map, void* data) {
  ENTER(context);
  map->opaque[0] = reinterpret_cast<std::uintptr_t>(data);
  return data != nullptr && reinterpret_cast<std::uintptr_t>(data) % 16 == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* configuration, CUfunction function, void** parameters, void**) {
  const CUlaunchConfig& c = *configuration;
  ENTER(context, c.hStream);
  const CUkern_st& kernel = *reinterpret_cast<CUkernel>(function);
  const int device = context_stack().back()->device;
  const unsigned cluster = cluster_of(c);
  const std::uint64_t threads = std::uint64_t{c.blockDimX} * c.blockDimY * c.blockDimZ;
  if (threads == 0 || threads > 1024 || std::min({c.gridDimX, c.gridDimY, c.gridDimZ}) == 0 ||
      std::max(c.gridDimY, c.gridDimZ) > 65535 || cluster > 16 ||
      std::uint64_t{c.gridDimX} * c.gridDimY * c.gridDimZ % cluster != 0 ||
      c.sharedMemBytes > kernel.shared_limit.at(static_cast<std::size_t>(device))) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (static_cast<int>(cluster) > context_of(c.hStream)->widest_cluster) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  const bool is_cooperative = has_attribute(c, CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
  const int resident =
      context_of(c.hStream)->sm_count * blocks_per_multiprocessor(static_cast<unsigned>(threads), c.sharedMemBytes);
  if (is_cooperative && std::uint64_t{c.gridDimX} * c.gridDimY * c.gridDimZ > static_cast<std::uint64_t>(resident))
    return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  const Launch launch{.symbol = kernel.symbol,
                      .device = device,
                      .context = context_of(c.hStream),
                      .stream = c.hStream,
                      .grid = {c.gridDimX, c.gridDimY, c.gridDimZ},
                      .block = {c.blockDimX, c.blockDimY, c.blockDimZ},
                      .shared_bytes = c.sharedMemBytes,
                      .cluster = cluster,
                      .is_cooperative = is_cooperative,
                      .is_dependent = has_attribute(c, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)};
  if (capture_of(c.hStream) != nullptr)
    return capture_launch(c, reinterpret_cast<CUkernel>(function), parameters, launch);
  ++state().counts.launches;
  state().last_launch = launch;
  if (auto& launched = state().launched) {
    std::string& text = launched->emplace_back(kernel.symbol + " on " + std::to_string(c.gridDimX) + ": ");
    for (std::size_t i = 0; i < kernel.parameter_sizes.size(); ++i)
      text.append(static_cast<const char*>(parameters[i]), kernel.parameter_sizes[i]);
  }
  if (state().inspect) std::exchange(state().inspect, nullptr)(parameters);
  return CUDA_SUCCESS;
}
