#include "ops/weights/reference.hpp"

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

namespace tilemint::ops {
namespace {

constexpr double sample_global_scale = 3;

std::int64_t byte_of(const Tensor& section, const Tensor& whole, std::int64_t expert, std::int64_t row,
                     std::int64_t col) {
  return static_cast<const std::byte*>(section.data()) - static_cast<const std::byte*>(whole.data()) +
         (expert * section.stride(0) + row * section.stride(1) + col) *
             static_cast<std::int64_t>(size_of(section.dtype()));
}

/// A permutation of the columns below k.
std::int64_t shuffled(std::int64_t col, std::int64_t k, std::int64_t expert) {
  std::int64_t step = k / 3 + 1;
  while (std::gcd(step, k) != 1) ++step;
  return (col * step + expert) % k;
}

}  // namespace

double value_of_code(kernels::Coding coding, std::uint32_t code, std::uint32_t zero) {
  if (coding.is_integer()) return static_cast<double>(code) - zero;
  if (coding.code == kernels::Code::e4m3) return read_number(DType::e4m3, &code);
  return std::array{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0}.at(code % 8) * (code < 8 ? 1 : -1);
}

PackedSample::PackedSample(StreamRef stream, const WeightLayout& layout, std::int64_t experts)
    : Sample(stream, DType::u8, experts * layout.bytes()),
      layout_(layout),
      packing_(Packing::of(layout)),
      tensor_(data(), DType::u8, {experts, layout.bytes()}),
      sections_(layout, tensor_) {}

void PackedSample::fill(std::uint64_t seed, double deviation) {
  const kernels::Coding coding = packing_.coding();
  const double of_codes = coding.is_integer()  ? 0.6 * coding.middle()
                          : coding.bits() == 4 ? 3
                                               : 104;  // their root mean square
  std::mt19937_64 random(seed);
  assign_bytes([&](std::span<std::byte> bytes) {
    const auto put = [&](const Tensor& section, std::int64_t expert, std::int64_t row, std::int64_t col, auto value) {
      std::memcpy(&bytes[byte_of(section, tensor_, expert, row, col)], &value, size_of(section.dtype()));
    };
    // Without its lowest bit, no e4m3 is NaN.
    const std::uint64_t kept = coding.code == kernels::Code::e4m3 ? 0xFEFEFEFEFEFEFEFE : ~std::uint64_t{0};
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
      const std::uint64_t eight = random() & kept;
      std::memcpy(&bytes[at], &eight, 8);
    }
    for (std::int64_t expert = 0; expert < tensor_.extent(0); ++expert) {
      for (std::int64_t i = 0; i < entries_.extent(1) * layout_.n; ++i) {
        const std::uint64_t bits = random();
        const std::uint64_t scale = 0x6C00 + bits % 0xC00;  // from 2^12 to 2^15
        put(entries_, expert, i / layout_.n, i % layout_.n,
            coding.entry_bytes() == 1 ? scale >> 7 : scale | (bits >> (64 - coding.bits())) << 16);
      }
      for (std::int64_t row = 0; row < layout_.n; ++row)
        put(row_scales_, expert, 0, row,
            static_cast<float>(deviation / of_codes * 0x1p-14 * (0.7 + 0.1 * static_cast<double>(random() % 7))));
      for (std::int64_t col = 0; col < permutation_.extent(2); ++col)
        put(permutation_, expert, 0, col, shuffled(col, layout_.k, expert));
    }
  });
}

std::uint32_t PackedSample::bits_at(const Tensor& section, std::int64_t expert, std::int64_t row,
                                    std::int64_t col) const {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &bytes()[byte_of(section, tensor_, expert, row, col)], size_of(section.dtype()));
  return bits;
}

std::int64_t PackedSample::source_of(std::int64_t expert, std::int64_t col) const {
  return layout_.permuted ? bits_at(permutation_, expert, 0, col) : col;
}

double PackedSample::scale(std::int64_t expert, std::int64_t row, std::int64_t col) const {
  const std::uint32_t entry = bits_at(entries_, expert, col / packing_.group(), row)
                              << (entries_.dtype() == DType::u8 ? 7 : 0);
  return read_number(DType::f16, &entry) * std::bit_cast<float>(bits_at(row_scales_, expert, 0, row));
}

double PackedSample::weight(std::int64_t expert, std::int64_t row, std::int64_t col) const {
  const kernels::Coding coding = packing_.coding();
  const int in_four = 4 * coding.in_word();
  const std::uint32_t word = bits_at(words_, expert, row, col / in_four * 4 + col % 8 / 2);
  const std::uint32_t code = coding.code_in(word, static_cast<int>(col % in_four / 8 + col % 2 * coding.in_word() / 2));
  const std::uint32_t zero =
      coding.has_zeros ? bits_at(entries_, expert, col / packing_.group(), row) >> 16 : coding.middle();
  return value_of_code(coding, code, zero) * scale(expert, row, col);
}

std::vector<double> PackedSample::row(std::int64_t expert, std::int64_t row) const {
  std::vector<double> weights(static_cast<std::size_t>(layout_.k));
  for (std::int64_t col = 0; col < layout_.k; ++col) weights.at(source_of(expert, col)) = weight(expert, row, col);
  return weights;
}

