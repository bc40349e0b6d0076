// The layouts of checkpoints' tensors. tests/python/checkpoints has samples that their own packages made.
#include <algorithm>

#include "base/text.hpp"
#include "ops/weights/weights.hpp"

namespace tilemint::ops {
namespace {

using Extents = std::vector<std::int64_t>;

Tensor as_type(const Tensor& tensor, DType dtype) { return {tensor.data(), dtype, tensor.extents(), tensor.strides()}; }

class CheckpointReader {
 public:
  CheckpointReader(const PackWeightsArguments& given, WeightsProblem& problem)
      : given_(given),
        p_(problem),
        has_experts_(given.out.rank() > 1),
        groups_(ceil_div(problem.k, problem.packing.group())) {}

  StoredWeights read() {
    using enum Checkpoint;
    const Checkpoint checkpoint = given_.checkpoint;
    if (checkpoint > gpt_oss) refuse("pack_weights: {} is not a kind of checkpoint", static_cast<int>(checkpoint));
    const WeightFormat format = p_.packing.format();
    const bool fits = checkpoint == compressed_tensors ||
                      (checkpoint == awq        ? format == WeightFormat::int4
                       : checkpoint == modelopt ? format == WeightFormat::nvfp4 || format == WeightFormat::fp8
                       : checkpoint == gpt_oss  ? format == WeightFormat::mxfp4
                                                : p_.is_integer());
    if (!fits) refuse("pack_weights: that kind of checkpoint has no {}", text_of(p_.layout()));
    const PackWeightsOptions& options = given_.options;
    const auto expect = [&](const std::optional<Tensor>& tensor, bool is_needed, std::string_view name) {
      if (tensor.has_value() != is_needed)
        refuse("pack_weights: {} {} {}", text_of(p_.layout()), is_needed ? "need" : "have no", name);
    };
    expect(options.zeros, p_.packing.has_zeros, "zeros");
    expect(options.group_indices, p_.packing.permuted, "group_indices");
    expect(options.global_scale, format == WeightFormat::nvfp4, "global_scale");

    p_.dtype = format == WeightFormat::mxfp4 ? DType::e8m0 : given_.scales.dtype();
    p_.has_bytes = !p_.is_integer() || (checkpoint == compressed_tensors && format == WeightFormat::int8 &&
                                        given_.values.dtype() == DType::i8);
    checkpoint <= awq ? read_by_columns() : read_by_rows();
    if (options.group_indices) stored_.group_indices = checked("g_idx", *options.group_indices, {p_.k}, {DType::i32});
    if (options.global_scale) {
      stored_.global_scales = for_each_expert("the global scale", *options.global_scale, {DType::f32});
      stored_.divides = checkpoint == compressed_tensors;
    }
    wrong_.raise();
    return stored_;
  }

 private:
  /// GPTQ and AWQ keep the transposed matrix.
  void read_by_columns() {
    const bool is_awq = given_.checkpoint == Checkpoint::awq;
    const int in_word = p_.packing.coding().in_word();
    const auto words = [&](std::string_view name, const Tensor& tensor, const Extents& extents) {
      return as_type(checked(name, tensor, extents, {DType::i32, DType::u32}), DType::u32).transposed();
    };
    const Extents of_values = is_awq ? Extents{p_.k, ceil_div(p_.n, in_word)} : Extents{ceil_div(p_.k, in_word), p_.n};
    stored_.values = {words("qweight", given_.values, of_values), is_awq, is_awq};
    stored_.scales = checked("scales", given_.scales, {groups_, p_.n}, scale_types()).transposed();
    if (!given_.options.zeros) return;
    const std::uint32_t ones = in_word == 8 ? 0x11111111 : 0x01010101;
    stored_.zeros = {words("qzeros", *given_.options.zeros, {groups_, ceil_div(p_.n, in_word)}), true, is_awq,
                     given_.checkpoint == Checkpoint::gptq ? ones : 0};
  }

