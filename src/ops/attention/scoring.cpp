// A user's score and mask functions.
#include "base/text.hpp"
#include "ops/attention/problem.hpp"

namespace tilemint {

Scoring::Scoring(std::string_view score, std::string_view mask, const std::vector<std::string>& extra_names,
                 const CodeOptions& options) {
  if (trim(score).empty() && trim(mask).empty()) refuse("a Scoring's score and mask are both empty");
  constexpr std::array<std::string_view, 7> taken{"score", "batch",        "head",      "query",
                                                  "key",   "query_length", "key_length"};
  const auto unless_blank = [](std::string_view code) { return std::string(trim(code).empty() ? "" : code); };
  state_ = &dispatch::intern({{unless_blank(score), unless_blank(mask)}, extra_names, options}, "a Scoring", taken);
}

std::string ops::scoring_source(const Extras& scoring) {
  if (scoring.code == nullptr) return "";
  std::string parameters = "(float score, int batch, int head, int query, int key, int query_length, int key_length";
  for (std::size_t i = 0; i < scoring.count(); ++i) {
    const auto [spread, dtype, rank] = scoring.list[i];
    const std::string type(device_name_of(dtype));
    parameters += fmt::format(
        ", {} {}", rank == 0 ? type : fmt::format("tilemint::kernels::Lookup<{}, {}>", type, rank), scoring.name(i));
  }
  const std::string& score = scoring.expression(0);
  const std::string& mask = scoring.expression(1);
  return definitions_source(*scoring.code) +
         function_source("float tilemint_score" + parameters + ")", "score", score.empty() ? "score" : score) +
         function_source("bool tilemint_mask" + parameters + ")", "mask", mask.empty() ? "true" : mask) +
         "#line 1 \"scoring\"\nnamespace tilemint::kernels {\nstruct UserRule {\n"
         "TILE_INLINE static float score(auto... all) { return ::tilemint_score(all...); }\n"
         "TILE_INLINE static bool mask(auto... all) { return ::tilemint_mask(all...); }\n};\n}\n";
}

}  // namespace tilemint
