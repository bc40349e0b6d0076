#include <unistd.h>

#include <chrono>
#include <fstream>

#include "cli/commands.hpp"
#include "cli/selftest/worker.hpp"

namespace tilemint::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return static_cast<double>((Clock::now() - start) / std::chrono::milliseconds(100)) / 10;
}

void check_writable(const std::filesystem::path& path) {
  const auto place = std::filesystem::exists(path) ? path : (path.has_parent_path() ? path.parent_path() : ".") / ".";
  const int why = !path.has_filename() || std::filesystem::is_directory(path) ? EISDIR
                  : ::access(place.c_str(), W_OK) != 0                        ? errno
                                                                              : 0;
  if (why != 0) {
    throw BadUsage(fmt::format("cannot write the report to '{}': {}. --report chooses another file", path.string(),
                               std::generic_category().message(why)));
  }
}

void print_failure(const Json& result) {
  const Json& error = result.value("error", Json());
  fmt::print(
      "FAILED {} ({}): {}\n", result.value("check", ""), result.value("lowering", ""),
      result.value("problem", error.is_number() ? fmt::format("the error is {:.3g} of the limit", error.get<double>())
                                                : "a result is wrong or missing"));
}

/// Gives the report. A worker that ends early is followed by another, which goes on from the next check.
Json run_all(const Request& request) {
  Json report{{"machine", nullptr}, {"failed", 0}, {"seconds", 0}, {"checks", Json::array()}};
  Json& results = report["checks"];
  Progress progress;
  Clock::time_point started = Clock::now();
  const auto add = [&](Json check, const Json& outcome) {
    end_if_signalled();  // which is no failure of the check
    check.update(outcome);
    check["seconds"] = seconds_since(started);
    results.push_back(check);
    if (check["passed"]) return;
    report["failed"] = report["failed"].get<int>() + 1;
    progress.hide();
    if (!request.json) print_failure(check);
  };
  for (std::size_t total = 1; results.size() < total;) {
    const std::size_t first = results.size();
    Worker worker(request.device, first);
    Json running;
    while (std::optional<Json> message = worker.next()) {
      Json& got = *message;
      if (got.value("is_usage", false)) throw BadUsage(got["failure"]);
      if (got.contains("failure")) {
        worker.end = got["failure"];
        break;
      }
      if (got.contains("machine")) {
        report["machine"] = got["machine"];
        total = got["checks"];
      }
      if (got.contains("compiled")) progress.show("compiled", got["compiled"], got["of"]);
      if (got.contains("starts")) {
        running = got["starts"];
        started = Clock::now();
        progress.show("checked", results.size(), total);
      }
      if (got.contains("result")) add(std::exchange(running, {}), got["result"]);
    }
    if (!running.is_null()) add(running, {{"passed", false}, {"problem", worker.end}});
    if (results.size() > first) continue;
    if (report["machine"].is_null()) throw std::runtime_error(worker.end);
    add({{"check", fmt::format("the last {} checks", total - first)}}, {{"passed", false}, {"problem", worker.end}});
    break;
  }
  return report;
}

}  // namespace

int selftest(const Request& request) {
  check_writable(request.report);
  const auto start = Clock::now();
  Json report = run_all(request);
  report["seconds"] = seconds_since(start);
  std::ofstream file(request.report);
  if (!(file << report.dump(1, ' ', false, Json::error_handler_t::replace) << std::endl))
    throw std::runtime_error(fmt::format("cannot write the report to {}", request.report));
  const int failed = report["failed"];
  if (request.json) {
    print_json(report);
  } else {
    fmt::print("{} of {} checks passed on {} ({}), in {} s. The report is in {}.\n", report["checks"].size() - failed,
               report["checks"].size(), report["machine"].value("gpu", ""), report["machine"].value("target", ""),
               report["seconds"].get<int>(), request.report);
  }
  return failed == 0 ? 0 : 1;
}

}  // namespace tilemint::cli
