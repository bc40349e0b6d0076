#include "cache/record.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/hash.hpp"

namespace tilemint::cache {
namespace {

using Json = nlohmann::ordered_json;

constexpr int record_version = 1;

std::string to_hex(std::string_view bytes) {
  std::string digits;
  for (const char byte : bytes) digits += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return digits;
}

std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (; !digits.empty(); digits.remove_prefix(2)) {
    unsigned byte = 0;
    if (digits.size() < 2 || std::from_chars(digits.data(), digits.data() + 2, byte, 16).ptr != digits.data() + 2)
      throw Unreadable("a control file in it is not hexadecimal");
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

Json to_json(const Run& run) {
  const auto rounded = [](double microseconds) { return std::round(microseconds * 1000) / 1000; };
  Json timings = Json::object();
  for (const auto& [name, timing] : run.timings) {
    timings[name] = timing.rejected.empty()
                        ? Json{{"us", rounded(timing.microseconds)}, {"noise_us", rounded(timing.noise)}}
                        : Json{{"rejected", timing.rejected}};
  }
  return {{"gpu", run.gpu},          {"template", run.source}, {"compiler", run.compiler}, {"time_ms", run.time},
          {"default", run.baseline}, {"best", run.best},       {"timings", timings}};
}

std::int64_t integer_at(const nlohmann::json& json, const char* name) {
  if (!json.at(name).is_number_integer()) throw Unreadable(fmt::format("its {} is not a whole number", name));
  return json.at(name);
}

Run read_run(const nlohmann::json& json) {
  Run run{json.at("gpu"),     json.at("template"), json.at("compiler"), integer_at(json, "time_ms"),
          json.at("default"), json.at("best")};
  for (const auto& [name, timing] : json.at("timings").get_ref<const nlohmann::json::object_t&>()) {
    run.timings[name] = timing.contains("rejected") ? Timing{0, 0, timing.at("rejected")}
                                                    : Timing{timing.at("us"), timing.at("noise_us")};
  }
  return run;
}

}  // namespace

std::string Record::file_name() const {
  return Hasher().add(problem).add(target).add(std::to_string(sm_count)).add(lowering).digest().hex() + ".json";
}

void Record::merge(const Record& other) {
  controls.insert(other.controls.begin(), other.controls.end());
  for (Run run : other.runs) {
    const auto own = std::ranges::find_if(runs, [&](const Run& known) { return known.has_key_of(run); });
    if (own == runs.end()) {
      runs.push_back(std::move(run));
      continue;
    }
    if (run.time >= own->time) std::swap(*own, run);
    own->timings.merge(run.timings);
  }
}

std::string encode(const Record& record) {
  Json json{{"format", record_version},    {"problem", record.problem},   {"target", record.target},
            {"sm_count", record.sm_count}, {"lowering", record.lowering}, {"runs", Json::array()}};
  for (const Run& run : record.runs) json["runs"].push_back(to_json(run));
  for (const auto& [name, bytes] : record.controls) json["controls"][name] = to_hex(bytes);
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Record decode_record(std::string_view text) {
  if (text.size() > max_record_bytes) throw Unreadable("it is larger than 16 MiB");
  try {
    const auto json = nlohmann::json::parse(text, [](int depth, auto /*event*/, auto& /*value*/) {
      if (depth > 32) throw Unreadable("it is nested too deeply");
      return true;
    });
    if (const auto& format = json.at("format"); format != record_version) {
      throw Unreadable(
          fmt::format("it has format version {}, and this library reads {}", format.dump(), record_version),
          format.is_number() && format > record_version);
    }
    const auto sm_count = integer_at(json, "sm_count");
    Record record{json.at("problem"), json.at("target"), static_cast<int>(sm_count), json.at("lowering")};
    for (const auto& run : json.at("runs").get_ref<const nlohmann::json::array_t&>())
      record.runs.push_back(read_run(run));
    for (const auto& [name, digits] : json.value("controls", std::map<std::string, std::string>{}))
      record.controls[name] = from_hex(digits);
    return record;
  } catch (const nlohmann::json::exception& error) {
    throw Unreadable(fmt::format("it is cut short or damaged ({:.200})", error.what()));
  }
}

}  // namespace tilemint::cache
