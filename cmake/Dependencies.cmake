# Every dependency is used as headers only, so that libtilemint.so needs none of their shared objects.
find_package(Threads REQUIRED)
set(missing "")
foreach(package fmt spdlog nlohmann_json CLI11)
  find_package(${package} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    list(APPEND missing ${package})
  endif()
endforeach()
find_path(TILEMINT_XXHASH_INCLUDE xxhash.h)
if(NOT TILEMINT_XXHASH_INCLUDE)
  list(APPEND missing xxHash)
endif()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "These libraries were not found: ${missing}. On Debian or Ubuntu, run:
"
    "  apt-get install libfmt-dev libspdlog-dev nlohmann-json3-dev libcli11-dev libxxhash-dev
")
endif()

# Whatever uses these also links src/base/format.cpp.
add_library(tilemint_fmt_headers INTERFACE)
target_include_directories(tilemint_fmt_headers SYSTEM INTERFACE
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)

# Parsing these takes longer than compiling most of our files, so the large targets precompile them.
set(tilemint_common_headers <algorithm> <array> <atomic> <chrono> <filesystem> <functional> <map> <memory> <mutex>
  <optional> <span> <string> <unordered_map> <variant> <vector>)

set(TILEMINT_WHEELS "${PROJECT_SOURCE_DIR}/.deps/cuda" CACHE PATH "A folder into which NVIDIA's wheels were installed")
set(wheels "${TILEMINT_WHEELS}")
if(SKBUILD AND CMAKE_PREFIX_PATH)
  # The last is where pip has put the wheels that pyproject.toml names. The user's environment may have older ones.
  list(GET CMAKE_PREFIX_PATH -1 wheels)
endif()
file(GLOB wheel_roots "${wheels}/nvidia/*")

set(cuda_includes "")
foreach(header cuda.h nvrtc.h nvJitLink.h nvtx3/nvToolsExt.h)
  string(MAKE_C_IDENTIFIER "TILEMINT_INCLUDE_${header}" variable)
  find_path(${variable} ${header}
    HINTS ${wheel_roots} ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda /opt/cuda
    PATH_SUFFIXES include)
  if(NOT ${variable})
    message(FATAL_ERROR "${header} was not found. Install a CUDA toolkit of 12.8 or newer and set CUDA_HOME, "
      "or run scripts/setup, which puts NVIDIA's wheels into .deps/cuda.")
  endif()
  list(APPEND cuda_includes "${${variable}}")
endforeach()

# The C exchange table came with DLPack 1.2, and got its present form in 1.3.
function(tilemint_is_recent_dlpack result folder)
  file(STRINGS "${folder}/dlpack/dlpack.h" found REGEX "^#define DLPACK_MINOR_VERSION ([3-9]|[1-9][0-9])")
  if(NOT found)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(TILEMINT_DLPACK_INCLUDE dlpack/dlpack.h HINTS "${wheels}/tvm_ffi" "${PROJECT_SOURCE_DIR}/.deps/dlpack/tvm_ffi"
  PATH_SUFFIXES include VALIDATOR tilemint_is_recent_dlpack)
if(NOT TILEMINT_DLPACK_INCLUDE)
  message(FATAL_ERROR "dlpack/dlpack.h of DLPack 1.3 or newer was not found. Install the package dlpack, set "
    "TILEMINT_DLPACK_INCLUDE to the folder that has it, or run scripts/setup, which puts it into .deps/dlpack.")
endif()

add_library(tilemint_cuda_headers INTERFACE)
target_include_directories(tilemint_cuda_headers SYSTEM INTERFACE ${cuda_includes})

# The library looks for NVRTC in the folder `toolkit` beside its own, so a build finds the wheels with no setting.
if(wheel_roots AND NOT SKBUILD)
  file(CREATE_LINK "${TILEMINT_WHEELS}" "${PROJECT_BINARY_DIR}/toolkit" SYMBOLIC)
endif()
