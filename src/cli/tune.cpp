#include "cli/commands.hpp"
#include "cli/json.hpp"

namespace tilemint::cli {

int tune(const Request& request) {
  const std::vector<Problem> problems = request.problems();
  const Stream stream{from_command_line([&] { return Device(request.device); })};
  Progress progress;
  for (const Problem& problem : problems) {
    progress.show("tuned", static_cast<std::size_t>(&problem - problems.data()), problems.size());
    const Tuning tuning = tilemint::tune(stream, problem, {.seconds = request.seconds});
    progress.hide();
    flush_cache();
    const double gain = tuning.best_us > 0 ? tuning.default_us / tuning.best_us : 1;
    if (request.json) {
      print_json({{"problem", tuning.problem},
                  {"device", stream.device().name()},
                  {"best_choice", tuning.best_choice},
                  {"default_choice", tuning.default_choice},
                  {"best_us", tuning.best_us},
                  {"default_us", tuning.default_us},
                  {"gain", gain},
                  {"tried", tuning.tried},
                  {"rejected", tuning.rejected}});
      continue;
    }
    fmt::print("{}\n  {}: {:.1f} us, {}; {} tried, {} rejected\n", tuning.problem, tuning.best_choice, tuning.best_us,
               tuning.best_choice == tuning.default_choice ? "the default"
                                                           : fmt::format("{:.2f} times as fast as the default", gain),
               tuning.tried, tuning.rejected);
    std::fflush(stdout);
  }
  return 0;
}

}  // namespace tilemint::cli
