# Two components: "runtime", which is all that the Python package takes, and "development".
include(CMakePackageConfigHelpers)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/tilemint")
set(pkgconfig_folder "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# Every path in the package is relative, so that it can be moved.
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
file(RELATIVE_PATH lib_to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
set_target_properties(tilemint_program PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

install(TARGETS tilemint tilemint_tile EXPORT tilemint LIBRARY COMPONENT runtime NAMELINK_COMPONENT development)
install(TARGETS tilemint_program COMPONENT runtime)
install(TARGETS tilemint_helper DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT runtime)
if(TARGET tilemint_python)
  install(TARGETS tilemint_python DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT runtime)
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
install(DIRECTORY include/tilemint TYPE INCLUDE)
install(DIRECTORY kernels_templates/tile "${PROJECT_BINARY_DIR}/generated/tile" TYPE INCLUDE)
install(FILES README.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE PATTERN .clang-tidy EXCLUDE)

install(EXPORT tilemint NAMESPACE tilemint:: FILE tilemintConfig.cmake DESTINATION "${package_folder}")
export(EXPORT tilemint NAMESPACE tilemint:: FILE tilemintConfig.cmake)
write_basic_package_version_file(tilemintConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/tilemintConfigVersion.cmake" DESTINATION "${package_folder}")

configure_file(cmake/tilemint.pc.in tilemint.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/tilemint.pc" DESTINATION "${pkgconfig_folder}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "tilemint-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
  set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}")
  include(CPack)
endif()
