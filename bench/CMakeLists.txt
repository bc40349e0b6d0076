add_executable(bench_overhead overhead.c)
target_link_libraries(bench_overhead PRIVATE tilemint::tilemint tilemint_cuda_headers ${CMAKE_DL_LIBS})

add_library(bench_find MODULE find.cpp)
target_link_libraries(bench_find PRIVATE tilemint::tilemint)

foreach(step measure fit report)
  add_executable(calibrate_${step} calibrate/${step}.cpp)
  target_include_directories(calibrate_${step} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(calibrate_${step} PRIVATE tilemint_objects)
endforeach()

add_executable(bench_cache_cost cache_cost.cpp)
target_link_libraries(bench_cache_cost PRIVATE tilemint_objects)
