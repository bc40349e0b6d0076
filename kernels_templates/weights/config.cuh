// How packed weights hold their numbers. The library includes this header too, and docs/weights.md states the format.
#pragma once

namespace tilemint::kernels {

/// What a weight is before its scales. The integers are unsigned, and count from a zero point.
enum class Code : unsigned char { u4, u8, e2m1, e4m3 };

struct Coding {
  Code code = Code::u4;
  bool has_zeros = false;  ///< Each group has a zero point of its own. Otherwise that is the middle of the range.

  [[nodiscard]] constexpr int bits() const { return code == Code::u4 || code == Code::e2m1 ? 4 : 8; }
  [[nodiscard]] constexpr int in_word() const { return 32 / bits(); }
  [[nodiscard]] constexpr bool is_integer() const { return code == Code::u4 || code == Code::u8; }
  [[nodiscard]] constexpr int middle() const { return is_integer() ? 1 << (bits() - 1) : 0; }
  /// A group's entry is an f16 scale: with its zero point in two more bytes, or for e2m1 only its bits 14 to 7.
  [[nodiscard]] constexpr int entry_bytes() const { return code == Code::e2m1 ? 1 : has_zeros ? 4 : 2; }

  /// The column of a row's word's field. Four neighbouring words go to four neighbouring lanes, whose halves then make
  /// the pairs of an MMA's left operand.
  [[nodiscard]] constexpr int column_of(int word, int field) const {
    return word / 4 * 4 * in_word() + field % (in_word() / 2) * 8 + word % 4 * 2 + field / (in_word() / 2);
  }

  /// Where a bit of a field lies in its word. Those of e2m1 are strewn so that a rotation and a mask make two bf16.
  [[nodiscard]] constexpr int place_of(int field, int bit) const {
    if (code != Code::e2m1) return field * bits() + bit;
    const int half = field / 4 * 16;
    if (field % 4 < 3) return half + (bit == 3 ? 15 : 6 + bit) - field % 4 * 3;
    return 16 - half + (bit < 2 ? 13 : 8) + bit;
  }
  [[nodiscard]] constexpr unsigned code_in(unsigned word, int field) const {
    unsigned found = 0;
    for (int bit = 0; bit < bits(); ++bit) found |= (word >> place_of(field, bit) & 1) << bit;
    return found;
  }
  [[nodiscard]] constexpr unsigned word_with(unsigned value, int field) const {
    unsigned word = 0;
    for (int bit = 0; bit < bits(); ++bit) word |= (value >> bit & 1) << place_of(field, bit);
    return word;
  }

  bool operator==(const Coding&) const = default;
};

}  // namespace tilemint::kernels
