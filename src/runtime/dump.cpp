#include "runtime/dump.hpp"

#include <system_error>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tilemint::runtime {

Dump::Dump(const compiler::Job& job, const cache::Key& key) {
  if (settings().dump_dir.empty()) return;
  stem_ = settings().dump_dir / fmt::format("{}-{}-{}", job.name.substr(0, job.name.find('<')), job.target.name(),
                                            key.content.hex().substr(0, 12));
  std::string source = fmt::format("// {}\n// {}\n{}", job.name, join(job.options, " "), compiler::whole_text(job));
  for (const compiler::SourceFile* file : job.includes->files()) {
    if (compiler::may_declare_kernels(*file))
      source += fmt::format("\n#if 0  // {}\n{}#endif\n", file->name, file->text);
  }
  write("cu", source);
}

void Dump::write(std::string_view extension, std::string_view bytes) const {
  if (stem_.empty() || bytes.empty()) return;
  try {
    make_private_folder(stem_.parent_path());
    replace_file(fmt::format("{}.{}", stem_.string(), extension), bytes);
  } catch (const std::system_error& error) {
    warn_once(stem_.parent_path(), fmt::format("kernels are not dumped: {}", error.what()));
  }
}

}  // namespace tilemint::runtime
