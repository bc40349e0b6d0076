// Tunes a user's template.
#include <algorithm>

#include "base/access.hpp"
#include "base/log.hpp"
#include "base/os/interrupt.hpp"
#include "base/text.hpp"
#include "runtime/arguments.hpp"
#include "runtime/tuner/tuner.hpp"

namespace tilemint {
namespace {

using namespace runtime;

constexpr std::size_t max_configurations = 10000;

std::string spell(const Configuration& configuration) {
  std::vector<std::string> words;
  for (const TemplateArgument& argument : configuration.arguments) words.push_back(argument.name + "=" + argument.text);
  std::ranges::sort(words);
  const LaunchOptions& launch = configuration.launch;
  for (const auto& [name, size] :
       {std::pair("grid", launch.grid), std::pair("block", launch.block), std::pair("cluster", launch.cluster)}) {
    if (size.x > 0) words.push_back(fmt::format("{}={}x{}x{}", name, size.x, size.y, size.z));
  }
  if (launch.shared_bytes > 0) words.push_back(fmt::format("shared_bytes={}", launch.shared_bytes));
  if (launch.split != 1) words.push_back(fmt::format("split={}", launch.split));
  if (launch.cooperative) words.push_back(fmt::format("cooperative={:d}", *launch.cooperative));
  if (launch.dependent_launch) words.emplace_back("dependent_launch");
  const KernelOptions& options = configuration.options;
  words.insert(words.end(), options.compiler_options.begin(), options.compiler_options.end());
  if (options.debug) words.emplace_back("debug");
  Hasher code;
  for (const LinkInput& input : options.link) code.add(input.code);
  if (!options.link.empty() || !options.controls.empty())
    words.push_back(fmt::format("code={:.16}", code.add(options.controls).digest().hex()));
  return words.empty() ? "defaults" : join(words, " ");
}

/// Integers count, since they are mostly sizes. Other numbers seldom change the time.
std::string spell(const Argument& argument) {
  const auto describe = []<class Value>(const Value& value) -> std::string {
    if constexpr (std::is_same_v<Value, const Tensor*>) {
      std::string text = fmt::format("{}[{}]", name_of(value->dtype()), value->shape_text());
      if (!std::ranges::equal(value->strides(), Tensor(nullptr, value->dtype(), value->extents()).strides())) {
        for (const std::int64_t stride : value->strides()) text += fmt::format(":{}", stride);
      }
      return reinterpret_cast<std::uintptr_t>(value->data()) % 16 == 0 ? text : text + " unaligned";
    } else if constexpr (std::is_integral_v<Value>) {
      return std::to_string(value);
    } else {
      return "_";
    }
  };
  return std::visit(describe, argument.value);
}

std::vector<std::string> spell(const std::vector<Configuration>& space) {
  if (space.empty() || space.size() > max_configurations)
    refuse("tune: the space has {} configurations, but must have 1 to {}", space.size(), max_configurations);
  std::vector<std::string> names;
  names.reserve(space.size());
  for (const Configuration& configuration : space) names.push_back(spell(configuration));
  std::vector<std::string> sorted = names;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
    refuse("tune: the space has the configuration '{}' twice", *twice);
  return names;
}

std::string source_hash(const compiler::Sources& sources) {
  return Hasher().add(sources.digest).add(sources.outline.uses_language ? templates_hash() : "").digest().hex();
}

std::vector<Testbed::Slot> slots_for(StreamRef stream, const Kernel& kernel, std::span<const Argument> arguments) {
  const Loaded& loaded = load(kernel, stream.device());
  check_arguments(loaded, arguments);
  std::vector<Testbed::Slot> slots;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const tile::abi::Parameter& parameter = loaded.description.parameters[i];
    if (const auto* const* tensor = std::get_if<const Tensor*>(&arguments[i].value)) {
      if (const auto why = why_unusable(stream, **tensor)) refuse("{}: argument {} {}", kernel.name(), i + 1, *why);
      slots.push_back({**tensor, parameter.writable != 0});
    } else if (parameter.kind == tile::abi::Kind::pointer && parameter.writable != 0) {
      refuse("tune: argument {} of {} is a raw pointer, whose memory cannot be copied; give a tensor", i + 1,
             kernel.name());
    }
  }
  if (std::ranges::none_of(slots, &Testbed::Slot::is_written))
    refuse("tune: {} writes no tensor among its arguments, so its candidates cannot be checked", kernel.name());
  return slots;
}

}  // namespace

TunedKernel tune(StreamRef stream, const Template& source, std::string_view name,
                 const std::vector<Configuration>& space, std::span<const Argument> arguments,
                 const TuneOptions& options) {
  const std::vector<std::string> names = spell(space);
  const auto kernel_of = [&](std::size_t i) { return source.instantiate(name, space[i].arguments, space[i].options); };
  const Kernel baseline = kernel_of(0);
  std::vector<std::string> spelled;
  for (const Argument& argument : arguments) spelled.push_back(spell(argument));
  const auto launch = [&](std::size_t i, const Kernel& kernel, std::span<const Tensor> tensors) {
    std::vector<Argument> moved(arguments.begin(), arguments.end());
    auto next = tensors.begin();
    for (Argument& argument : moved) {
      if (std::holds_alternative<const Tensor*>(argument.value)) argument.value = &*next++;
    }
    launch_unrecorded(kernel, stream, moved, space[i].launch);
  };
  const TuningTask task{.problem = fmt::format("{}({})", name, join(spelled, ", ")),
                        .source = source_hash(state_of(baseline).source->sources),
                        .configurations = names,
                        .kernels = [&](std::size_t i) { return std::vector{kernel_of(i)}; },
                        .slots = [&] { return slots_for(stream, baseline, arguments); },
                        .launch = launch,
                        .own = &baseline};

  TunedKernel result{baseline, 0, {task.problem, names[0], names[0]}};
  if (options.follow_setting && settings().tune == Tune::off) return result;
  if (!options.follow_setting || tunes_at_first_use(stream)) result.tuning = autotune(stream, task, options);
  const cache::Record record = load_record(empty_record(task.problem, stream.target()));
  const cache::Run* const run = nearest_run(record, empty_run(stream.device(), task.source, &baseline));
  const auto choice = run == nullptr ? std::nullopt : choice_of(record, *run);
  const auto position = choice ? std::ranges::find(names, choice->configuration) : names.end();
  result.tuning.best_choice = result.tuning.default_choice = names[0];
  if (position == names.end()) return result;
  try {
    const auto index = static_cast<std::size_t>(position - names.begin());
    const Kernel kernel = with_flags(kernel_of(index), choice->flags);
    kernel.prepare(stream.device());
    result.tuning.best_choice = run->best;
    return {kernel, index, result.tuning};
  } catch (const Error& error) {
    rethrow_if_interrupt(error);
    warn_once(task.problem, fmt::format("the tuned choice for {} cannot be used: {}", task.problem, error.what()));
    return result;
  }
}

}  // namespace tilemint
