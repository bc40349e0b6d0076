#include "runtime/kernel_cache.hpp"

#include <utility>

#include "base/cards.hpp"
#include "base/counters.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/once_table.hpp"
#include "base/profiler.hpp"
#include "base/stopwatch.hpp"
#include "base/text.hpp"
#include "compiler/messages.hpp"
#include "runtime/compile_and_link.hpp"
#include "runtime/kernel_line.hpp"
#include "runtime/kernel_search.hpp"
#include "runtime/layers.hpp"

namespace tilemint::runtime {
namespace {

using detail::KernelState;

/// An entry that was found may be of another compiler than the one that was asked for.
using ByOwnKey = OnceTable<std::string, const CompiledKernel*>;

thread_local const ProblemScope* current_scope = nullptr;

/// The kernels that this process has, each under the key that was asked for.
class InMemory {
 public:
  const CompiledKernel* find(const KernelRequest& request) {
    std::unique_lock lock(mutex_);
    const std::vector<Known> candidates = by_prefix_[request.prefix()];
    lock.unlock();
    for (const auto& [key, kernel] : candidates) {
      const std::optional<Inputs> inputs = request.repeat(kernel->manifest);
      if (inputs && request.key(*inputs) == key) return kernel;
    }
    return nullptr;
  }

  const CompiledKernel& add(const KernelRequest& request, FoundKernel&& found) {
    const std::lock_guard lock(mutex_);
    const auto [slot, is_new] = by_key_.try_emplace(found.asked.text(), std::move(found.kernel));
    if (is_new) by_prefix_[request.prefix()].emplace_back(found.asked, &slot->second);
    return slot->second;
  }

  /// Threads that want the same kernel wait for the one that gets it.
  InterruptibleMutex& mutex_for(const KernelRequest& request) {
    const std::lock_guard lock(mutex_);
    return by_topic_[request.topic()];
  }

 private:
  using Known = std::pair<cache::Key, const CompiledKernel*>;

