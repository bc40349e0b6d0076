// The tuner's results for one problem on one kind of target, and their JSON: see docs/tuning.md.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace tilemint::cache {

inline constexpr std::size_t max_record_bytes = std::size_t{16} << 20;

struct Timing {
  double microseconds = 0;
  double noise = 0;
  std::string rejected{};  ///< Why the candidate is not to be used, if so.

  bool operator==(const Timing&) const = default;
};

/// What was measured on one GPU, with one version of the template and of the compiler.
struct Run {
  std::string gpu;
  std::string source;
  std::string compiler;
  std::int64_t time = 0;   ///< Of the last search, in milliseconds since 1970.
  std::string baseline{};  ///< The candidate that is used without tuning.
  std::string best{};
  std::map<std::string, Timing> timings{};

  [[nodiscard]] bool has_key_of(const Run& other) const {
    return gpu == other.gpu && source == other.source && compiler == other.compiler;
  }
  bool operator==(const Run&) const = default;
};

struct Record {
  std::string problem;
  std::string target;
  int sm_count = 0;
  std::string lowering;
  std::vector<Run> runs{};
  std::map<std::string, std::string> controls{};  ///< The bytes of the control files that chosen candidates name.

  /// It follows from the first four members.
  [[nodiscard]] std::string file_name() const;

  /// Keeps every timing of both. Where they differ, the later run wins.
  void merge(const Record& other);

  bool operator==(const Record&) const = default;
};

/// Says what is wrong, as in "it is cut short".
struct Unreadable : std::runtime_error {
  explicit Unreadable(const std::string& why, bool is_newer = false) : std::runtime_error(why), is_newer(is_newer) {}

  bool is_newer;  ///< It is of a later format, and so must be left alone.
};

std::string encode(const Record& record);
/// Throws Unreadable.
Record decode_record(std::string_view text);

}  // namespace tilemint::cache
