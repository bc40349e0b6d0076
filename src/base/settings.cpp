#include "base/settings.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/text.hpp"
#include "tilemint/settings.hpp"

namespace tilemint {
namespace {

namespace fs = std::filesystem;

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// The position of `value` among the choices.
int choose(std::string_view value, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, lower_case(trim(value)));
  if (found == choices.end()) refuse("it must be one of {}", join(choices, ", "));
  return static_cast<int>(found - choices.begin());
}

/// Made absolute, since the program may change its directory later.
fs::path as_path(std::string_view value) {
  std::error_code error;
  const bool in_home = value.starts_with("~/") && !variable("HOME").empty();
  const fs::path path = in_home ? fs::path(variable("HOME")) / value.substr(2) : fs::path(value);
  const fs::path absolute = fs::absolute(path, error);
  return error ? path : absolute;
}

fs::path folder_or_off(std::string_view value) {
  if (lower_case(trim(value)) == "off") return {};
  if (trim(value).empty()) refuse("it must be a folder, or off");
  fs::path folder = as_path(value);
  std::error_code error;
  if (fs::exists(folder, error) && !fs::is_directory(folder, error)) refuse("it must be a folder, and this is a file");
  return folder;
}

void apply_toolkit(Settings& settings, std::string_view value) {
  for (const std::string_view entry : split(value, ":")) {
    std::error_code error;
    if (entry == "only") {
      settings.toolkit_only = true;
    } else if (fs::is_directory(as_path(entry), error)) {
      settings.toolkit.push_back(as_path(entry));
    } else if (!entry.empty()) {
      refuse("{} is not a folder", entry);
    }
  }
}

std::string default_cache_dir() {
  if (variable("XDG_CACHE_HOME").starts_with('/')) return fs::path(variable("XDG_CACHE_HOME")) / "tilemint";
  return variable("HOME").empty() ? "off" : fs::path(variable("HOME")) / ".cache/tilemint";
}

struct Rule {
  std::string_view name;
  const char* variable;
  std::string (*fallback)();
  void (*apply)(Settings&, std::string_view);
};

constexpr std::array<Rule, 6> rules{{
    {"cache_dir", "TILEMINT_CACHE_DIR", default_cache_dir,
     [](Settings& s, std::string_view value) { s.cache_dir = folder_or_off(value); }},
    {"lowering", "TILEMINT_LOWERING", [] { return std::string("native"); },
     [](Settings& s, std::string_view value) {
       s.portable = choose(value, {"native", "portable"}) == 1;
     }},
    {"debug", "TILEMINT_DEBUG", [] { return std::string("off"); },
     [](Settings& s, std::string_view value) {
       s.debug = choose(value, {"off", "on", "0", "1", "false", "true"}) % 2 == 1;
     }},
    {"log", "TILEMINT_LOG", [] { return std::string("warn"); },
     [](Settings& s, std::string_view value) {
       s.log = static_cast<LogLevel>(choose(value, {"debug", "info", "warn", "error", "off"}));
     }},
    {"dump_dir", "TILEMINT_DUMP_DIR", [] { return std::string("off"); },
     [](Settings& s, std::string_view value) { s.dump_dir = folder_or_off(value); }},
    {"toolkit", "TILEMINT_TOOLKIT", [] { return std::string(); }, apply_toolkit},
}};

const Rule& rule_for(std::string_view name) {
  std::vector<std::string> names;
  for (const Rule& rule : rules) {
    if (name == rule.name || name == rule.variable) return rule;
    names.emplace_back(rule.name);
  }
  refuse("'{}' is not a setting; the settings are {}", name, join(names, ", "));
}

/// Applies a value, and gives what is wrong with it, if anything.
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
      } else if (setting.value.empty()) {
        setting.value = rule.fallback();
        setting.origin = "default";
      }
      setting.problem = apply(rule, settings, setting.origin == "api" ? rule.name : rule.variable, setting.value);
      if (setting.origin == "default") setting.problem.clear();  // an unusable default cache only means no cache
      list.push_back(std::move(setting));
    }
    return list;
  }
};

std::atomic<const Settings*> current = nullptr;

}  // namespace

const Settings& settings() {
  if (const Settings* known = current.load(std::memory_order_acquire)) return *known;
  auto& registry = immortal<Registry>();
  const std::lock_guard lock(registry.mutex);
  if (current.load() == nullptr) {
    auto fresh = std::make_unique<Settings>();
    for (const Setting& setting : registry.read(*fresh)) {
      if (!setting.problem.empty()) refuse("{}", setting.problem);
    }
    current = registry.versions.emplace_back(std::move(fresh)).get();
  }
  return *current.load();
}

void set_setting(std::string_view name, std::string_view value) {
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
