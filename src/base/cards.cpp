#include "base/cards.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"
#include "tilemint/traits.hpp"

namespace tilemint {
namespace {

constexpr std::array<Card, 10> cards{{
    {80, 108, 164, 2048, 32, 2039, {312, 156, 312, 624, 19.5, 19.5}},        // A100 80GB SXM
    {86, 84, 100, 1536, 16, 696, {149.7, 74.8, 149.7, 299.3, 37.4, 0.58}},   // A40
    {87, 16, 164, 1536, 16, 205, {42.6, 21.3, 42.6, 85, 5.3, 0.08}},         // Jetson AGX Orin
    {89, 142, 100, 1536, 24, 864, {362, 183, 733, 733, 91.6, 1.43}},         // L40S
    {90, 132, 228, 2048, 32, 4800, {989, 494, 1979, 1979, 67, 67}},          // H200; the H100 SXM has less bandwidth
    {100, 148, 228, 2048, 32, 7700, {2250, 1100, 4500, 4500, 75, 37}},       // B200
    {103, 160, 228, 2048, 32, 7700, {2250, 1100, 4500, 153, 75, 1.2}},       // B300
    {110, 20, 228, 1536, 24, 273, {258, 129, 517, 517, 8.1, 0.13}},          // Jetson Thor
    {120, 170, 100, 1536, 24, 1792, {209.5, 104.8, 419, 838, 104.8, 1.64}},  // RTX 5090
    {121, 48, 100, 1536, 24, 273, {125, 62.5, 250, 250, 31, 0.48}},          // DGX Spark
}};

}  // namespace

double PeakRates::of(DType dtype, bool uses_tf32) const {
  if (dtype == DType::f32) return uses_tf32 ? tf32 : f32;
  return dtype == DType::f64 ? f64 : dtype == DType::i8 ? i8 : is_fp8(dtype) ? fp8 : half;
}

std::span<const Card> known_cards() { return cards; }

const Card& card_of(int capability) {
  const auto* const later = std::ranges::upper_bound(cards, capability, {}, &Card::capability);
  return later == cards.begin() ? *later : *(later - 1);
}

Traits Traits::of(int capability) {
  const Card& card = card_of(capability);
  if (card.capability != capability) {
    std::vector<std::string> known;
    known.reserve(cards.size());
    for (const Card& one : cards) known.push_back(std::to_string(one.capability));
    refuse("{} is not a compute capability that tilemint knows; those are {}", capability, join(known, ", "));
  }
  return {.threads_per_sm = card.threads,
          .blocks_per_sm = card.blocks,
          .registers_per_sm = 64 * 1024,
          .shared_bytes_per_sm = card.shared_kib * 1024,
          .shared_bytes_per_block = card.target().shared_bytes,
          .cluster_blocks = capability >= 90 ? 8 : 1,
          .has_tma = capability >= 90,
          .has_wgmma = capability == 90,
          .has_fp8_products = capability >= 89};
}

}  // namespace tilemint
