#include "compiler/helpers.hpp"

#include <unistd.h>

#include <future>
#include <mutex>
#include <system_error>
#include <utility>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/os/exit_gate.hpp"
#include "base/os/interrupt.hpp"
#include "base/os/shared_library.hpp"
#include "base/os/threads.hpp"
#include "base/stopwatch.hpp"
#include "compiler/helper_pool.hpp"
#include "compiler/host_guard.hpp"
#include "compiler/perform.hpp"

namespace tilemint::compiler {
namespace {

/// Throws at an interrupt, and once the time is up.
Channel::Poll poll_with_timeout(const Request& request, std::string_view task) {
  const Settings& now = settings();
  const bool is_tools = std::holds_alternative<ToolRequest>(request) && now.tileiras_time < now.compile_time;
  const double limit = is_tools ? now.tileiras_time : now.compile_time;
  return [=, seconds = 0.0, lap = Stopwatch()]() mutable {
    // A long gap means that this process was stopped or frozen, and the compiler perhaps with it.
    seconds += std::min(std::exchange(lap, {}).milliseconds() / 1000, 1.0);
    check_interrupt();
    if (seconds > limit) {
      fail(Status::compile_failed, "cannot {}: the compiler was stopped after {} s; {} sets that limit", task, limit,
           is_tools ? "TILEMINT_TILEIRAS_TIME" : "TILEMINT_COMPILE_TIME");
    }
  };
}

MemoryLimit memory_limit_for(std::string_view task) {
  const std::uint64_t bytes = settings().compile_memory;
  return {bytes,
          fmt::format("cannot {}: the compiler was stopped at {:.6g} MiB of memory; TILEMINT_COMPILE_MEMORY sets "
                      "that limit",
                      task, static_cast<double>(bytes) / 0x1p20)};
}

/// Null, with the reason in `why_not`, if it cannot.
Helper start_helper(const Channel::Poll& poll, std::string& why_not) {
  fs::path program = library_folder() / "tilemint-compiler";
  // For a program with the library inside.
  if (const fs::path other = library_folder() / "../lib/tilemint-compiler"; !is_file(program) && is_file(other))
    program = other;
  try {
    auto helper = std::make_unique<Child>(program, std::vector{std::to_string(::getpid())});
    const auto greeting = helper->channel().receive(poll);
    if (greeting == Channel::Message{std::string(helper_greeting)}) return helper;
    why_not = program.string() + (greeting ? " is of another version" : " ended at once");
  } catch (const std::system_error& error) {
    why_not = error.what();
  }
  return nullptr;
}

/// NVRTC heeds a request to stop only between its passes, so the thread may have to be left behind.
Output perform_in_thread(const Request& request, const ReadFile& read, const Channel::Poll& poll) {
  const auto is_abandoned = std::make_shared<std::atomic<bool>>(false);
  const auto reading = std::make_shared<std::mutex>();
  const auto read_until_abandoned = [=](const std::string& path) {
    const std::lock_guard lock(*reading);
    return *is_abandoned ? std::vector<VirtualFile>() : read(path);
  };
  const auto work = std::make_shared<std::packaged_task<Output()>>([request, read_until_abandoned] {
    const ExitGate gate;
    const HostGuard guard;
    return perform(request, read_until_abandoned, Spawn::Group::own);
  });
  std::future<Output> result = work->get_future();
  std::jthread thread =
      start_thread_without_signals([work, is_abandoned, is_background = ExitGate::is_background_thread()] {
        if (is_background) ExitGate::mark_background_thread();
        set_interrupt_check([=] { return *is_abandoned || (is_background && ExitGate::is_exiting()); });
        (*work)();
      });
  if (!thread.joinable()) (*work)();
  try {
    while (result.wait_for(poll_interval) != std::future_status::ready) poll();
  } catch (...) {
    *is_abandoned = true;
    { const std::lock_guard last_read(*reading); }
    if (result.wait_for(10 * poll_interval) != std::future_status::ready) thread.detach();
    throw;
  }
  return result.get();
}

/// Null if the helper has died.
std::optional<Channel::Message> converse(const Channel& channel, Channel::Message message, const ReadFile& read,
                                         const Channel::Poll& poll) {
  while (auto reply = channel.send(message, poll) ? channel.receive(poll) : std::nullopt) {
    std::optional<Channel::Message> answer = answer_question(*reply, read);
    if (!answer) return reply;
    poll();
    message = std::move(*answer);
  }
  return std::nullopt;
}

}  // namespace

Output submit(const Request& request, std::string_view task, const ReadFile& read) {
  const Channel::Poll poll = poll_with_timeout(request, task);
  check_interrupt();
  const MemoryLimit limit = memory_limit_for(task);
  const Channel::Message message = to_message(request, limit);
  std::string why_not;
  int signal = 0;
  int deaths = 0;
  // One that was killed from outside deserves a second try.
  for (int attempt = 0; attempt < 2; ++attempt) {
    Helper helper = attempt == 0 ? take_idle_helper(limit.bytes) : nullptr;
    if (!helper) helper = start_helper(poll, why_not);
    if (!helper) continue;
    if (auto reply = converse(helper->channel(), message, read, poll)) {
      Output output = read_output(std::move(*reply));  // a failure ends the helper, whatever state it has left
      keep_idle_helper(std::move(helper), limit.bytes);
      return output;
    }
    signal = helper->finish();
    ++deaths;
  }
  // A source that has crashed a helper must not take the host program with it.
  if (deaths > 0) {
    fail(Status::compile_failed, "cannot {}: the compiler's process ended{}{}", task, deaths > 1 ? " twice" : "",
         signal == 0 ? "" : fmt::format(", by signal {}", signal));
  }
  warn_once("helper", "compiling in this process, where TILEMINT_COMPILE_MEMORY cannot apply: " + why_not);
  return perform_in_thread(request, read, poll);
}

}  // namespace tilemint::compiler
