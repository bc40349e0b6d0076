// What a kernel tells the library about bad data on the device. The library includes this header too.
#pragma once

namespace tilemint::kernels {

/// What bad data gives.
inline constexpr float not_a_number = __builtin_bit_cast(float, 0x7FC00000U);

struct Fault {
  enum Kind {
    none,
    key_length,
    key_offsets,
    query_offsets,
    page,
    appended_length,
    appended_offsets,
    appended_page,
    scan_offsets,
    cache_row,
    left_padding,
    appended_row,
    scattered_slot,
    group_size,
    gate_order,
    expert,
    position,
    logits,
    temperature,
    top_p,
    min_p,
    target,
    sort_offsets,
    pivot
  };

  Kind kind;
  unsigned entry;  ///< The sequence, or the position among the offsets.
  int value;       ///< Or the bits of a float.

  /// One store holds it all, so that two reports never mix.
  [[nodiscard]] constexpr unsigned long long word() const {
    return static_cast<unsigned long long>(kind) << 59 | (entry & entry_mask) << 32 | static_cast<unsigned>(value);
  }

  static constexpr Fault from_word(unsigned long long word) {
    return {static_cast<Kind>(word >> 59), static_cast<unsigned>(word >> 32 & entry_mask), static_cast<int>(word)};
  }

  static constexpr unsigned long long entry_mask = (1ULL << 27) - 1;
};

}  // namespace tilemint::kernels
