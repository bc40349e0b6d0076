#include "ops/need.hpp"

#include <algorithm>

#include "base/access.hpp"
#include "base/counters.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/once_table.hpp"
#include "base/os/interrupt.hpp"
#include "compiler/nvrtc.hpp"
#include "runtime/background.hpp"
#include "runtime/loaded.hpp"
#include "runtime/recorder.hpp"
#include "runtime/tuner/tuner.hpp"

namespace tilemint::ops {

using runtime::Progress;

Need::Need(StreamRef stream, std::string line)
    : stream_(stream), line_(std::move(line)), problem_scope_(line_, stream.target()) {
  if (const fs::path& path = settings().record; !path.empty()) runtime::record_line(path, line_);
}

bool Need::tune_if_set(const std::function<void(const TuneOptions&)>& tune) const {
  if (settings().tune != Tune::on) return true;
  if (!runtime::tunes_at_first_use(stream_)) return !stream_.is_capturing();
  try {
    tune({.follow_setting = true});
  } catch (const Error& error) {
    rethrow_if_interrupt(error);
    if (error.status() == Status::compile_failed) throw;
    warn_once("tuning", fmt::format("{} is not tuned: {}", line_, error.what()));
  }
  return true;
}

std::optional<runtime::Choice> Need::stored_choice() const {
  return uses_records() ? runtime::stored_choice(stream_, line_, runtime::templates_hash()) : std::nullopt;
}

void Need::load(Kernels kernels) const {
  for (const Kernel& kernel : kernels) runtime::load(kernel, stream_.device());
}

bool Need::load_or_warn(Kernels kernels) const {
  try {
    load(kernels);
    return true;
  } catch (const Error& error) {
    rethrow_if_interrupt(error);
    warn_once(kernels[0].name(),
              fmt::format("the default plan replaces the tuned one for {}: {}", line_, error.what()));
    return false;
  }
}

bool Need::are_loaded(Kernels kernels) const {
  return std::ranges::all_of(kernels,
                             [&](const Kernel& kernel) { return runtime::is_loaded(kernel, stream_.device()); });
}

bool Need::works_in_background() const { return settings().jit == Jit::background && !stream_.is_capturing(); }

bool Need::has_failed(Kernels kernels) const {
  bool failed = false;
  for (const Kernel& kernel : kernels)
    failed |= runtime::load_in_background(kernel, stream_.device(), line_) == Progress::failed;
  return failed;
}

void Need::keep_in_reserve(Kernels kernels) const {
  if (compiler::toolkit().nvrtc) (void)has_failed(kernels);
}

bool Need::stand_in_for(Kernels kernels) const {
  ++live_counters.stand_ins;
  return !has_failed(kernels);
}

void Need::wait_for_first(Kernels wanted, Kernels reserve) const {
  try {
    load(wanted);
    if (compiler::toolkit().nvrtc) load(reserve);
    const RawBuffer largest_parts(stream_, std::size_t{64} << 20);  // the pool keeps what it has once mapped
  } catch (const Error& error) {
    rethrow_if_interrupt(error);
  }
}

bool uses_records() { return settings().tune != Tune::off && runtime::has_records(); }

std::vector<runtime::Choice> stored_choices(const std::string& line, const Target& target) {
  const cache::Record record = runtime::load_record(runtime::empty_record(line, target));
  std::vector<runtime::Choice> choices;
  for (const cache::Run& run : record.runs) {
    const auto choice = runtime::choice_of(record, run);
    if (choice && (choice->flags.controls.empty() || !compiler::why_no_controls(compiler::toolkit())))
      choices.push_back(*choice);
  }
  return choices;
}

const Kernel& built_in_with(const Kernel& kernel, const runtime::Flags& flags) {
  using Key = std::pair<const detail::KernelState*, std::string>;
  return immortal<OnceTable<Key, Kernel>>().get({&state_of(kernel), flags.name},
                                                [&] { return runtime::with_flags(kernel, flags); });
}

}  // namespace tilemint::ops
