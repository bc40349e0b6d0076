// Reads problem lists as people type and save them: see docs/cli.md.
#pragma once

#include <functional>

#include "dispatch/fields.hpp"

namespace tilemint::workloads {

/// The most problems that the ranges and lines of a list may stand for.
inline constexpr std::int64_t max_problems = std::int64_t{1} << 24;

/// The words of one line, which may have ranges.
class ProblemLine {
 public:
  /// `place` is such as "list.txt:3: ", or empty.
  ProblemLine(std::string_view text, std::string place);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const std::string& place() const { return place_; }
  [[nodiscard]] const std::string& operation() const { return operation_; }
  /// Of its problems. More than max_problems counts as one more.
  [[nodiscard]] std::int64_t count() const { return count_; }
  /// The fields of the problem of that number, until the next call.
  const dispatch::Fields::Values& values_at(std::int64_t number);

 private:
  struct Range {
    std::string name;
    std::int64_t first;
    std::int64_t count;
  };

  void add_range(const std::string& name, std::string_view text);

  std::string text_;
  std::string place_;
  std::string operation_;
  dispatch::Fields::Values values_;
  std::vector<Range> ranges_;
  std::int64_t count_ = 1;
};

/// `text` is clean_text, and `file` is empty if it came from none. A refusal, by `visit` too, gets the line's number.
void each_line(std::string_view text, const std::string& file, const std::function<void(ProblemLine&&)>& visit);

}  // namespace tilemint::workloads
