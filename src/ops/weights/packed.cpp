#include "ops/weights/packed.hpp"

#include <algorithm>

#include "base/integers.hpp"
#include "dispatch/checks.hpp"

namespace tilemint {
namespace {

constexpr std::int64_t packed_version = 1;
constexpr std::int64_t max_packed_extent = 1 << 22;
constexpr std::array<std::string_view, 5> weight_format_names{"int4", "int8", "fp8", "mxfp4", "nvfp4"};

}  // namespace

std::int64_t WeightLayout::code() const {
  const ops::Packing packing = ops::Packing::of(*this);
  if (std::min(n, k) < 1 || std::max(n, k) > max_packed_extent)
    refuse("packed weights cannot be {}x{}; each extent is from 1 to {}", n, k, max_packed_extent);
  return packed_version << 56 | k << 33 | n << 10 | std::int64_t{packing.group_shift} << 5 | (permuted ? 16 : 0) |
         (has_zeros ? 8 : 0) | static_cast<std::int64_t>(format);
}

WeightLayout WeightLayout::from_code(std::int64_t code) {
  const std::int64_t version = code >> 56;
  if (version < 1) refuse("{} is not the code of a layout of packed weights", code);
  if (version > packed_version) {
    refuse("these weights were packed in version {} of the format, but this release reads only up to version {}",
           version, packed_version);
  }
  const auto bits = [&](int first, int count) { return code >> first & ((std::int64_t{1} << count) - 1); };
  const WeightLayout layout{static_cast<WeightFormat>(bits(0, 3)),
                            bits(10, 23),
                            bits(33, 23),
                            bits(5, 5) == ops::Packing::whole_row ? 0 : std::int64_t{1} << bits(5, 5),
                            bits(3, 1) != 0,
                            bits(4, 1) != 0};
  if (layout.code() != code) refuse("{} is not the code of a layout of packed weights", code);
  return layout;
}

std::int64_t WeightLayout::bytes() const { return ops::Sections(from_code(code()), dispatch::absent(1)).bytes(); }

namespace ops {

Packing Packing::of(const WeightLayout& layout) {
  using enum WeightFormat;
  if (layout.format > nvfp4) refuse("{} is not a format of weights", static_cast<int>(layout.format));
  const std::string_view name = weight_format_names.at(static_cast<std::size_t>(layout.format));
  const std::int64_t prescribed = layout.format == mxfp4 ? 32 : layout.format == nvfp4 ? 16 : 0;
  const std::int64_t group = layout.group == 0 ? prescribed : layout.group;
  if (prescribed != 0 && group != prescribed)
    refuse("the group size is {}, but {} has groups of {}", group, name, prescribed);
  if (group != 0 && (group < 16 || group > max_packed_extent || next_power_of_two(group) != group))
    refuse("the group size is {}, but must be a power of two from 16 to {}, or a whole row", group, max_packed_extent);
  if ((layout.has_zeros || layout.permuted) && layout.format != int4 && layout.format != int8)
    refuse("only int4 and int8 have {}, and these weights are {}", layout.has_zeros ? "zero points" : "act-order",
           name);
  return {static_cast<std::uint8_t>(static_cast<int>(layout.format) + 1),
          static_cast<std::uint8_t>(group == 0 ? whole_row : std::countr_zero(static_cast<std::uint64_t>(group))),
          layout.has_zeros, layout.permuted};
}

WeightLayout Packing::with_extents(std::int64_t n, std::int64_t k) const {
  return {format(), n, k, group_shift == whole_row ? 0 : group(), has_zeros, permuted};
}

kernels::Coding Packing::coding() const {
  using enum kernels::Code;
  return {std::array{u4, u8, e4m3, e2m1, e2m1}.at(kind - 1U), has_zeros};
}

std::string Packing::coding_text() const {
  return fmt::format("Coding{{Code::{}, {}}}",
                     std::array{"u4", "u8", "e2m1", "e4m3"}.at(static_cast<std::size_t>(coding().code)), has_zeros);
}

double Packing::bytes() const { return coding().bits() / 8.0 + coding().entry_bytes() / static_cast<double>(group()); }

void Packing::fields(dispatch::Fields& line, const std::array<std::string_view, 4>& names) {
  const auto& all = weight_format_names;
  line.choice(names[0], kind, {"none", all[0], all[1], all[2], all[3], all[4]});
  WeightLayout layout =
      *this && !line.is_reading() ? with_extents(1, 1) : WeightLayout{*this ? format() : WeightFormat{}};
  const bool is_fp4 = layout.format >= WeightFormat::mxfp4;
  line.optional(names[1], layout.group, !is_fp4 ? 0 : of({layout.format}).group());
  line.optional(names[2], layout.has_zeros, false);
  line.optional(names[3], layout.permuted, false);
  if (*this) *this = of(layout);
  if (!*this && layout != WeightLayout{}) refuse("{}, {} and {} need {}", names[1], names[2], names[3], names[0]);
}

std::string text_of(const WeightLayout& layout) {
  return fmt::format("{} weights of {}x{} {}{}{}", weight_format_names.at(static_cast<std::size_t>(layout.format)),
                     layout.n, layout.k,
                     layout.group == 0 ? "with a scale for each row" : fmt::format("in groups of {}", layout.group),
                     layout.has_zeros ? ", with zero points" : "", layout.permuted ? ", with act-order" : "");
}

WeightLayout check_packed(std::string_view call, std::string_view name, const Tensor& packed, std::int64_t code) {
  WeightLayout layout;
  dispatch::Refusals wrong(call);
  wrong.check([&] { layout = WeightLayout::from_code(code); });
  wrong.raise();
  if (packed.dtype() != DType::u8 || packed.rank() < 1 || packed.rank() > 2 || packed.extent(-1) != layout.bytes()) {
    refuse("{}: {} is {} {}, but {} are packed as {} bytes of u8, or that for each expert", call, name,
           packed.shape_text(), name_of(packed.dtype()), text_of(layout), layout.bytes());
  }
  if (packed.stride(-1) != 1 || !is_aligned(packed.data(), 16) ||
      (packed.rank() > 1 && packed.extent(0) > 1 && (packed.stride(0) < 0 || packed.stride(0) % 16 != 0)))
    refuse("{}: the bytes of each matrix of {} must be contiguous, and start at a multiple of 16", call, name);
  return layout;
}

Sections::Sections(const WeightLayout& layout, const Tensor& packed)
    : layout_(layout),
      packing_(Packing::of(layout)),
      packed_(packed),
      words_(round_up(layout.k, 64) / packing_.coding().in_word()),
      groups_(ceil_div(layout.k, packing_.group())) {
  const std::array sizes{4 * layout.n * words_, groups_ * round_up(layout.n, 16) * packing_.coding().entry_bytes(),
                         4 * layout.n, layout.permuted ? 4 * layout.k : 0};
  for (std::size_t i = 0; i < sizes.size(); ++i) starts_.at(i + 1) = starts_.at(i) + round_up(sizes.at(i), 256);
}

Tensor Sections::words() const { return section(0, DType::u32, layout_.n, words_, words_); }

Tensor Sections::entries() const {
  const int bytes = packing_.coding().entry_bytes();
  return section(1,
                 bytes == 1   ? DType::u8
                 : bytes == 2 ? DType::u16
                              : DType::u32,
                 groups_, layout_.n, round_up(layout_.n, 16));
}

Tensor Sections::row_scales() const { return section(2, DType::f32, 1, layout_.n, 0); }

Tensor Sections::permutation() const { return section(3, DType::i32, 1, layout_.permuted ? layout_.k : 0, 0); }

Tensor Sections::section(std::size_t number, DType dtype, std::int64_t rows, std::int64_t cols,
                         std::int64_t pitch) const {
  std::vector<std::int64_t> extents;
  std::vector<std::int64_t> strides;
  for (int d = 0; d < packed_.rank() - 1; ++d) {
    extents.push_back(packed_.extent(d));
    strides.push_back(packed_.stride(d) / static_cast<std::int64_t>(size_of(dtype)));
  }
  extents.insert(extents.end(), {rows, cols});
  strides.insert(strides.end(), {pitch, 1});
  // The pointer is null in a call that only describes a problem.
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(packed_.data()) + (cols > 0 ? starts_.at(number) : 0);
  return {reinterpret_cast<const void*>(start), dtype, extents, strides};  // NOLINT(performance-no-int-to-ptr)
}

Tensor every_other(const Tensor& tensor, int dimension, std::int64_t first) {
  const Tensor rest = tensor.slice(dimension, std::min(first, tensor.extent(dimension)), tensor.extent(dimension));
  std::vector extents(rest.extents().begin(), rest.extents().end());
  std::vector strides(rest.strides().begin(), rest.strides().end());
  extents.end()[dimension] = tensor.extent(dimension) / 2;
  strides.end()[dimension] *= 2;
  return {rest.data(), rest.dtype(), extents, strides};
}

}  // namespace ops
}  // namespace tilemint
