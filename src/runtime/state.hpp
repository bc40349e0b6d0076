// What Template and Kernel point to.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <set>

#include "compiler/instance.hpp"
#include "compiler/sources.hpp"
#include "driver/context.hpp"

namespace tilemint {
struct Settings;
}

namespace tilemint::runtime {
struct Loaded;
inline constexpr std::size_t variant_count = 12;
}  // namespace tilemint::runtime

namespace tilemint::detail {

struct TemplateState {
  compiler::Sources sources;
  bool is_builtin = false;  ///< Its kernels are the library's own, though a user's code may be in them.
};

struct KernelDefinition {
  std::shared_ptr<const TemplateState> source;
  compiler::KernelName name;
  std::string shown_name;
  std::optional<compiler::Instance> instance;  ///< Null if only the preprocessor can tell.
  KernelOptions options;
  std::vector<compiler::Sources> linked_sources;  ///< One for each input of options.link that is source.
};

struct KernelState : KernelDefinition {
  explicit KernelState(KernelDefinition definition) : KernelDefinition(std::move(definition)) {}

  /// For each device and Variant. A launch finds its kernel here without a lock.
  mutable std::array<std::atomic<const runtime::Loaded*>, runtime::variant_count * driver::max_devices> loaded{};

  mutable std::mutex recording;
  mutable std::set<std::pair<const Settings*, std::string>> recorded;  ///< With the `repack` field of each line.
};

}  // namespace tilemint::detail

namespace tilemint::runtime {

/// The library's own, whose kernels are declared outright and whose launches are not recorded.
Template builtin_template(std::string_view source);

/// Refuses link inputs that the instance cannot take.
void check_linking(const detail::KernelDefinition& kernel, const compiler::Instance& instance);

}  // namespace tilemint::runtime
