#include "cli/commands.hpp"
#include "cli/json.hpp"

namespace tilemint::cli {
namespace {

std::string setting(std::string_view name) {
  for (const Setting& one : list_settings()) {
    if (one.name == name) return one.value;
  }
  return "";
}

int report(const Request& request, std::string_view lead, const Contents& contents, Json json = Json::object()) {
  json.update({{"kernels", contents.kernels}, {"bytes", contents.bytes}, {"tuning_records", contents.tuning_records}});
  const bool is_of_bundle = !request.bundle.empty();
  if (is_of_bundle) json.update({{"problems", contents.problems}, {"stale_kernels", contents.stale_kernels}});
  if (request.json) {
    print_json(json);
  } else {
    fmt::print("{}: {} kernels, {:.1f} MiB, {} tuning records{}\n", lead, contents.kernels,
               static_cast<double>(contents.bytes) / 0x1p20, contents.tuning_records,
               is_of_bundle ? fmt::format(", {} problem lines", contents.problems) : "");
  }
  return 0;
}

Contents export_cache(const Request& request) {
  if (!request.list.empty()) {
    const std::vector<Problem> problems = request.problems(Ranges::compact);
    const std::vector<Target> targets = request.chosen_targets();
    // An old bundle's tuned choices go into the new one, with or without a cache.
    if (is_bundle(request.list)) set_setting("cache_path", request.list + ":" + setting("cache_path"));
    Progress progress;
    return export_bundle(request.bundle, problems, targets, [&](const Binary&, std::size_t done, std::size_t total) {
      progress.show("compiled", done, total);
    });
  }
  return export_bundle(request.bundle);
}

}  // namespace

int cache(const Request& request, std::string_view verb) {
  if (verb == "export") return report(request, "wrote " + request.bundle, export_cache(request));
  if (verb == "import") return report(request, "added", import_bundle(request.bundle));
  if (verb == "clear") return report(request, "removed", clear_cache(request.with_tuning));
  if (verb == "prune") {
    const auto bytes = request.size.empty()
                           ? std::nullopt
                           : std::optional(from_command_line([&] { return parse_size(request.size); }));
    return report(request, "removed", prune_cache(bytes));
  }
  if (verb == "verify") {
    const Contents damaged = verify_cache();
    report(request, "damaged", damaged);
    return damaged.kernels + damaged.tuning_records > 0 ? 1 : 0;
  }
  const std::string folder = setting("cache_dir");
  const std::string limit = setting("cache_size");
  return report(request, fmt::format("{}, with a limit of {}", folder, limit), cache_contents(),
                {{"folder", folder}, {"limit", parse_size(limit)}});
}

}  // namespace tilemint::cli
