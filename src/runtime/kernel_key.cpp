#include "runtime/kernel_key.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/interrupt.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::runtime {
namespace {

using Origin = compiler::SourceFile::Origin;

fs::path source_folder() {
  const Settings& now = settings();
  if (now.dump_dir.empty() && now.cache_dir.empty())
    refuse("TILEMINT_LINE_INFO needs a folder for the sources; set TILEMINT_DUMP_DIR or TILEMINT_CACHE_DIR");
  return (now.dump_dir.empty() ? now.cache_dir : now.dump_dir) / "sources";
}

compiler::Job job_for(const detail::KernelState& kernel, const Target& target, Variant variant) {
  compiler::Job job{
      .name = kernel.shown_name,
      .text = "",
      .target = target,
      .options = kernel.options.compiler_options,
      .language_macros = fmt::format(
          "#define TILE_SHARED_BYTES {}\n#define TILE_TMA {:d}\n#define TILE_WGMMA {:d}\n#define TILE_DEBUG {:d}\n",
          target.shared_bytes, uses_tma(target, variant.lowering), uses_wgmma(target, variant.lowering), variant.debug),
      .for_linking = !kernel.options.link.empty(),
      .controls = kernel.options.controls};
  if (variant.line_info) {
    job.options.emplace_back("-lineinfo");
    job.source_folder = source_folder();
  }
  return job;
}

Hasher& add_all(Hasher& hasher, const std::vector<std::string>& texts) {
  for (const std::string& text : texts) hasher.add(text);
  return hasher.add("");
}

Digest hash_flags(const detail::KernelState& kernel, const compiler::Job& job) {
  Hasher hasher;
  hasher.add(key_version).add(kernel.source->sources.main->digest).add(job.target.name()).add(job.language_macros);
  add_all(hasher, job.options).add(job.controls);
  for (const LinkInput& input : kernel.options.link)
    hasher.add(std::to_string(static_cast<int>(input.kind))).add(input.code);
  return hasher.digest();
}

}  // namespace

KernelRequest::KernelRequest(const detail::KernelState& kernel, const Target& target, Variant variant)
    : kernel_(kernel), job_(job_for(kernel, target, variant)), flags_(hash_flags(kernel, job_)) {
  const Digest start =
      Hasher().add(flags_).add(kernel.instance ? kernel.instance->text : kernel.name.fingerprint()).digest();
  std::copy_n(start.bytes.begin(), prefix_.size(), prefix_.begin());
}

const compiler::Toolkit& KernelRequest::toolkit(bool for_cuda_tile) const {
  return for_cuda_tile ? compiler::cuda_tile_toolkit() : compiler::toolkit(job_.target);
}

Digest KernelRequest::topic() const {
  return Hasher().add(flags_).add(kernel_.source->sources.digest).add(kernel_.shown_name).digest();
}

compiler::Instance KernelRequest::instance(const compiler::Outline& outline) const {
  return kernel_.instance ? *kernel_.instance
                          : compiler::instantiate(outline, kernel_.name, kernel_.source->sources.main->name);
}

std::optional<Inputs> KernelRequest::repeat(const Manifest& manifest) const {
  if (manifest.lookups.size() != 1 + kernel_.linked_sources.size()) return std::nullopt;
  try {
    Inputs inputs{instance(manifest.outline), {}};
    for (std::size_t i = 0; i < manifest.lookups.size(); ++i) {
      inputs.includes.push_back(
          std::make_shared<compiler::Includes>(i == 0 ? kernel_.source->sources : kernel_.linked_sources[i - 1],
                                               toolkit(inputs.instance.uses_cuda_tile), manifest.lookups[i]));
    }
    return inputs;
  } catch (const Error& error) {  // the compile will report it, if it matters
    rethrow_if_interrupt(error);
    return std::nullopt;
  }
}

/// The toolkit's headers count as part of the compiler, so that a machine without them can still use the entry.
cache::Key KernelRequest::key(const Inputs& inputs) const {
  const compiler::Instance& instance = inputs.instance;
  const compiler::Toolkit& tools = toolkit(instance.uses_cuda_tile);
  Hasher content;
  Hasher compilers;
  add_all(content.add(flags_).add(instance.prelude).add(instance.text), instance.options);
  for (const auto& includes : inputs.includes) {
    content.add(includes->digest(Origin::user)).add(includes->digest(Origin::builtin));
    compilers.add(includes->digest(Origin::toolkit));
  }
  cache::Key key{content.digest(), {}};
  std::ranges::copy(prefix_, key.content.bytes.begin());
  if (!tools.nvrtc || (job_.for_linking && !tools.linker)) return key;
  compilers.add(tools.nvrtc->identity);
  if (job_.for_linking) compilers.add(tools.linker->identity);
  if (tools.assembler) compilers.add(tools.assembler->identity);
  key.compiler = compilers.digest();
  return key;
}

Digest KernelRequest::program(const Inputs& inputs) const {
  Hasher hasher;
  for (const auto& [name, definition] : compiler::macros_in(job_.options)) hasher.add(name).add(definition);
  return hasher.add(inputs.includes[0]->digest(Origin::user)).digest();
}

Digest KernelRequest::build(const Inputs& inputs) const {
  Hasher hasher;
  for (const auto& includes : inputs.includes) hasher.add(includes->digest(Origin::user));
  return hasher.add(flags_).digest();
}

}  // namespace tilemint::runtime
