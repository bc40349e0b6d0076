#include "base/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/values.hpp"
#include "tilemint/settings.hpp"

namespace tilemint {
namespace {

namespace fs = std::filesystem;

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// Empty for off.
fs::path path_or_off(std::string_view value, bool of_folder) {
  const std::string_view kind = of_folder ? "folder" : "file";
  const std::optional<bool> as_switch = parse_switch(value);
  if (as_switch == false) return {};
  if (as_switch || trim(value).empty()) refuse("it must be the path of a {}, or off", kind);
  fs::path path = read_path(value);
  std::error_code error;
  if (fs::exists(path, error) && fs::is_directory(path, error) != of_folder)
    refuse("it must be a {}, and this is a {}", kind, of_folder ? "file" : "folder");
  return path;
}

std::vector<fs::path> existing_paths(std::string_view value) {
  std::vector<fs::path> paths;
  for (const std::string_view entry : split(parse_switch(value) == false ? "" : value, ":")) {
    std::error_code error;
    if (!trim(entry).empty() && !fs::exists(paths.emplace_back(read_path(entry)), error))
      refuse("{} {}", trim(entry), error ? "cannot be reached: " + error.message() : "does not exist");
  }
  return paths;
}

void apply_toolkit(Settings& settings, std::string_view value) {
  for (const std::string_view entry : split(value, ":")) {
    std::error_code error;
    if (lower_case(trim(entry)) == "only") {
      settings.toolkit_only = true;
    } else if (!trim(entry).empty() && !fs::is_directory(settings.toolkit.emplace_back(read_path(entry)), error)) {
      refuse("{} is not a folder", entry);
    }
  }
}

void apply_threads(Settings& settings, std::string_view value) {
  const auto count = lower_case(trim(value)) == "all" ? 0 : parse_integer(trim(value));
  if (!count || *count < 0 || *count > 1024) refuse("it must be a number up to 1024, or all");
  settings.threads = static_cast<int>(*count);
}

std::string default_cache_dir() {
  if (variable("XDG_CACHE_HOME").starts_with('/')) return fs::path(variable("XDG_CACHE_HOME")) / "tilemint";
  return variable("HOME").empty() ? "off" : fs::path(variable("HOME")) / ".cache/tilemint";
}

struct Rule {
  std::string_view name;
  const char* variable;
  const char* default_value;  ///< Null for default_cache_dir().
  void (*apply)(Settings&, std::string_view);
};

using Text = std::string_view;

constexpr std::array<Rule, 20> rules{{
    {"cache_dir", "TILEMINT_CACHE_DIR", nullptr,
     [](Settings& s, Text value) { s.cache_dir = path_or_off(value, true); }},
    {"cache_path", "TILEMINT_CACHE_PATH", "", [](Settings& s, Text value) { s.cache_path = existing_paths(value); }},
    {"cache_size", "TILEMINT_CACHE_SIZE", "2GiB", [](Settings& s, Text value) { s.cache_size = read_bytes(value); }},
    {"cache_wait", "TILEMINT_CACHE_WAIT", "60s", [](Settings& s, Text value) { s.cache_wait = read_seconds(value); }},
    {"compile_time", "TILEMINT_COMPILE_TIME", "5min",
     [](Settings& s, Text value) { s.compile_time = parse_switch(value) == false ? HUGE_VAL : read_seconds(value); }},
    {"compile_memory", "TILEMINT_COMPILE_MEMORY", "4GiB",
     [](Settings& s, Text value) { s.compile_memory = parse_switch(value) == false ? UINT64_MAX : read_bytes(value); }},
    {"jit", "TILEMINT_JIT", "wait",
     [](Settings& s, Text value) {
       s.jit = static_cast<Jit>(read_choice(value, {"wait", "background", "off"}, "wait"));
     }},
    {"threads", "TILEMINT_THREADS", "all", apply_threads},
    {"record", "TILEMINT_RECORD", "off", [](Settings& s, Text value) { s.record = path_or_off(value, false); }},
    {"tune", "TILEMINT_TUNE", "cached",
     [](Settings& s, Text value) {
       s.tune = static_cast<Tune>(read_choice(value, {"off", "cached", "on"}));
     }},
    {"tune_time", "TILEMINT_TUNE_TIME", "20s", [](Settings& s, Text value) { s.tune_time = read_seconds(value); }},
    {"tune_controls", "TILEMINT_TUNE_CONTROLS", "",
     [](Settings& s, Text value) { s.tune_controls = existing_paths(value); }},
    {"tileiras_time", "TILEMINT_TILEIRAS_TIME", "2min",
     [](Settings& s, Text value) { s.tileiras_time = read_seconds(value); }},
    {"lowering", "TILEMINT_LOWERING", "native",
     [](Settings& s, Text value) {
       s.lowering = static_cast<Lowering>(read_choice(value, {"native", "portable", "mma_sync", "cuda_tile"}));
     }},
    {"emulation", "TILEMINT_EMULATION", "performant",
     [](Settings& s, Text value) {
       s.emulation = static_cast<Emulation>(read_choice(value, {"performant", "eager"}));
     }},
    {"debug", "TILEMINT_DEBUG", "off",
     [](Settings& s, Text value) {
       s.debug = read_choice(value, {"off", "on"}) == 1;
     }},
    {"line_info", "TILEMINT_LINE_INFO", "off",
     [](Settings& s, Text value) {
       s.line_info = read_choice(value, {"off", "on"}) == 1;
     }},
    {"log", "TILEMINT_LOG", "warn",
     [](Settings& s, Text value) {
       s.log = static_cast<LogLevel>(read_choice(value, {"debug", "info", "warn", "error", "off"}, "info"));
     }},
    {"dump_dir", "TILEMINT_DUMP_DIR", "off", [](Settings& s, Text value) { s.dump_dir = path_or_off(value, true); }},
    {"toolkit", "TILEMINT_TOOLKIT", "", apply_toolkit},
}};

const Rule& rule_for(std::string_view name) {
  std::vector<std::string> names;
  for (const Rule& rule : rules) {
    if (name == rule.name || name == rule.variable) return rule;
    names.emplace_back(rule.name);
  }
  refuse("'{}' is not a setting; the settings are {}", name, join(names, ", "));
}

/// Applies a value, and returns what is wrong with it, if anything.
std::string apply(const Rule& rule, Settings& settings, std::string_view name, std::string_view value) {
  try {
    rule.apply(settings, value);
    return "";
  } catch (const Error& error) {
    return fmt::format("{} is '{}', but {}", name, value, error.what());
  }
}

struct Registry {
  std::mutex mutex;
  std::map<std::string_view, std::string> overrides;
  std::vector<std::unique_ptr<const Settings>> versions;

