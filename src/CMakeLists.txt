set(templates "${PROJECT_SOURCE_DIR}/kernels_templates")
set(generated "${PROJECT_BINARY_DIR}/generated")
tilemint_write_wgmma_widths("${generated}/tile/ptx/wgmma_widths.cuh")
file(GLOB_RECURSE template_files CONFIGURE_DEPENDS "${templates}/*.cuh")
add_custom_command(
  OUTPUT "${generated}/embedded.cpp"
  COMMAND "${CMAKE_COMMAND}" "-DROOTS=${templates}$<SEMICOLON>${generated}" "-DOUTPUT=${generated}/embedded.cpp"
          -P "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake"
  DEPENDS ${template_files} "${generated}/tile/ptx/wgmma_widths.cuh" "${PROJECT_SOURCE_DIR}/cmake/Embed.cmake"
  VERBATIM)
set_source_files_properties("${generated}/embedded.cpp" PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)

# The tile language alone, for running kernels on the host.
add_library(tilemint_tile INTERFACE)
add_library(tilemint::tile ALIAS tilemint_tile)
set_target_properties(tilemint_tile PROPERTIES EXPORT_NAME tile)
target_include_directories(tilemint_tile INTERFACE "$<BUILD_INTERFACE:${templates}>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_compile_features(tilemint_tile INTERFACE cxx_std_20)

# The library's insides, which the tests reach too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(cli|cli/selftest|helper|python)/[^/]*$")
add_library(tilemint_objects OBJECT ${sources} "${generated}/embedded.cpp")
set(helper_files channel exit_gate fail file_handle filesystem format imports interrupt shared_library spawn subprocess text # of base
  file_hooks host_guard linker_library messages nvrtc_library perform request) # of compiler
list(JOIN helper_files "|" for_helper)
set(for_helper "/(base|base/os|compiler)/(${for_helper})\\.cpp")
tilemint_group_by_folder(tilemint_objects SOURCES ${sources} ALONE "${for_helper}|/version\\.cpp")
target_include_directories(tilemint_objects PUBLIC "${PROJECT_SOURCE_DIR}/include" .)
target_include_directories(tilemint_objects SYSTEM PRIVATE "${TILEMINT_XXHASH_INCLUDE}" "${TILEMINT_DLPACK_INCLUDE}"
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(tilemint_objects PRIVATE SPDLOG_FMT_EXTERNAL)
target_compile_options(tilemint_objects PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
target_precompile_headers(tilemint_objects PRIVATE ${tilemint_common_headers})
set_source_files_properties(base/version.cpp PROPERTIES COMPILE_DEFINITIONS TILEMINT_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(tilemint_objects PUBLIC tilemint_tile tilemint_cuda_headers tilemint_fmt_headers Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(tilemint_objects PRIVATE nlohmann_json::nlohmann_json)

add_library(tilemint SHARED $<TARGET_OBJECTS:tilemint_objects>)
add_library(tilemint::tilemint ALIAS tilemint)
configure_file("${PROJECT_SOURCE_DIR}/cmake/exports.map.in" exports.map @ONLY)
# The C API never breaks, so the soname does not follow the version.
set_target_properties(tilemint PROPERTIES SOVERSION 0 LINK_DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/exports.map")
if(NOT SKBUILD) # a wheel cannot hold links
  set_target_properties(tilemint PROPERTIES VERSION ${PROJECT_VERSION})
endif()
target_include_directories(tilemint INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_compile_features(tilemint INTERFACE cxx_std_20)
target_link_libraries(tilemint PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Loaded kernels and thread-local memos outlive any dlclose, so the library must too.
target_link_options(tilemint PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map,-Bsymbolic-functions,-z,defs,-z,nodelete")

# It lies beside the library, and has only the few objects that it needs.
add_executable(tilemint_helper helper/main.cpp helper/watchdog.cpp "$<FILTER:$<TARGET_OBJECTS:tilemint_objects>,INCLUDE,${for_helper}>")
set_target_properties(tilemint_helper PROPERTIES OUTPUT_NAME tilemint-compiler RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_include_directories(tilemint_helper PRIVATE "${PROJECT_SOURCE_DIR}/include" .)
target_link_libraries(tilemint_helper PRIVATE tilemint_fmt_headers Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(tilemint tilemint_helper)

file(GLOB_RECURSE program_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(tilemint_program ${program_sources} "$<FILTER:$<TARGET_OBJECTS:tilemint_objects>,INCLUDE,/format\\.cpp>")
set_target_properties(tilemint_program PROPERTIES OUTPUT_NAME tilemint)
target_include_directories(tilemint_program PRIVATE .)
target_link_libraries(tilemint_program PRIVATE tilemint tilemint_fmt_headers nlohmann_json::nlohmann_json CLI11::CLI11)

# The Python package's module lies beside the library too. It gets the library's functions from the package.
if(TILEMINT_BUILD_PYTHON AND NOT TILEMINT_FUZZ)
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
  if(Python_FOUND)
    file(GLOB module_sources CONFIGURE_DEPENDS python/*.cpp)
    add_library(tilemint_python MODULE ${module_sources})
    set_target_properties(tilemint_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so)
    target_compile_definitions(tilemint_python PRIVATE Py_LIMITED_API=0x030A0000)
    # At exit, CPython ends a daemon thread by unwinding it without the GIL, so no destructor may drop a reference then.
    target_compile_options(tilemint_python PRIVATE -fno-exceptions)
    target_include_directories(tilemint_python PRIVATE "${PROJECT_SOURCE_DIR}/include" .)
    target_include_directories(tilemint_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS} "${TILEMINT_DLPACK_INCLUDE}")
    target_link_libraries(tilemint_python PRIVATE ${CMAKE_DL_LIBS})
    add_dependencies(tilemint tilemint_python)
  elseif(SKBUILD)
    message(FATAL_ERROR "Python.h was not found. On Debian or Ubuntu, run: apt-get install python3-dev")
  endif()
endif()
