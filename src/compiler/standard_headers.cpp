#include "compiler/standard_headers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "compiler/builtin_headers.hpp"

namespace tilemint::compiler {
namespace {

struct StandardHeader {
  std::string_view name;
  std::string_view c_name{};  ///< One that has none needs libcu++.
};

constexpr std::array<StandardHeader, 17> standard_headers{{{"cstddef", "stddef.h"},
                                                           {"cstdint", "stdint.h"},
                                                           {"climits", "limits.h"},
                                                           {"cfloat", "float.h"},
                                                           {"cmath", "math.h"},
                                                           {"cassert", "assert.h"},
                                                           {"cstdio", "stdio.h"},
                                                           {"cstdlib", "stdlib.h"},
                                                           {"cstring", "string.h"},
                                                           {"cinttypes", "inttypes.h"},
                                                           {"cstdbool", "stdbool.h"},
                                                           {"initializer_list", "initializer_list"},
                                                           {"algorithm", "algorithm"},
                                                           {"type_traits"},
                                                           {"limits"},
                                                           {"utility"},
                                                           {"array"}}};

struct Substitute {
  std::string_view headers, advice;
};

constexpr std::array<Substitute, 10> substitutes{{
    {"iostream ostream istream sstream fstream iomanip print format", "printf, from <cstdio>"},
    {"vector list deque queue stack valarray", "std::array, or <cuda/std/inplace_vector>"},
    {"map set unordered_map unordered_set", "a sorted std::array"},
    {"string string_view", "const char*"},
    {"random", "<curand_kernel.h>"},
    {"stdexcept exception system_error", "assert, from <cassert>"},
    {"thread future condition_variable", "<cooperative_groups.h>"},
    {"mutex shared_mutex", "<cuda/semaphore>"},
    {"memory new", "plain pointers and placement new, which need no header"},
    {"time.h sys/time.h", "clock64(), which needs no header"},
}};

constexpr std::string_view in_libcudacxx =
    "atomic barrier bit bitset chrono complex concepts ctime expected functional iterator latch mdspan numbers numeric "
    "optional ranges ratio semaphore span tuple variant version";

constexpr std::string_view in_wheels =
    "cooperative_groups.h cuComplex.h cuda.h cuda_bf16.h cuda_fp16.h cuda_fp8.h cuda_pipeline.h cuda_runtime.h "
    "cuda_runtime_api.h device_launch_parameters.h math_constants.h mma.h vector_types.h";

bool is_among(std::string_view word, std::string_view words) { return std::ranges::count(words_of(words), word) > 0; }

/// Whether one of our headers has the name in a typedef, a #define or a using-declaration.
bool declares(std::string_view text, std::string_view name) {
  for (std::size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    const char next = text[at + name.size()];
    if (at > 0 && !is_word_character(text[at - 1]) && !is_word_character(next) &&
        (next == ';' || next == ',' || text.substr(0, at).ends_with("#define ")))
      return true;
  }
  return false;
}

/// One by one, since a source may have its own of the others.
std::string typedef_for(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 9> types{
      {{"int8_t", "signed char"},
       {"uint8_t", "unsigned char"},
       {"int16_t", "short"},
       {"uint16_t ushort", "unsigned short"},
       {"int32_t", "int"},
       {"uint32_t uint", "unsigned"},
       {"int64_t intptr_t", "long long"},
       {"uint64_t uintptr_t", "unsigned long long"},
       {"ulong", "unsigned long"}}};
  const auto* const found = std::ranges::find_if(types, [&](const auto& type) { return is_among(name, type.first); });
  return found == types.end() ? "" : fmt::format("typedef {} {};\n", found->second, name);
}

std::string include_for(std::string_view name, bool is_in_std, bool has_libcudacxx) {
  for (const StandardHeader& header : standard_headers) {
    const SourceFile* const file = find_standard(header.name, has_libcudacxx && is_in_std);
    if (file != nullptr && declares(file->text, name)) return fmt::format("#include <{}>\n", header.name);
  }
  return "";
}

}  // namespace

const SourceFile* find_standard(std::string_view name, bool has_libcudacxx) {
  if (name == "cub/cub.cuh") return has_libcudacxx ? find_embedded("std/cub.cuh") : nullptr;
  for (const StandardHeader& header : standard_headers) {
    if ((name == header.name || (name == header.c_name && !name.empty())) && (has_libcudacxx || !header.c_name.empty()))
      return find_embedded(fmt::format("std/{}.cuh", header.name));
  }
  return nullptr;
}

std::vector<std::string> lines_for_undefined_names(std::string_view log, bool has_libcudacxx) {
  constexpr std::string_view in_std = "error: namespace \"std\" has no member \"";
  constexpr std::array<std::string_view, 4> openings{in_std, "error: identifier \"",
                                                     "error: the global scope has no \"",
                                                     "error: more than one instance of overloaded function \""};
  std::vector<std::string> lines;
  for (const std::string_view opening : openings) {
    for (std::size_t at = log.find(opening); at != std::string_view::npos; at = log.find(opening, at)) {
      at += opening.size();
      const std::string_view name = log.substr(at, log.find('"', at) - at);
      std::string line = opening == in_std ? "" : typedef_for(name);
      if (line.empty() && !name.empty()) line = include_for(name, opening == in_std, has_libcudacxx);
      if (!line.empty()) lines.push_back(std::move(line));
    }
  }
  return lines;
}

std::string advice_for_missing_header(std::string_view name, std::string_view place) {
  if (!name.empty() &&
      (place.find("/thrust/") != std::string_view::npos || place.find("/cub/") != std::string_view::npos)) {
    return "That part of Thrust or CUB is for the host. In device code, use <cub/cub.cuh> for the algorithms of blocks "
           "and warps, and libcu++, such as <cuda/std/complex>";
  }
  const auto for_host = [&](std::string_view instead) {
    return fmt::format("<{}> is for the host. In device code, use {}; put host code under #ifndef __CUDACC_RTC__", name,
                       instead);
  };
  for (const auto& [headers, advice] : substitutes) {
    if (is_among(name, headers)) return for_host(advice);
  }
  if (is_among(name, in_libcudacxx)) return for_host(fmt::format("<cuda/std/{}> and the namespace cuda::std", name));
  if (name.starts_with("torch/") || name.starts_with("ATen/") || name.starts_with("c10/") || name == "unistd.h")
    return for_host("the kernel's own parameters");
  const bool is_of_cccl = name.starts_with("cuda/") || name.starts_with("cub/") || name.starts_with("thrust/") ||
                          name.starts_with("nv/") || find_standard(name, true) != nullptr;
  if (!is_of_cccl && !name.starts_with("crt/") && !name.starts_with("cooperative_groups/") &&
      !is_among(name, in_wheels))
    return "";
  return fmt::format(
      "<{}> needs the toolkit's headers, which were not found beside NVRTC. Install the CUDA toolkit, or NVIDIA's "
      "wheels nvidia-cuda-runtime, nvidia-cuda-crt and nvidia-cuda-cccl",
      name);
}

}  // namespace tilemint::compiler