  std::vector<Setting> read(Settings& settings) const {
    std::vector<Setting> list;
    for (const Rule& rule : rules) {
      Setting setting{std::string(rule.name), rule.variable, std::string(variable(rule.variable)), "environment", ""};
      if (const auto given = overrides.find(rule.name); given != overrides.end()) {
        setting.value = given->second;
        setting.origin = "api";
      } else if (trim(setting.value).empty()) {
        setting.value = rule.default_value == nullptr ? default_cache_dir() : rule.default_value;
        setting.origin = "default";
      }
      setting.problem = apply(rule, settings, setting.origin == "api" ? rule.name : rule.variable, setting.value);
      if (setting.origin == "default") setting.problem.clear();  // an unusable default cache only means no cache
      list.push_back(std::move(setting));
    }
    return list;
  }
};

/// Whatever starts as our variables do, or is nearly one of them, was meant for us.
void warn_of_unknown_variables() {
  std::vector<std::string_view> known{"TILEMINT_LIBRARY"};  // the Python package's
  for (const Rule& rule : rules) known.emplace_back(rule.variable);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view name = split(*entry, "=")[0];
    const bool is_of_tests = name.starts_with("TILEMINT_TEST_") || name == "TILEMINT_BUILD";
    const std::string lower = lower_case(name);
    const bool is_near = edit_distance(lower.substr(0, 9), "tilemint_") <= 2;
    if (!is_near || is_of_tests || std::ranges::count(known, name) > 0) continue;
    const auto distance = [&](std::string_view other) { return edit_distance(lower, lower_case(other)); };
    const std::string_view nearest = std::ranges::min(known, {}, distance);
    if (lower.starts_with("tilemint_") || distance(nearest) <= 2)
      warn_once(std::string(name),
                fmt::format("{} is not a setting, and is ignored; the nearest is {}", name, nearest));
  }
}

std::atomic<const Settings*> current = nullptr;

}  // namespace

const Settings& settings() {
  if (const Settings* known = current.load(std::memory_order_acquire)) return *known;
  auto& registry = immortal<Registry>();
  std::unique_lock lock(registry.mutex);
  if (const Settings* known = current.load()) return *known;
  auto fresh = std::make_unique<Settings>();
  for (const Setting& setting : registry.read(*fresh)) {
    if (!setting.problem.empty()) refuse("{}", setting.problem);
  }
  const Settings& now = *registry.versions.emplace_back(std::move(fresh));
  current = &now;
  lock.unlock();
  if (now.log <= LogLevel::warn) warn_of_unknown_variables();
  return now;
}

void renew_settings() {
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  if (const Settings* known = current.load())
    current = registry.versions.emplace_back(std::make_unique<Settings>(*known)).get();
}

void set_setting(std::string_view name, std::string_view value) {
  if (trim(value).empty() && rule_for(name).default_value != nullptr) value = rule_for(name).default_value;
  const Rule& rule = rule_for(name);
  Settings trial;
  if (const std::string problem = apply(rule, trial, rule.name, value); !problem.empty()) refuse("{}", problem);
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  registry.overrides[rule.name] = value;
  current = nullptr;
}

void reset_setting(std::string_view name) {
  const Rule& rule = rule_for(name);
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  registry.overrides.erase(rule.name);
  current = nullptr;
}

std::vector<Setting> list_settings() {
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  Settings unused;
  return registry.read(unused);
}

}  // namespace tilemint
