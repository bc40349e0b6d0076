find_package(Catch2 REQUIRED)

add_library(test_main STATIC support/main.cpp support/array.cpp)
target_include_directories(test_main PUBLIC . "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(test_main PUBLIC Catch2::Catch2 tilemint::tile)
set_source_files_properties(support/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
add_compile_options(-O1)  # tests spend their time compiling, not running

set(language_tests language/examples_test.cpp language/products_test.cpp language/streaming_test.cpp)

# The real kernel templates on the host lowering.
add_executable(host_tests ${language_tests} language/builtin_test.cpp)
target_link_libraries(host_tests PRIVATE test_main)
target_compile_options(host_tests PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all -O0 -g1)
target_link_options(host_tests PRIVATE -fsanitize=address,undefined)

file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.cpp)
add_executable(gpu_tests ${language_tests} ${gpu_sources})
target_compile_definitions(gpu_tests PRIVATE TEST_ON_GPU)
target_link_libraries(gpu_tests PRIVATE test_main tilemint_objects)
