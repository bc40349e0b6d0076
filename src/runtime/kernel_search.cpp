#include "runtime/kernel_search.hpp"

#include <set>
#include <utility>

#include "base/settings.hpp"
#include "runtime/layers.hpp"

namespace tilemint::runtime {

std::optional<cache::Key> KernelSearch::consider(cache::Entry&& entry, bool is_bundled, bool only_if_exact) {
  std::optional<CompiledKernel> kernel = from_entry(std::move(entry));
  const std::optional<Inputs> inputs = kernel ? request_.repeat(kernel->manifest) : std::nullopt;
  if (!inputs) return std::nullopt;
  const cache::Key key = request_.key(*inputs);
  const bool may_compile = key.compiler != Digest{} && settings().jit != Jit::off;
  if (may_compile && !settings().dump_dir.empty()) return std::nullopt;  // an entry has no PTX to dump
  if (kernel->key.content != key.content) return key;
  const bool is_exact = kernel->key.compiler == key.compiler && key.compiler != Digest{};
  if (!is_exact && (only_if_exact || (may_compile && !is_bundled))) return key;
  const int own_major = may_compile ? inputs->includes[0]->toolkit().require_nvrtc().major : 0;
  if (kernel->cuda_major > own_major && compiler::driver_major() > 0 && kernel->cuda_major > compiler::driver_major()) {
    too_new_major_ = kernel->cuda_major;
    return key;
  }
  found_ = {key, std::move(*kernel)};
  return key;
}

// Each entry with the prefix proposes a key, and the first is nearly always that entry's own. So a hit reads one or two
// entries, however often a header was edited.
std::optional<FoundKernel> KernelSearch::find() {
  std::set<std::string> tried;
  find_entries(request_.prefix(), [&](cache::Entry&& entry, bool is_bundled) {
    const std::optional<cache::Key> key = consider(std::move(entry), is_bundled, !is_bundled);
    if (found_ || !key || !tried.insert(key->text()).second) return found_.has_value();
    return find_entries(*key, [&](cache::Entry&& other, bool is_other_bundled) {
      consider(std::move(other), is_other_bundled, false);
      return found_.has_value();
    });
  });
  if (found_) writable_store().mark_used(found_->kernel.key);
  return std::exchange(found_, std::nullopt);
}

}  // namespace tilemint::runtime
