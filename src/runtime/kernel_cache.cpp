#include "runtime/kernel_cache.hpp"

#include <utility>

#include "base/counters.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/once_table.hpp"
#include "base/profiler.hpp"
#include "base/stopwatch.hpp"
#include "base/text.hpp"
#include "compiler/assembler.hpp"
#include "runtime/compile_and_link.hpp"
#include "runtime/dump.hpp"
#include "runtime/layers.hpp"

namespace tilemint::runtime {
namespace {

using detail::KernelState;

/// An entry that was found may be of another compiler than the one that was asked for.
using ByOwnKey = OnceTable<std::string, const CompiledKernel*>;

thread_local const ProblemScope* current_scope = nullptr;

fs::path source_folder() {
  const Settings& now = settings();
  if (now.dump_dir.empty() && now.cache_dir.empty())
    refuse("TILEMINT_LINE_INFO needs a folder for the sources; set TILEMINT_DUMP_DIR or TILEMINT_CACHE_DIR");
  return (now.dump_dir.empty() ? now.cache_dir : now.dump_dir) / "sources";
}

compiler::Job job_for(const KernelState& kernel, const Target& target, Variant variant) {
  const compiler::Instance& instance = kernel.instance;
  compiler::Job job{.name = instance.shown_name,
                    .text = instance.text,
                    .sources = &kernel.source->sources,
                    .target = target,
                    .options = kernel.options.compiler_options,
                    .name_expression = instance.is_plain ? instance.symbol : "",
                    .for_linking = !kernel.options.link.empty(),
                    .controls = kernel.options.controls};
  job.options.push_back(fmt::format("-DTILE_SHARED_BYTES={}", target.shared_bytes));
  job.options.push_back(fmt::format("-DTILE_HOPPER={:d}", target.capability == 90 && !variant.portable));
  job.options.push_back(fmt::format("-DTILE_DEBUG={:d}", variant.debug));
  if (!instance.is_plain && job.sources->outside.empty() && !instance.uses_cuda_tile)
    job.options.emplace_back("--minimal");
  if (instance.uses_cuda_tile) job.options.emplace_back(instance.is_cuda_tile ? "--enable-tile" : "--simt-only");
  if (instance.is_cuda_tile) job.options.push_back(compiler::host_option());
  if (variant.line_info) {
    job.options.emplace_back("-lineinfo");
    if (instance.is_cuda_tile) job.options.push_back(fmt::format("{}--lineinfo", compiler::assembler_prefix));
    job.source_folder = source_folder();
  }
  return job;
}

std::string stamp_of(const KernelState& kernel, const compiler::Job& job) {
  compiler::BuiltinHeaders headers = compiler::headers_of(job);
  for (const compiler::Sources& sources : kernel.linked_sources) headers.add(sources.headers);
  return templates_stamp(headers);
}

Digest hash_content(const KernelState& kernel, const compiler::Job& job) {
  Hasher hasher;
  hasher.add(stamp_of(kernel, job))
      .add(job.sources->digest)
      .add(job.text)
      .add(job.target.name())
      .add(kernel.options.controls);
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
  if (toolkit.assembler) hasher.add(toolkit.assembler->identity);
  std::vector<std::string> headers = kernel.source->sources.outside;
  headers.insert(headers.end(), kernel.instance.headers.begin(), kernel.instance.headers.end());
  hasher.add(compiler::hash_headers(headers, toolkit.include_folders));
  for (const compiler::Sources& sources : kernel.linked_sources) {
    hasher.add(compiler::hash_headers(sources.outside, toolkit.include_folders));
  }
  return hasher.digest();
}

CompiledKernel compile(const KernelState& kernel, const compiler::Toolkit& toolkit, const compiler::Job& job,
                       const cache::Key& key) {
  const ProfilerRange range("compile " + job.name);
  const Stopwatch stopwatch;
  const Dump dump(job, key);
  CompiledKernel result;
  try {
    result = compile_and_link(kernel, toolkit, job, dump);
  } catch (const Error& error) {
    dump.write("log", error.what());
    throw;
  }
  dump.write("log", result.log);
  dump.write("cubin", result.cubin);
  result.key = key;
  result.templates = stamp_of(kernel, job);
  if (current_scope != nullptr) result.problem = current_scope->problem;
  log(LogLevel::info, "compiled {} for {} in {:.0f} ms: {} registers, {} bytes spilled", job.name, job.target.name(),
      stopwatch.milliseconds(), result.usage.registers, result.usage.spill_bytes);
  ++live_counters.compiles;
  live_counters.compile_us += static_cast<std::uint64_t>(1000 * stopwatch.milliseconds());
  return result;
}

/// What to do about a kernel that this process cannot compile.
std::string advice_for_missing(const compiler::Job& job) {
  if (current_scope == nullptr || current_scope->problem.empty())
    return fmt::format("{} for {} is in no cache or bundle", job.name, job.target.name());
  const Target& target = current_scope->target.sm_count > 0 ? current_scope->target : job.target;
  return fmt::format("no cache or bundle has the kernels of '{}'. To make them: tilemint compile --target {}:{} {}",
                     current_scope->problem, target.name(), target.sm_count, shell_quoted(current_scope->problem));
}

/// Among the processes that share a cache, one compiles and the others wait for it.
cache::ProcessLock lock_for_compiling(const cache::Key& key, const compiler::Job& job) {
  const Stopwatch stopwatch;
  auto lock = writable_store().folder().lock_for(Digest::of(key.text()), cache::Seconds(settings().cache_wait));
  live_counters.wait_us += static_cast<std::uint64_t>(1000 * stopwatch.milliseconds());
  if (lock.is_holder_stopped)
    warn_once("stopped", fmt::format("the process that was compiling {} is stopped, so this one does", job.name));
  else if (lock.state == File::Lock::busy && settings().cache_wait > 0)
    warn_once("wait", fmt::format("another process has not compiled {} in {} s, so this one does", job.name,
                                  settings().cache_wait));
  return lock;
}

CompiledKernel load_or_compile(const KernelState& kernel, const compiler::Job& job, const cache::Key& key,
                               bool& compiled) {
  const Settings& now = settings();
  const compiler::Toolkit& toolkit = toolkit_for(kernel);
  const bool may_compile = key.compiler != Digest{} && now.jit != Jit::off;
  const bool names_paths = !job.source_folder.empty();  // of this machine, so such a cubin is never stored
  const bool must_compile = names_paths || (may_compile && !now.dump_dir.empty());  // the cache has no PTX to dump
  const auto find = [&] { return must_compile ? std::nullopt : from_entry(find_entry(key, !may_compile)); };
  if (auto result = find()) {
    ++live_counters.hits;
    log(LogLevel::debug, "found {} for {} in the cache", job.name, job.target.name());
    return std::move(*result);
  }
  ++live_counters.misses;
  if (now.jit == Jit::off && names_paths)
    fail(Status::not_cached, "TILEMINT_JIT is off, but TILEMINT_LINE_INFO needs {} compiled afresh", job.name);
  if (now.jit == Jit::off) fail(Status::not_cached, "TILEMINT_JIT is off, and {}", advice_for_missing(job));
  try {
    if (kernel.instance.uses_cuda_tile) (void)toolkit.require_assembler();
    (void)(kernel.options.link.empty() ? toolkit.require_nvrtc() : toolkit.require_linker());
  } catch (const Error& error) {
    fail(error.status(), "{}\nAnd {}", error.what(), advice_for_missing(job));
  }

  // Where nothing can be stored, waiting would only make the processes compile one after another.
  static std::atomic<const Settings*> unwritable = nullptr;
  const cache::ProcessLock lock =
      must_compile || unwritable == &now ? cache::ProcessLock{} : lock_for_compiling(key, job);
  if (auto result = find()) return std::move(*result);
  CompiledKernel result = compile(kernel, toolkit, job, key);
  if (!names_paths) unwritable = writable_store().put(to_entry(result)) ? nullptr : &now;
  compiled = true;
  return result;
}

}  // namespace

ProblemScope::ProblemScope(std::string_view problem, const Target& target)
    : problem(problem), target(target), outer_(std::exchange(current_scope, this)) {}
ProblemScope::~ProblemScope() { current_scope = outer_; }

Variant variant_of(const KernelState& kernel) {
  const Settings& now = settings();
  return {.portable = now.portable, .debug = now.debug || kernel.options.debug, .line_info = now.line_info};
}

const compiler::Toolkit& toolkit_for(const KernelState& kernel) {
  return kernel.instance.uses_cuda_tile ? compiler::cuda_tile_toolkit() : compiler::toolkit();
}

bool uses_hopper(const Target& target) { return target.capability == 90 && !settings().portable; }

const CompiledKernel& get_or_compile(const KernelState& kernel, const Target& target, Variant variant, bool& compiled) {
  if (target.capability < 80) fail(Status::no_device, "{} is too old: kernels need sm_80 or later", target.name());
  const compiler::Job job = job_for(kernel, target, variant);
  const cache::Key key{hash_content(kernel, job), hash_compiler(kernel, toolkit_for(kernel)).value_or(Digest{})};
  const CompiledKernel& result = immortal<OnceTable<std::string, CompiledKernel>>().get(
      key.text(), [&] { return load_or_compile(kernel, job, key, compiled); });
  immortal<ByOwnKey>().get(result.key.text(), [&] { return &result; });
  return result;
}

const CompiledKernel& kernel_with_key(const std::string& key) {
  return *immortal<ByOwnKey>().get(
      key, [&]() -> const CompiledKernel* { refuse("this process has no kernel with the key '{:.100}'", key); });
}

}  // namespace tilemint::runtime
