#include "base/os/imports.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>
#include <utility>

namespace tilemint {
namespace {

/// A library as it lies in memory.
struct Image {
  const link_map* map = nullptr;
  std::uintptr_t relro_begin = 0;  ///< The pages that the loader has made read-only after relocating them.
  std::uintptr_t relro_end = 0;

  [[nodiscard]] std::uintptr_t value(Elf64_Sxword tag) const {
    const Elf64_Dyn* entry = map->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  }

  /// The loader has relocated these addresses already, unless the dynamic section is read-only.
  template <class T>
  [[nodiscard]] const T* table(Elf64_Sxword tag) const {
    const std::uintptr_t address = value(tag);
    return reinterpret_cast<const T*>(address < map->l_addr ? address + map->l_addr : address);
  }
};

std::uintptr_t page_of(std::uintptr_t address) { return address & -static_cast<std::uintptr_t>(::getpagesize()); }

int find_relro(dl_phdr_info* library, std::size_t /*size*/, void* found) {
  Image& image = *static_cast<Image*>(found);
  if (library->dlpi_addr != image.map->l_addr) return 0;
  for (const Elf64_Phdr& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    image.relro_begin = page_of(library->dlpi_addr + segment.p_vaddr);
    image.relro_end = page_of(library->dlpi_addr + segment.p_vaddr + segment.p_memsz);
  }
  return 1;
}

void write_slot(const Image& image, std::uintptr_t slot, void* value) {
  const bool is_protected = slot >= image.relro_begin && slot < image.relro_end;
  void* const page = reinterpret_cast<void*>(page_of(slot));
  if (is_protected && ::mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return;
  *reinterpret_cast<void**>(slot) = value;
  if (is_protected) ::mprotect(page, 1, PROT_READ);
}

}  // namespace

void redirect_import(const void* inside, std::string_view name, void* replacement) {
  Dl_info info{};
  void* map = nullptr;
  if (::dladdr1(inside, &info, &map, RTLD_DL_LINKMAP) == 0) return;
  Image image{static_cast<const link_map*>(map)};
  ::dl_iterate_phdr(find_relro, &image);
  const auto* const symbols = image.table<Elf64_Sym>(DT_SYMTAB);
  const auto* const names = image.table<char>(DT_STRTAB);
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    for (const Elf64_Rela& entry : std::span(image.table<Elf64_Rela>(table), image.value(size) / sizeof(Elf64_Rela))) {
      const std::size_t symbol = ELF64_R_SYM(entry.r_info);
      if (symbol != 0 && name == names + symbols[symbol].st_name)
        write_slot(image, image.map->l_addr + entry.r_offset, replacement);
    }
  }
}

}  // namespace tilemint
