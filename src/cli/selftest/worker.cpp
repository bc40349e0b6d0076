#include "cli/selftest/worker.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "cli/commands.hpp"
#include "cli/selftest/checks.hpp"

namespace tilemint::cli {
namespace {

constexpr int silent_seconds = 120;

struct Check {
  std::string name;
  std::string lowering;
  std::function<Json(StreamRef)> run;
};

std::string lowering_setting() {
  const std::vector<Setting> all = list_settings();
  return std::ranges::find(all, "lowering", &Setting::name)->value;
}

std::vector<Check> all_checks(const Target& target) {
  const std::string usual = lowering_setting();
  std::vector<Check> checks;
  const auto add = [&](std::string_view lines, const std::string& lowering) {
    for (const Problem& problem : Problem::parse(lines)) {
      checks.push_back({problem.line(), lowering, [problem](StreamRef stream) {
                          const Trial trial = problem.run(stream);
                          return Json{{"passed", trial.passed}, {"error", trial.error}, {"ms", trial.milliseconds}};
                        }});
    }
  };
  add(selftest_lines(), usual);
  for (const CheckedCall& call : checked_calls()) {
    checks.push_back({std::string(call.name), usual, [call](StreamRef stream) {
                        const double error = call.error(stream);
                        return Json{{"passed", error <= 1}, {"error", error}};
                      }});
  }
  add(compared_lines(), usual);
  if (usual == "native" && target.capability >= 90) add(compared_lines(), "portable");
  if (usual == "native" && target.capability / 10 == 10 && !tileiras_info().version.empty())
    add(compared_lines(), "cuda_tile");
  return checks;
}

Json machine_of(Device device) {
  return {{"tilemint", version()},
          {"gpu", device.name()},
          {"target", device.target().name()},
          {"sm_count", device.target().sm_count},
          {"shared_bytes", device.target().shared_bytes},
          {"memory_bytes", device.memory_bytes()},
          {"driver", driver_info().version},
          {"nvrtc", nvrtc_info().version},
          {"tileiras", tileiras_info().version}};
}

/// It stops after an error, which may have cost it its context.
void run_checks(int index, std::size_t first) {
  set_setting("tune", "off");
  set_setting("jit", "wait");
  set_setting("emulation", "eager");
  const Stream stream{Device(index)};
  if (const Component nvrtc = nvrtc_info(); nvrtc.version.empty()) throw std::runtime_error(nvrtc.problem);
  const std::vector<Check> checks = all_checks(stream.target());
  print_json({{"machine", machine_of(stream.device())}, {"checks", checks.size()}});
  try {
    if (first == 0) {
      prepare(stream, Problem::parse(fmt::format("{}{}", selftest_lines(), compared_lines())),
              [](std::size_t done, std::size_t total) {
                print_json({{"compiled", done}, {"of", total}});
              });
    }
  } catch (const Error& error) {  // any other is for the check that meets it again
    if (error.status() == Status::interrupted) throw;
  }
  for (const Check& check : std::span(checks).subspan(first)) {
    print_json({{"starts", {{"check", check.name}, {"lowering", check.lowering}}}});
    try {
      if (check.lowering != lowering_setting()) set_setting("lowering", check.lowering);
      print_json({{"result", check.run(stream)}});
    } catch (const Error& error) {
      return print_json({{"result", {{"passed", false}, {"problem", error.what()}}}});
    }
  }
}

}  // namespace

Worker::Worker(int device, std::size_t first) {
  std::array<int, 2> ends{};
  std::fflush(stdout);
  if (::pipe2(ends.data(), O_CLOEXEC) != 0 || (process_ = ::fork()) < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a process for the checks");
  if (process_ > 0) {
    ::close(ends[1]);
    pipe_ = ends[0];
    return;
  }
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  ::dup2(ends[1], STDOUT_FILENO);
  try {
    run_checks(device, first);
  } catch (const std::exception& error) {
    const auto* const own = dynamic_cast<const Error*>(&error);
    print_json({{"failure", error.what()}, {"is_usage", own != nullptr && own->status() == Status::invalid_argument}});
  }
  std::exit(0);  // NOLINT(concurrency-mt-unsafe): the library's handlers end its helpers
}

Worker::~Worker() {
  ::close(pipe_);
  if (process_ > 0 && ::kill(process_, SIGKILL) == 0) ::waitpid(process_, nullptr, 0);
}

std::optional<Json> Worker::next() {
  for (std::array<char, 4096> bytes{}; unread_.find('\n') == std::string::npos;) {
    pollfd wanted{pipe_, POLLIN, 0};
    const int ready = ::poll(&wanted, 1, 1000 * silent_seconds);
    end_if_signalled();  // which ends the worker too
    if (ready < 0) continue;
    end = fmt::format("it had not ended after {} s", silent_seconds);
    if (ready == 0) return std::nullopt;
    const ssize_t count = ::read(pipe_, bytes.data(), bytes.size());
    if (count <= 0) {
      int status = 0;
      ::waitpid(std::exchange(process_, 0), &status, 0);
      end = WIFSIGNALED(status) ? fmt::format("its process ended by signal {}", WTERMSIG(status)) : "its process ended";
      return std::nullopt;
    }
    unread_.append(bytes.data(), static_cast<std::size_t>(count));
  }
  const std::string line = unread_.substr(0, unread_.find('\n') + 1);
  unread_.erase(0, line.size());
  Json message = Json::parse(line, nullptr, false);  // a kernel or the driver may print too
  return message.is_object() ? message : Json::object();
}

}  // namespace tilemint::cli