  void read_by_rows() {
    const kernels::Coding coding = p_.packing.coding();
    const int in_word = p_.has_bytes ? 8 / coding.bits() : coding.in_word();
    const DType word = p_.has_bytes ? DType::u8 : DType::u32;
    const DType stored = !p_.has_bytes        ? DType::i32
                         : coding.bits() == 4 ? DType::u8
                         : p_.is_integer()    ? DType::i8
                                              : DType::e4m3;
    const std::uint32_t sign = stored == DType::i8 ? 0x80 : 0;  // only those are in two's complement
    const Tensor values = given_.checkpoint == Checkpoint::gpt_oss
                              ? blocks()
                              : checked("the weights", given_.values, {p_.n, ceil_div(p_.k, in_word)}, {stored});
    stored_.values = {as_type(values, word), false, false, sign};
    if (given_.options.zeros)
      stored_.zeros = {
          as_type(checked("the zero points", *given_.options.zeros, {ceil_div(p_.n, in_word), groups_}, {stored}),
                  word),
          true, false, sign};

    const Tensor& scales = given_.scales;
    const bool is_fp8 = p_.packing.format() == WeightFormat::fp8;
    if (groups_ == 1 && scales.size() == p_.experts && (scales.size() == 1 || scales.extent(0) == p_.experts)) {
      stored_.scales = broadcast_to(unsqueezed(unsqueezed(for_each_expert("the scales", scales, scale_types()), 1), 1),
                                    {p_.experts, p_.n, 1});
    } else if (is_fp8 && p_.packing.group() == 128 && extent_from_end(scales, 2) == ceil_div(p_.n, 128)) {
      stored_.scales = checked("the scales", scales, {ceil_div(p_.n, 128), groups_}, scale_types());
      stored_.row_shift = 7;
    } else {
      stored_.scales = checked("the scales", scales, {p_.n, groups_}, scale_types());
    }
    stored_.scales = as_type(stored_.scales, p_.dtype);
  }

  Tensor blocks() {
    const Tensor all = checked("blocks", given_.values, {p_.n, groups_, 16}, {DType::u8});
    wrong_.unless(all.size() == 0 || groups_ == 1 || all.stride(2) == 16 * all.stride(3),
                  "the blocks of a row must follow one another in memory");
    return {all.data(),
            all.dtype(),
            {all.extent(0), all.extent(1), all.extent(2) * all.extent(3)},
            {all.stride(0), all.stride(1), all.stride(3)}};
  }

  [[nodiscard]] std::vector<DType> scale_types() const {
    if (p_.packing.format() == WeightFormat::mxfp4) return {DType::u8, DType::e8m0};
    if (p_.packing.format() == WeightFormat::nvfp4) return {DType::e4m3};
    return {DType::f16, DType::bf16, DType::f32};
  }

  /// One number for each expert, in any shape; or one for all.
  Tensor for_each_expert(std::string_view name, const Tensor& tensor, const std::vector<DType>& types) {
    const bool has_each = has_experts_ && tensor.size() > 1 && tensor.extent(0) == tensor.size();
    if (tensor.size() != 1 && !has_each) return checked(name, tensor, {}, types);
    const Tensor flat(tensor.data(), tensor.dtype(), {has_each ? tensor.size() : p_.experts},
                      {has_each ? tensor.stride(0) : 0});
    return checked(name, has_experts_ ? flat : Tensor(tensor.data(), tensor.dtype(), Dims()), {}, types);
  }

  /// The tensor with a dimension of experts, or an empty one if it is wrong.
  Tensor checked(std::string_view name, const Tensor& tensor, Extents extents, const std::vector<DType>& types) {
    const int rank = static_cast<int>(extents.size()) + 1;
    if (has_experts_) extents.insert(extents.begin(), p_.experts);
    if (std::ranges::equal(tensor.extents(), extents) && std::ranges::count(types, tensor.dtype()) > 0)
      return has_experts_ ? tensor : unsqueezed(tensor, 0);
    std::vector<std::string> names;
    names.reserve(types.size());
    for (const DType type : types) names.emplace_back(name_of(type));
    wrong_.unless(false, "for {}, {} must be {} of {}, and not {} of {}", text_of(p_.layout()), name,
                  Tensor(nullptr, types[0], extents).shape_text(), join(names, " or "), tensor.shape_text(),
                  name_of(tensor.dtype()));
    return absent(rank);
  }

  const PackWeightsArguments& given_;
  WeightsProblem& p_;
  bool has_experts_;
  std::int64_t groups_;
  Refusals wrong_{"pack_weights"};
  StoredWeights stored_;
};

}  // namespace

StoredWeights read_checkpoint(const PackWeightsArguments& given, WeightsProblem& problem) {
  return CheckpointReader(given, problem).read();
}

}  // namespace tilemint::ops
