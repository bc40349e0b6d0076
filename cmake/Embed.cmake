# A script: writes OUTPUT, a source file that holds every .cuh file under the folders ROOTS.
set(entries "")
foreach(root IN LISTS ROOTS)
  file(GLOB_RECURSE names RELATIVE "${root}" "${root}/*.cuh")
  foreach(name IN LISTS names)
    file(READ "${root}/${name}" text)
    string(APPEND entries "{\"${name}\", R\"tilemint(${text})tilemint\"sv},\n")
  endforeach()
endforeach()
file(WRITE "${OUTPUT}" "// Written by cmake/Embed.cmake.
#include \"compiler/embedded.hpp\"

using namespace std::string_view_literals;

std::span<const tilemint::compiler::EmbeddedFile> tilemint::compiler::embedded_files() {
  static constexpr EmbeddedFile files[] = {\n${entries}};
  return files;
}
")
