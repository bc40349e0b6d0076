// tilemint-compiler: runs the compilers for the library, which starts it with its own process number. See
// compiler/helpers.hpp.
#include <malloc.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "base/os/threads.hpp"
#include "base/text.hpp"
#include "compiler/perform.hpp"
#include "helper/watchdog.hpp"

using namespace tilemint;

static Channel::Message answer(Channel::Message message, const Channel& channel, helper::Watchdog& watchdog) {
  try {
    auto [request, limit] = compiler::read_request(std::move(message));
    watchdog.begin(request, std::move(limit));
    return compiler::to_message(compiler::perform(request, compiler::files_of_host(channel), Spawn::Group::shared));
  } catch (const Error& error) {
    return compiler::to_message(error);
  } catch (const std::bad_alloc&) {
    return compiler::to_message(Error(Status::out_of_memory, "the compiler's process is out of memory"));
  } catch (const std::exception& error) {
    return compiler::to_message(Error(Status::internal, error.what()));
  }
}

int main(int count, char** words) {
  const auto host = count == 2 ? parse_integer(words[1]) : std::nullopt;
  if (!host) {
    std::fputs("tilemint-compiler is started by libtilemint; the program for people is tilemint\n", stderr);
    return 2;
  }
  // Where memory runs out below the limit, the system should kill this process and not the host program.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // The compilers free and allocate again all the time, and each return to the system costs page faults.
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 256 << 20);
  ::mallopt(M_TOP_PAD, 4 << 20);

  const Channel channel(STDIN_FILENO);
  helper::Watchdog watchdog(channel, static_cast<pid_t>(*host));
  const std::jthread watching = start_thread_without_signals([&] { watchdog.watch(); });
  bool goes_on = watching.joinable() && channel.send({std::string(compiler::helper_greeting)});
  while (auto message = goes_on ? channel.receive() : std::nullopt) {
    const Channel::Message reply = answer(std::move(*message), channel, watchdog);
    watchdog.finish();
    goes_on = channel.send(reply);
  }
  watchdog.end_process();
}
