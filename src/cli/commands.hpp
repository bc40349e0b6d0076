// The program's commands. Each returns its exit status, or throws.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "tilemint/tilemint.hpp"

namespace tilemint::cli {

/// The command line is at fault, which has an exit status of its own.
struct BadUsage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Returns f(), with a refused argument counted as bad usage.
template <class F>
auto from_command_line(F f) {
  try {
    return f();
  } catch (const Error& error) {
    if (error.status() == Status::invalid_argument) throw BadUsage(error.what());
    throw;
  }
}

struct Request {
  std::vector<std::string> words;  ///< A problem line, or with a source file the kernel's name.
  std::string list;
  std::string source;
  std::vector<std::string> include_folders;
  std::vector<std::string> defines;
  std::vector<std::string> link;
  std::vector<std::string> targets;
  std::string cubin;
  std::string bundle;
  std::string size;
  std::string report = "tilemint-selftest.json";
  std::optional<double> seconds;
  int device = 0;
  bool with_tuning = false;
  bool json = false;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::vector<Problem> problems(Ranges ranges = Ranges::expanded) const;
  /// Those that were named; or else the first GPU's, or sm_90a.
  [[nodiscard]] std::vector<Target> chosen_targets() const;
};

/// One line on stderr that is written over and over, if that is a terminal.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { hide(); }

  void show(std::string_view verb, std::size_t done, std::size_t total);
  void hide() noexcept;

 private:
  bool is_shown_ = false;
};

/// Lets SIGINT, SIGTERM and SIGHUP interrupt the library, which then removes its unfinished files and ends its helpers.
/// The program still ends by that signal, within a second.
void end_cleanly_on_signals();
/// Ends it now, if one has come.
void end_if_signalled();

/// Throws if a setting has a bad value.
void check_settings();

int info(const Request& request);
int compile(const Request& request);
int run(const Request& request);
int selftest(const Request& request);
int tune(const Request& request);
int cache(const Request& request, std::string_view verb);

}  // namespace tilemint::cli
