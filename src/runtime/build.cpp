#include "runtime/build.hpp"

#include <cstring>

#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/once_table.hpp"
#include "base/stopwatch.hpp"
#include "cache/store.hpp"
#include "compiler/linker.hpp"
#include "runtime/dump.hpp"

namespace tilemint::runtime {
namespace {

using detail::KernelState;

// Stands in the key for what no source text shows: the fixed compiler options, and how an entry is laid out below.
constexpr std::string_view recipe = "cubin 1";

/// An entry's description is this, the symbol, a newline, and the compiler's log.
struct Facts {
  tile::abi::Description description;
  compiler::Usage usage;
};

cache::Entry to_entry(const Built& built) {
  const Facts facts{built.description, built.usage};
  return {built.key, std::string(reinterpret_cast<const char*>(&facts), sizeof facts) + built.symbol + "\n" + built.log,
          built.cubin};
}

std::optional<Built> from_entry(std::optional<cache::Entry> entry) {
  const std::size_t newline = entry ? entry->description.find('\n', sizeof(Facts)) : std::string::npos;
  if (newline == std::string::npos) return std::nullopt;
  Facts facts{};
  std::memcpy(static_cast<void*>(&facts), entry->description.data(), sizeof facts);
  return Built{.key = entry->key,
               .description = facts.description,
               .usage = facts.usage,
               .symbol = entry->description.substr(sizeof facts, newline - sizeof facts),
               .log = entry->description.substr(newline + 1),
               .cubin = std::move(entry->payload)};
}

compiler::Job job_for(const KernelState& kernel, const Target& target, Variant variant) {
  const compiler::Instance& instance = kernel.instance;
  compiler::Job job{.name = instance.shown_name,
                    .text = instance.text,
                    .sources = &kernel.source->sources,
                    .target = target,
                    .options = kernel.options.compiler_options,
                    .name_expression = instance.is_plain ? instance.symbol : "",
                    .for_linking = !kernel.options.link.empty()};
  job.options.push_back(fmt::format("-DTILE_SHARED_BYTES={}", target.shared_bytes));
  job.options.push_back(fmt::format("-DTILE_HOPPER={:d}", target.capability == 90 && !variant.portable));
  job.options.push_back(fmt::format("-DTILE_DEBUG={:d}", variant.debug));
  if (!instance.is_plain && job.sources->outside.empty()) job.options.emplace_back("--minimal");
  return job;
}

Digest hash_content(const KernelState& kernel, const compiler::Job& job) {
  Hasher hasher;
  hasher.add(recipe).add(job.sources->digest).add(job.text).add(job.target.name());
  for (const std::string& option : job.options) hasher.add(option);
  for (const LinkInput& input : kernel.options.link)
    hasher.add(std::to_string(static_cast<int>(input.kind))).add(input.code);
  for (const compiler::Sources& sources : kernel.linked_sources) hasher.add(sources.digest);
  return hasher.digest();
}

/// The toolkit's headers count as part of the compiler, so that a machine without them can still use the entry.
std::optional<Digest> hash_compiler(const KernelState& kernel, const compiler::Toolkit& toolkit) {
  const bool links = !kernel.options.link.empty();
  if (!toolkit.nvrtc || (links && !toolkit.linker)) return std::nullopt;
  Hasher hasher;
  hasher.add(toolkit.nvrtc->identity);
  if (links) hasher.add(toolkit.linker->identity);
  hasher.add(compiler::hash_headers(kernel.source->sources.outside, toolkit.include_folders));
  for (const compiler::Sources& sources : kernel.linked_sources) {
    hasher.add(compiler::hash_headers(sources.outside, toolkit.include_folders));
  }
  return hasher.digest();
}

compiler::Output compile_and_link(const KernelState& kernel, const compiler::Toolkit& toolkit,
                                  const compiler::Job& job) {
  compiler::Output compiled = compiler::compile(toolkit, job);
  if (!job.for_linking) return compiled;

  std::vector<LinkInput> inputs{{LinkInput::Kind::lto_ir, std::move(compiled.code), job.name}};
  auto sources = kernel.linked_sources.begin();
  for (LinkInput input : kernel.options.link) {
    if (input.kind == LinkInput::Kind::source) {
      compiler::Job part = job;
      part.name = input.name;
      part.sources = &*sources++;
      part.text = fmt::format("#include \"{}\"\n", part.sources->files[0].include_name);
      part.name_expression.clear();
      std::erase(part.options, "--minimal");
      input = {LinkInput::Kind::lto_ir, compiler::compile(toolkit, part).code, input.name};
    }
    inputs.push_back(std::move(input));
  }
  compiler::Output linked = compiler::link(toolkit, job.name, job.target, inputs);
  linked.log.insert(0, compiled.log);
  linked.symbol = compiled.symbol;
  return linked;
}

Built compile(const KernelState& kernel, const compiler::Toolkit& toolkit, const compiler::Job& job,
              const cache::Key& key) {
  const Stopwatch stopwatch;
  const Dump dump(job, key);
  compiler::Output output;
  try {
    output = compile_and_link(kernel, toolkit, job);
  } catch (const Error& error) {
    dump.write("log", error.what());
    throw;
  }
  dump.write("log", output.log);
  dump.write("ptx", output.ptx);
  dump.write("cubin", output.code);

  Built built;
  built.key = key;
  built.symbol = kernel.instance.is_plain ? output.symbol : kernel.instance.symbol;
  built.usage = compiler::read_usage(output.log, built.symbol);
  const auto description = compiler::read_variable(output.code, compiler::description_symbol);
  if (!description || description->size() != sizeof built.description) {
    fail(Status::compile_failed, "the compiler gave no usable cubin for {}; check its compiler options", job.name);
  }
  std::memcpy(&built.description, description->data(), sizeof built.description);
  built.log = std::move(output.log);
  built.cubin = std::move(output.code);
  log(LogLevel::info, "compiled {} for {} in {:.0f} ms: {} registers, {} bytes spilled", job.name, job.target.name(),
      stopwatch.milliseconds(), built.usage.registers, built.usage.spill_bytes);
  return built;
}

}  // namespace

Variant variant_of(const KernelState& kernel) {
  const Settings& now = settings();
  return {.portable = now.portable, .debug = now.debug || kernel.options.debug};
}

bool uses_hopper(const Target& target) { return target.capability == 90 && !settings().portable; }

const Built& build(const KernelState& kernel, const Target& target, Variant variant, bool& compiled) {
  if (target.capability < 80) fail(Status::no_device, "{} is too old: kernels need sm_80 or later", target.name());
  const compiler::Job job = job_for(kernel, target, variant);
  const compiler::Toolkit& toolkit = compiler::toolkit();
  const std::optional<Digest> compiler = hash_compiler(kernel, toolkit);
  const cache::Key key{hash_content(kernel, job), compiler.value_or(Digest{})};

  return immortal<OnceTable<std::string, Built>>().get(key.text(), [&] {
    const cache::Store store(settings().cache_dir);
    // The cache has no PTX to dump.
    if (!compiler || settings().dump_dir.empty()) {
      if (auto built = from_entry(compiler ? store.find(key) : store.find_any(key.content))) {
        log(LogLevel::debug, "found {} for {} in the cache", job.name, target.name());
        return std::move(*built);
      }
    }
    Built built = compile(kernel, toolkit, job, key);
    store.put(to_entry(built));
    compiled = true;
    return built;
  });
}

}  // namespace tilemint::runtime
