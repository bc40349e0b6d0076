// The public calls that read a kernel's link inputs from files, and write its cubin to one.
#include <elf.h>

#include "base/fail.hpp"
#include "base/os/filesystem.hpp"
#include "tilemint/template.hpp"

namespace tilemint {

LinkInput read_link_input(const fs::path& path) {
  const std::string extension = path.extension();
  if (extension == ".ltoir" || extension == ".fatbin" || extension == ".o")
    return {LinkInput::Kind::lto_ir, read_users_file(path, 256), path};
  if (extension == ".ptx") return {LinkInput::Kind::ptx, read_users_file(path, 256), path};
  return {LinkInput::Kind::source, read_users_file(path, 64), path};
}

void write_cubin(const fs::path& path, const Binary& binary) {
  Elf64_Ehdr header{};
  const std::string start = peek_file(path, sizeof header);
  start.copy(reinterpret_cast<char*>(&header), sizeof header);
  std::error_code error;
  if (is_file(path) && !fs::is_empty(path, error) && !(start.starts_with(ELFMAG) && header.e_machine == EM_CUDA))
    refuse("the cubin would overwrite {}, which is not a cubin", path.string());
  replace_users_file(path, binary.cubin);
}

}  // namespace tilemint
