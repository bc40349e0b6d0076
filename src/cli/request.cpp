#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cli/commands.hpp"

namespace tilemint::cli {

std::string Request::text() const {
  std::string joined;
  for (const std::string& word : words) joined += (joined.empty() ? "" : " ") + word;
  return joined;
}

std::vector<Problem> Request::problems(Ranges ranges) const {
  if (words.empty() == list.empty()) {
    throw BadUsage("give either a problem, such as 'gemm m=4096 n=4096 k=4096 dtype=bf16', or --list FILE");
  }
  auto found =
      from_command_line([&] { return list.empty() ? Problem::parse(text(), ranges) : Problem::read(list, ranges); });
  if (found.empty()) throw BadUsage(fmt::format("{} holds no problem", list.empty() ? "the command line" : list));
  return found;
}

std::vector<Target> Request::chosen_targets() const {
  std::vector<Target> chosen;
  for (const std::string& name : targets) {
    const Target target = from_command_line([&] { return Target::named(name); });
    if (std::ranges::count(chosen, target) == 0) chosen.push_back(target);
  }
  if (!chosen.empty()) return chosen;
  if (Device::count() > 0) return {Device(0).target()};
  fmt::print(stderr, "tilemint: there is no GPU here, so compiling for sm_90a; --target chooses another\n");
  return {Target::named("sm_90a")};
}

void Progress::show(std::string_view verb, std::size_t done, std::size_t total) {
  is_shown_ = ::isatty(STDERR_FILENO) != 0;
  if (is_shown_) fmt::print(stderr, "\r{} {} of {}\033[K", verb, done, total);
}

void Progress::hide() noexcept {
  if (is_shown_) std::fputs("\r\033[K", stderr);
  is_shown_ = false;
}

}  // namespace tilemint::cli
