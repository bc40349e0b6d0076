#include "tilemint/target.hpp"

#include <array>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace tilemint {
namespace {

constexpr int kib = 1024;

constexpr std::array<Target, 10> cards{{
    {80, 108, 163 * kib},   // A100
    {86, 84, 99 * kib},     // A40
    {87, 16, 163 * kib},    // Jetson AGX Orin
    {89, 142, 99 * kib},    // L40S
    {90, 132, 227 * kib},   // H100 SXM, H200
    {100, 148, 227 * kib},  // B200
    {103, 160, 227 * kib},  // B300
    {110, 20, 227 * kib},   // Jetson Thor
    {120, 170, 99 * kib},   // RTX 5090
    {121, 48, 99 * kib},    // DGX Spark
}};

}  // namespace

Target Target::named(std::string_view name) {
  const std::string wanted = lower_case(trim(name));
  std::vector<std::string> names;
  for (const Target& card : cards) {
    const std::string plain = fmt::format("sm_{}", card.capability);
    if (wanted == plain || (card.capability >= 90 && wanted == plain + "a")) return card;
    names.push_back(card.name());
  }
  refuse("'{}' is not a target; the targets are {}", name, join(names, ", "));
}

std::string Target::name() const { return fmt::format("sm_{}{}", capability, capability == 90 ? "a" : ""); }

}  // namespace tilemint