Weights::Reference::Reference(const WeightsProblem& problem, StreamRef stream)
    : SampleCall(stream),
      p_(problem),
      packed_(stream, problem.layout(), problem.experts),
      options_{problem.layout().code()} {
  if (p_.kind == WeightsKind::dequantize) {
    packed_.fill(1, 1);
    floats_ = &output(p_.dtype, p_.experts * p_.n, p_.k);
    return;
  }
  add_output(packed_);
  p_.kind == WeightsKind::pack ? add_checkpoint() : void(floats_ = &input(p_.dtype, p_.experts * p_.n, p_.k));
}

void Weights::Reference::add_checkpoint() {
  const kernels::Coding coding = p_.packing.coding();
  const int in_word = p_.has_bytes ? 8 / coding.bits() : coding.in_word();
  const DType word = !p_.has_bytes         ? DType::i32
                     : coding.bits() == 4  ? DType::u8
                     : coding.is_integer() ? DType::i8
                                           : DType::e4m3;
  const std::int64_t groups = ceil_div(p_.k, p_.packing.group());
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): a trial is repeatable
  const auto filled = [&](DType dtype, std::int64_t rows, std::int64_t cols,
                          const std::function<double(std::int64_t)>& value) {
    SampleRows& sample = input(dtype, p_.experts * rows, cols);
    sample.assign(value, p_.experts * rows * sample.tensor().stride(0));
    return &sample;
  };
  const auto any_word = [&](std::int64_t /*i*/) {
    return static_cast<std::int32_t>(random()) / (word == DType::e4m3 ? 1e7 : 1);
  };
  values_ = filled(word, p_.n, ceil_div(p_.k, in_word), any_word);
  floats_ =
      filled(p_.dtype, p_.n, groups, [&](std::int64_t /*i*/) { return 0.01 * static_cast<double>(1 + random() % 50); });
  if (coding.has_zeros) options_.zeros = view(*(zeros_ = filled(word, ceil_div(p_.n, in_word), groups, any_word)));
  if (p_.packing.permuted) {
    const std::int64_t pitch = round_up(p_.k, 4);
    group_indices_ = filled(DType::i32, 1, p_.k, [&](std::int64_t i) {
      return static_cast<double>(shuffled(i % pitch, p_.k, i / pitch) >> p_.packing.group_shift);
    });
    options_.group_indices = group_indices_->tensor();
  }
  if (p_.packing.format() == WeightFormat::nvfp4)
    options_.global_scale = filled(DType::f32, 1, 1, [](std::int64_t /*i*/) { return sample_global_scale; })->tensor();
}

Tensor Weights::Reference::view(const SampleRows& rows) const {
  const Tensor& all = rows.tensor();
  const std::int64_t each = all.extent(0) / std::max<std::int64_t>(p_.experts, 1);
  return {all.data(), all.dtype(), {p_.experts, each, all.extent(1)}, {each * all.stride(0), all.stride(0), 1}};
}

double Weights::Reference::stored_weight(std::int64_t expert, std::int64_t row, std::int64_t col) const {
  const kernels::Coding coding = p_.packing.coding();
  const int in_word = p_.has_bytes ? 8 / coding.bits() : coding.in_word();
  const auto field_of = [&](double word, std::int64_t index) {
    const auto bits =
        static_cast<std::uint32_t>(static_cast<std::int64_t>(word) + (p_.has_bytes && coding.is_integer() ? 128 : 0));
    return bits >> index % in_word * coding.bits() & ((1U << coding.bits()) - 1);
  };
  const auto group =
      p_.packing.permuted ? static_cast<std::int64_t>((*group_indices_)(expert, col)) : col / p_.packing.group();
  const double word = (*values_)(expert * p_.n + row, col / in_word);
  const std::uint32_t zero = zeros_ == nullptr
                                 ? coding.middle()
                                 : field_of((*zeros_)(expert * ceil_div(p_.n, in_word) + row / in_word, group), row);
  const double value = coding.code == kernels::Code::e4m3 ? word : value_of_code(coding, field_of(word, col), zero);
  return value * (*floats_)(expert * p_.n + row, group) / (options_.global_scale ? sample_global_scale : 1);
}

double Weights::Reference::error(bool /*thorough*/) const {
  return worst_error({p_.experts, p_.n, p_.k}, 1 << 14, [&](const Point& where) {
    const auto [expert, row, col] = where;
    const double got = packed_.weight(expert, row, col);
    const std::int64_t source = packed_.source_of(expert, col);
    if (source >= p_.k) return HUGE_VAL;
    if (p_.kind == WeightsKind::pack) {
      const double exact = stored_weight(expert, row, source);
      return strict_error_of(got, exact, std::abs(exact) * (p_.dtype == DType::f32 ? 0x1p-11 : 0x1p-23), DType::f64);
    }
    const double other = (*floats_)(expert * p_.n + row, source);
    if (p_.kind == WeightsKind::dequantize) return strict_error_of(other, got, std::abs(got) * 0x1p-23, p_.dtype);
    // Each weight is within half a step of the coarsest that its format has there.
    const double scale = packed_.scale(expert, row, col);
    const double size = std::abs(other / scale);
    const double step = p_.is_integer()                   ? 1
                        : p_.packing.coding().bits() == 4 ? std::max(size / 2, 0.5)
                                                          : std::max(size / 8, 0x1p-9);
    return std::abs(got - other) / (scale * (step / 2 + size * 0x1p-22));
  });
}

}  // namespace tilemint::ops
