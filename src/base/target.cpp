#include "tilemint/target.hpp"

#include "base/cards.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"

namespace tilemint {

Target Target::named(std::string_view name) {
  const std::size_t colon = name.find(':');
  const std::string wanted = lower_case(trim(name.substr(0, colon)));
  const auto sm_count = colon == std::string_view::npos ? std::nullopt : parse_integer(trim(name.substr(colon + 1)));
  if (colon != std::string_view::npos && !(sm_count >= 1 && sm_count <= 4096))
    refuse("the target '{}' must end in a number of multiprocessors from 1 to 4096, as in sm_90a:114", name);
  std::vector<std::string> names;
  for (const Card& known : known_cards()) {
    Target target = known.target();
    names.push_back(target.name());
    target.sm_count = static_cast<int>(sm_count.value_or(target.sm_count));
    if (wanted == target.name() || wanted == fmt::format("sm_{}", target.capability)) return target;
    target.is_family = true;
    if (target.capability >= 100 && wanted == target.name()) return target;
  }
  refuse("'{}' is not a target; the targets are {}, and families such as sm_100f", name, join(names, ", "));
}

std::string Target::name() const {
  return fmt::format("sm_{}{}", capability, is_family ? "f" : capability >= 90 ? "a" : "");
}

}  // namespace tilemint