  std::mutex mutex_;
  std::map<std::string, CompiledKernel> by_key_;
  std::map<cache::Prefix, std::vector<Known>> by_prefix_;
  std::map<Digest, InterruptibleMutex> by_topic_;
};

CompiledKernel compile(const KernelRequest& request) {
  const compiler::Job& job = request.job();
  const ProfilerRange range("compile " + job.name);
  const Stopwatch stopwatch;
  CompiledKernel result = compile_and_link(request);
  if (current_scope != nullptr) result.problem = current_scope->problem;
  log(LogLevel::info, "compiled {} for {} in {:.0f} ms: {} registers, {} bytes spilled", job.name, job.target.name(),
      stopwatch.milliseconds(), result.usage.registers, result.usage.spill_bytes);
  if (const std::string warnings = compiler::language_warnings(result.log); !warnings.empty())
    log(LogLevel::warn, "compiling {}:\n{}", job.name, warnings);
  ++live_counters.compiles;
  live_counters.compile_us += static_cast<std::uint64_t>(1000 * stopwatch.milliseconds());
  return result;
}

/// What to do about a kernel that this process cannot compile.
std::string advice_for_missing(const compiler::Job& job, const KernelSearch& search) {
  if (const int major = search.too_new_major(); major > 0) {
    return fmt::format(
        "the cubin of {} in the cache or bundle is from CUDA {}, which this driver cannot load: it is for "
        "CUDA {}. Compile it with NVRTC {}",
        job.name, major, compiler::driver_major(), compiler::driver_major());
  }
  if (current_scope == nullptr || current_scope->problem.empty() ||
      current_scope->problem.starts_with(kernel_operation))
    return fmt::format("{} for {} is in no cache or bundle", job.name, job.target.name());
  const Target& target = current_scope->target.sm_count > 0 ? current_scope->target : job.target;
  constexpr std::array lowerings{"", "TILEMINT_LOWERING=portable ", "TILEMINT_LOWERING=mma_sync ",
                                 "TILEMINT_LOWERING=cuda_tile "};
  return fmt::format("no cache or bundle has the kernels of '{}'. To make them: {}tilemint compile --target {}:{} {}",
                     current_scope->problem, lowerings.at(static_cast<std::size_t>(settings().lowering)), target.name(),
                     target.sm_count, shell_quoted(current_scope->problem));
}

/// Among the processes that share a cache, one compiles and the others wait for it.
cache::ProcessLock lock_for_compiling(const KernelRequest& request) {
  const compiler::Job& job = request.job();
  const Stopwatch stopwatch;
  auto lock = writable_store().folder().lock_for(request.topic(), cache::Seconds(settings().cache_wait));
  live_counters.wait_us += static_cast<std::uint64_t>(1000 * stopwatch.milliseconds());
  if (lock.is_holder_stopped)
    warn_once("stopped", fmt::format("the process that was compiling {} is stopped, so this one does", job.name));
  else if (lock.state == File::Lock::busy && settings().cache_wait > 0)
    warn_once("wait", fmt::format("another process has not compiled {} in {} s, so this one does", job.name,
                                  settings().cache_wait));
  return lock;
}

FoundKernel load_or_compile(const KernelRequest& request, bool& compiled) {
  const Settings& now = settings();
  const compiler::Job& job = request.job();
  const bool names_paths = !job.source_folder.empty();  // of this machine, so such a cubin is never stored
  KernelSearch search(request);
  if (auto found = names_paths ? std::nullopt : search.find()) {
    ++live_counters.hits;
    log(LogLevel::debug, "found {} for {} in the cache", job.name, job.target.name());
    return std::move(*found);
  }
  ++live_counters.misses;
  if (now.jit == Jit::off && names_paths)
    fail(Status::not_cached, "TILEMINT_JIT is off, but TILEMINT_LINE_INFO needs {} compiled afresh", job.name);
  if (now.jit == Jit::off) fail(Status::not_cached, "TILEMINT_JIT is off, and {}", advice_for_missing(job, search));

  // Where nothing can be stored, waiting would only make the processes compile one after another.
  static std::atomic<const Settings*> unwritable = nullptr;
  const bool has_compiler = request.toolkit(false).nvrtc.has_value();
  const bool shares = !names_paths && now.dump_dir.empty() && has_compiler && unwritable != &now;
  const cache::ProcessLock lock = shares ? lock_for_compiling(request) : cache::ProcessLock{};
  if (auto found = shares ? search.find() : std::nullopt) return std::move(*found);
  try {
    CompiledKernel result = compile(request);
    if (!names_paths) unwritable = writable_store().put(to_entry(result)) ? nullptr : &now;
    compiled = true;
    return {result.key, std::move(result)};
  } catch (const Error& error) {
    if (error.status() != Status::no_compiler) throw;
    fail(error.status(), "{}\nAnd {}", error.what(), advice_for_missing(job, search));
  }
}

}  // namespace

ProblemScope::ProblemScope(std::string_view problem, const Target& target)
    : problem(problem), target(target), outer_(std::exchange(current_scope, this)) {}
ProblemScope::~ProblemScope() { current_scope = outer_; }

Variant variant_of(const KernelState& kernel) {
  const Settings& now = settings();
  return {.lowering = now.lowering == Lowering::cuda_tile ? Lowering::native : now.lowering,
          .debug = now.debug || kernel.options.debug,
          .line_info = now.line_info};
}

const CompiledKernel& get_or_compile(const KernelState& kernel, const Target& target, Variant variant, bool& compiled) {
  if (target.capability < 80) fail(Status::no_device, "{} is too old: kernels need sm_80 or later", target.name());
  const KernelRequest request(kernel, target, variant);
  auto& memory = immortal<InMemory>();
  const std::lock_guard lock(memory.mutex_for(request));
  if (const CompiledKernel* const known = memory.find(request)) return *known;
  const CompiledKernel& result = memory.add(request, load_or_compile(request, compiled));
  immortal<ByOwnKey>().get(result.key.text(), [&] { return &result; });
  return result;
}

Target target_to_load(const KernelState& kernel, const Target& gpu, Variant variant) {
  const auto is_stored = [&](const Target& target) {
    const KernelRequest request(kernel, target, variant);
    return immortal<InMemory>().find(request) != nullptr || KernelSearch(request).find();
  };
  if (gpu.capability < 100 || variant.line_info || is_stored(gpu)) return gpu;
  Target family = gpu;
  family.is_family = true;
  for (; family.capability / 10 == gpu.capability / 10; --family.capability) {
    if (card_of(family.capability).capability == family.capability && is_stored(family)) return family;
  }
  return gpu;
}

const CompiledKernel& kernel_with_key(const std::string& key) {
  return *immortal<ByOwnKey>().get(
      key, [&]() -> const CompiledKernel* { refuse("this process has no kernel with the key '{:.100}'", key); });
}

}  // namespace tilemint::runtime
