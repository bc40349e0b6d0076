// The handles of users' code.
#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

namespace {

/// The names of the extras, and the rest.
std::pair<std::vector<std::string>, CodeOptions> read_code_options(const tilemint_code_options* options) {
  const auto given = read_options(options, "tilemint_code_options");
  return {read_strings(given.extra_names, given.extra_count, "extra_names"),
          {given.definitions == nullptr ? "" : given.definitions, read_link_inputs(given.link, given.link_count)}};
}

}  // namespace

tilemint_status tilemint_epilogue_create(const char* expression, const tilemint_code_options* options,
                                         tilemint_epilogue* epilogue) {
  return guarded([&] {
    tilemint_epilogue& result = required(epilogue, "epilogue");
    const auto [names, code] = read_code_options(options);
    result = new tilemint_epilogue_s{Epilogue(text_of(expression, "expression"), names, code)};
  });
}

void tilemint_epilogue_destroy(tilemint_epilogue epilogue) { delete epilogue; }

tilemint_status tilemint_scoring_create(const char* score, const char* mask, const tilemint_code_options* options,
                                        tilemint_scoring* scoring) {
  return guarded([&] {
    tilemint_scoring& result = required(scoring, "scoring");
    const auto [names, code] = read_code_options(options);
    result = new tilemint_scoring_s{Scoring(score == nullptr ? "" : score, mask == nullptr ? "" : mask, names, code)};
  });
}

void tilemint_scoring_destroy(tilemint_scoring scoring) { delete scoring; }

tilemint_status tilemint_operator_create(const char* combine, const char* identity, const char* transform,
                                         const tilemint_code_options* options, tilemint_operator* op) {
  return guarded([&] {
    tilemint_operator& result = required(op, "op");
    const auto [names, code] = read_code_options(options);
    result = new tilemint_operator_s{Operator(text_of(combine, "combine"), identity == nullptr ? "" : identity,
                                              transform == nullptr ? "" : transform, names, code)};
  });
}

void tilemint_operator_destroy(tilemint_operator op) { delete op; }

tilemint_status tilemint_expression_create(const char* text, const tilemint_code_options* options,
                                           tilemint_expression* expression) {
  return guarded([&] {
    tilemint_expression& result = required(expression, "expression");
    const auto [names, code] = read_code_options(options);
    result = new tilemint_expression_s{Expression(text_of(text, "text"), names, code)};
  });
}

void tilemint_expression_destroy(tilemint_expression expression) { delete expression; }
