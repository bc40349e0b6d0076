// The name=value fields of a problem line. A problem states each once, in a function that both reads and prints them.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tilemint/dtype.hpp"

namespace tilemint::dispatch {

/// A problem's fields() visits all its fields, in the order of their printing. Their values are counts, flags, types,
/// floats or words. A usual value may depend on the fields before it.
class Fields {
 public:
  using Values = std::map<std::string, std::string, std::less<>>;
  using Visit = std::function<void(Fields&)>;

  /// Reads the values through `visit`. One that it has no field for is refused, with the names that `list` visits.
  static void read(const Values& values, const Visit& visit, const Visit& list);

  /// These print.
  Fields() = default;
  [[nodiscard]] std::string line(std::string_view operation) const;

  [[nodiscard]] bool is_reading() const { return values_ != nullptr; }
  /// What is being read for a field; empty if nothing.
  [[nodiscard]] std::string_view peek(std::string_view name) const;

  template <class T>
  void required(std::string_view name, T& value) {
    if (is_reading() && peek(name).empty()) refuse_missing(name);
    visit(name, value, true);
  }
  /// It is left out of the line while it has its usual value.
  template <class T>
  void optional(std::string_view name, T& value, const std::type_identity_t<T>& usual) {
    if (is_reading()) value = usual;
    visit(name, value, value != usual);
  }
  /// It need not be given, but is always printed.
  template <class T>
  void shown(std::string_view name, T& value, const std::type_identity_t<T>& usual) {
    if (is_reading()) value = usual;
    visit(name, value, true);
  }
  /// One of some words, by its position. The first is the usual one, and an empty one is no choice.
  template <class T>
  void choice(std::string_view name, T& value, std::initializer_list<std::string_view> words, bool is_shown = false) {
    value = static_cast<T>(choose(name, static_cast<std::size_t>(value), words, is_shown));
  }
  /// Text whose letter case counts, and that is printed as one word.
  void code(std::string_view name, std::string& text);
  /// Prints a field here that can be visited only later.
  void reserve(std::string_view name);

 private:
  explicit Fields(const Values& values) : values_(&values) {}

  template <class T>
  void visit(std::string_view name, T& value, bool is_printed) {
    if (!is_reading()) return print(name, is_printed ? text_of(value) : "");
    if (const std::string_view text = take(name); !text.empty()) parse(name, text, value);
  }

  [[noreturn]] static void refuse_missing(std::string_view name);
  std::string_view take(std::string_view name);
  void print(std::string_view name, std::string text);
  std::size_t choose(std::string_view name, std::size_t index, std::span<const std::string_view> words, bool is_shown);

  static void parse(std::string_view name, std::string_view text, std::int64_t& count);
  static void parse(std::string_view name, std::string_view text, bool& flag);
  static void parse(std::string_view name, std::string_view text, float& number);
  static void parse(std::string_view /*name*/, std::string_view text, DType& dtype) { dtype = parse_dtype(text); }
  static void parse(std::string_view /*name*/, std::string_view text, std::string& word) { word = text; }
  static std::string text_of(std::int64_t count) { return std::to_string(count); }
  static std::string text_of(bool flag) { return flag ? "1" : "0"; }
  static std::string text_of(float number);
  static std::string text_of(DType dtype) { return std::string(name_of(dtype)); }
  static std::string text_of(const std::string& word) { return word; }

  const Values* values_ = nullptr;
  std::size_t taken_ = 0;
  std::vector<std::pair<std::string_view, std::string>> printed_;  ///< With no text for one that is left out.
};

}  // namespace tilemint::dispatch
