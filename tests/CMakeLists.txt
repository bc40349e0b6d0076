find_package(Catch2 REQUIRED)

add_library(test_main STATIC support/main.cpp support/array.cpp support/attention_case.cpp)
target_include_directories(test_main PUBLIC . "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(test_main PUBLIC Catch2::Catch2 tilemint::tile)
set_source_files_properties(support/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
add_compile_options(-O1)  # tests spend their time compiling, not running

# These run on a GPU too.
set(language_tests
  language/edges_test.cpp language/examples_test.cpp language/layouts_test.cpp language/model_examples_test.cpp
  language/ordered_sums_test.cpp language/primitives_test.cpp language/products_test.cpp language/streaming_test.cpp)

# The real kernel templates on the host lowering.
file(GLOB host_sources CONFIGURE_DEPENDS language/*.cpp)
add_executable(host_tests ${host_sources})
target_link_libraries(host_tests PRIVATE test_main)
target_compile_options(host_tests PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all -O0 -g1)
target_link_options(host_tests PRIVATE -fsanitize=address,undefined)

# The thread-level kernels on the CPU. simt/ comes first in the include path, since it replaces threads/ptx.cuh.
file(GLOB simt_sources CONFIGURE_DEPENDS simt/*.cpp)
add_executable(simt_tests ${simt_sources})
target_include_directories(simt_tests PRIVATE simt)
target_link_libraries(simt_tests PRIVATE test_main)
target_compile_options(simt_tests PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all -O0 -g1
  -fno-strict-aliasing -Wno-pedantic -Wno-sign-compare -Wno-unknown-pragmas) # as NVRTC takes the kernels
target_link_options(simt_tests PRIVATE -fsanitize=address,undefined)
# Not the kernels' headers: GCC 12 gets is_same_v<T, f16> wrong if they are precompiled.
target_precompile_headers(simt_tests PRIVATE support/catch.hpp)
set_source_files_properties(simt/scheduler.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O2"
  SKIP_PRECOMPILE_HEADERS ON)

# The tests in resources/ run on a GPU and on the mock driver alike. CUDA 13 has its mdspan in a folder of its own.
file(GLOB resource_tests CONFIGURE_DEPENDS resources/*.cpp)
list(APPEND resource_tests support/operations.cpp)
find_path(TILEMINT_CCCL_INCLUDE cuda/std/mdspan HINTS ${cuda_includes} ${wheel_roots} PATH_SUFFIXES cccl include REQUIRED)

file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.cpp)
add_executable(gpu_tests ${language_tests} ${resource_tests} ${gpu_sources})
target_compile_definitions(gpu_tests PRIVATE TEST_ON_GPU)
target_link_libraries(gpu_tests PRIVATE test_main tilemint_objects)

# It stays out of lib/, where other programs would take it for the driver.
file(GLOB mock_driver_sources CONFIGURE_DEPENDS mock_driver/*.cpp)
add_library(mock_driver SHARED ${mock_driver_sources})
target_link_libraries(mock_driver PUBLIC tilemint_cuda_headers)
set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/mock_driver")

# See support/other_card.cpp. An empty library stands in for the real driver while it is linked.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(real_driver SHARED "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
set_target_properties(real_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
add_library(other_card SHARED support/other_card.cpp)
target_link_libraries(other_card PRIVATE tilemint_cuda_headers -Wl,--no-as-needed real_driver ${CMAKE_DL_LIBS})
set_target_properties(other_card PROPERTIES CXX_VISIBILITY_PRESET default SKIP_BUILD_RPATH ON
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/mock_driver")

add_library(faults SHARED support/faults.cpp)
target_compile_options(faults PRIVATE -U_FORTIFY_SOURCE)
add_library(profiler SHARED support/profiler.cpp)
target_link_libraries(profiler PRIVATE tilemint_cuda_headers)
set_target_properties(faults profiler PROPERTIES CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/mock_driver")

add_library(test_sandbox OBJECT support/sandbox.cpp)
target_include_directories(test_sandbox PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(test_sandbox PUBLIC test_main)

file(GLOB unit_sources CONFIGURE_DEPENDS
  base/*.cpp cache/*.cpp capi/*.cpp compiler/*.cpp driver/*.cpp ops/*.cpp runtime/*.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/spill_test.cpp$")
add_executable(unit_tests support/allocations.cpp support/unit_main.cpp ${resource_tests} ${unit_sources})
target_include_directories(unit_tests SYSTEM PRIVATE "${TILEMINT_CCCL_INCLUDE}")
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE test_sandbox tilemint_objects mock_driver)
# An RPATH, unlike a RUNPATH, wins over a real driver in LD_LIBRARY_PATH.
target_link_options(unit_tests PRIVATE LINKER:--disable-new-dtags)

add_executable(spill_tests ops/spill_test.cpp)
target_compile_options(spill_tests PRIVATE -O0)
target_link_libraries(spill_tests PRIVATE test_sandbox tilemint_objects)

# The library once more, under ThreadSanitizer.
get_target_property(library_sources tilemint_objects SOURCES)
list(FILTER library_sources EXCLUDE REGEX "/(capi/.*|embedded|version).cpp$")
add_executable(thread_tests support/unit_main.cpp support/operations.cpp threads/threads_test.cpp
  resources/first_calls_test.cpp ${library_sources}
  "$<FILTER:$<TARGET_OBJECTS:tilemint_objects>,INCLUDE,/(embedded|version).cpp>")
foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
  set_property(TARGET thread_tests APPEND PROPERTY ${property} "$<TARGET_PROPERTY:tilemint_objects,${property}>")
endforeach()
target_compile_options(thread_tests PRIVATE -fsanitize=thread -O0 -g1)
target_link_options(thread_tests PRIVATE -fsanitize=thread LINKER:--disable-new-dtags)
target_link_libraries(thread_tests PRIVATE test_sandbox mock_driver ${CMAKE_DL_LIBS})
add_dependencies(thread_tests tilemint_objects)
tilemint_group_by_folder(thread_tests SOURCES ${library_sources} ALONE "/format\\.cpp")

target_precompile_headers(thread_tests PRIVATE ${tilemint_common_headers})
foreach(program unit_tests gpu_tests)
  target_precompile_headers(${program} PRIVATE ${tilemint_common_headers} support/catch.hpp)
endforeach()

# Programs from the first release; see tests/python/test_promises.py.
add_executable(client_c promises/clients/client.c)
add_executable(client_cpp promises/clients/client.cpp)
add_executable(client_on_host promises/clients/on_host.cpp)
target_link_libraries(client_c PRIVATE tilemint::tilemint)
target_link_libraries(client_cpp PRIVATE tilemint::tilemint)
target_link_libraries(client_on_host PRIVATE tilemint::tile)
target_compile_options(client_on_host PRIVATE -O0)

# Without libFuzzer these are only compiled.
add_custom_target(fuzzers)
foreach(reader lines entry bundle)
  if(TILEMINT_FUZZ)
    add_executable(fuzz_${reader} fuzz/${reader}.cpp)
    target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer,address,undefined)
  else()
    add_library(fuzz_${reader} OBJECT fuzz/${reader}.cpp)
  endif()
  target_include_directories(fuzz_${reader} PRIVATE .)
  target_link_libraries(fuzz_${reader} PRIVATE tilemint_objects)
  add_dependencies(fuzzers fuzz_${reader})
endforeach()

function(tilemint_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test GPU "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_property(TEST ${name} PROPERTY ENVIRONMENT "TILEMINT_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache" ${test_ENVIRONMENT})
  if(test_GPU)
    set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu)
  endif()
endfunction()

foreach(program unit_tests spill_tests simt_tests example_host client_on_host)
  tilemint_add_test(${program} COMMAND ${program})
endforeach()
set_tests_properties(unit_tests spill_tests PROPERTIES COST 1000) # the longest start first
set_tests_properties(simt_tests PROPERTIES COST 100 TIMEOUT 600) # its scheduler cannot stop a loop that never waits
# An entry for each file of host_tests, so that they run side by side.
foreach(source IN LISTS host_sources)
  cmake_path(GET source STEM name)
  tilemint_add_test(host_${name} COMMAND host_tests --filenames-as-tags "[#${name}]")
  set_tests_properties(host_${name} PROPERTIES FAIL_REGULAR_EXPRESSION "No tests ran")
  if(name MATCHES "^(attention|builtin|products)_")
    set_tests_properties(host_${name} PROPERTIES COST 200)
  endif()
endforeach()
foreach(version 12040 12080 13000)
  tilemint_add_test(driver_${version} COMMAND unit_tests "[versions]" ENVIRONMENT MOCK_DRIVER_VERSION=${version})
endforeach()
tilemint_add_test(thread_tests COMMAND sh tests/support/fixed_addresses.sh $<TARGET_FILE:thread_tests>)
tilemint_add_test(thread_first_calls
  COMMAND sh tests/support/fixed_addresses.sh $<TARGET_FILE:thread_tests> "[first_threads]")
foreach(tag first_captures endurance)
  tilemint_add_test(${tag} COMMAND unit_tests "[${tag}]")
endforeach()
foreach(tag first_captures first_threads endurance)
  tilemint_add_test(gpu_${tag} GPU COMMAND gpu_tests "[${tag}]")
  set_tests_properties(gpu_${tag} PROPERTIES TIMEOUT 600)
endforeach()
foreach(program gpu_tests example_cpp example_c example_layer)
  tilemint_add_test(${program} GPU COMMAND ${program})
endforeach()
tilemint_add_test(gpu_tests_portable GPU COMMAND gpu_tests ENVIRONMENT TILEMINT_LOWERING=portable)
tilemint_add_test(gpu_tests_mma_sync GPU COMMAND gpu_tests ENVIRONMENT TILEMINT_LOWERING=mma_sync)
tilemint_add_test(gpu_tests_sanitized GPU COMMAND sh tests/support/sanitize.sh $<TARGET_FILE:gpu_tests> "[sanitize]")
