// The entry points that make and read packed weights, and their launches.
#include "ops/weights/reference.hpp"

namespace tilemint {

void pack_weights(StreamRef stream, const Tensor& values, const Tensor& scales, const Tensor& out,
                  Checkpoint checkpoint, const PackWeightsOptions& options) {
  ops::run<ops::Weights>(stream, ops::PackWeightsArguments{values, scales, out, checkpoint, options});
}

Problem pack_weights_problem(const Tensor& values, const Tensor& scales, const Tensor& out, Checkpoint checkpoint,
                             const PackWeightsOptions& options) {
  return ops::problem_of<ops::Weights>(ops::PackWeightsArguments{values, scales, out, checkpoint, options});
}

void quantize_weights(StreamRef stream, const Tensor& weights, const Tensor& out, const LayoutOptions& options) {
  ops::run<ops::Weights>(stream, ops::QuantizeWeightsArguments{weights, out, options});
}

Problem quantize_weights_problem(const Tensor& weights, const Tensor& out, const LayoutOptions& options) {
  return ops::problem_of<ops::Weights>(ops::QuantizeWeightsArguments{weights, out, options});
}

void dequantize_weights(StreamRef stream, const Tensor& packed, const Tensor& out, const LayoutOptions& options) {
  ops::run<ops::Weights>(stream, ops::DequantizeWeightsArguments{packed, out, options});
}

Problem dequantize_weights_problem(const Tensor& packed, const Tensor& out, const LayoutOptions& options) {
  return ops::problem_of<ops::Weights>(ops::DequantizeWeightsArguments{packed, out, options});
}

namespace ops {
namespace {

constexpr std::string_view pack_header = "weights/pack.cuh";

Weights described(WeightsKind kind, const Tensor& packed, std::int64_t code) {
  Weights call{{.kind = kind}};
  WeightsProblem& p = call.problem;
  if (code == 0) refuse("{}: the option layout is missing", p.name());
  const WeightLayout layout = check_packed(p.name(), kind == WeightsKind::dequantize ? "packed" : "out", packed, code);
  call.packed = packed.rank() > 1 ? packed : unsqueezed(packed, 0);
  p = {call.packed.extent(0), layout.n, layout.k, Packing::of(layout), kind};
  if (kind != WeightsKind::dequantize && p.experts > 1 && packed.stride(0) != packed.extent(1))
    refuse("{}: out must be contiguous", p.name());
  return call;
}

Weights with_floats(WeightsKind kind, const Tensor& packed, const LayoutOptions& options, const Named& floats) {
  Weights call = described(kind, packed, options.layout);
  WeightsProblem& p = call.problem;
  const Tensor expected =
      packed.rank() > 1 ? Tensor(nullptr, DType::f32, {p.experts, p.n, p.k}) : Tensor(nullptr, DType::f32, {p.n, p.k});
  if (!std::ranges::equal(floats.tensor->extents(), expected.extents()))
    refuse("{}: {} is {}, but the packed weights are {}", p.name(), floats.name, floats.tensor->shape_text(),
           expected.shape_text());
  call.floats = packed.rank() > 1 ? *floats.tensor : unsqueezed(*floats.tensor, 0);
  p.dtype = call.floats.dtype();
  p.check();
  return call;
}

void add_codes(ArgumentList& arguments, const StoredWeights::Codes& codes) {
  arguments.add(codes.words);
  arguments.add(codes.along_n);
  arguments.add(codes.is_awq);
  arguments.add(codes.added);
}

Tensor permutation_in(const Sections& sections) {
  const Tensor own = sections.permutation();
  return {own.size() > 0 ? own.data() : nullptr, own.dtype(), {own.extent(0), own.extent(2)}, {own.stride(0), 1}};
}

/// As PackedSections.
void add_sections(ArgumentList& arguments, const Sections& sections, const WeightsProblem& p) {
  arguments.add(sections.words());
  arguments.add(sections.entries(), true);
  arguments.add(sections.row_scales(), true);
  arguments.add(permutation_in(sections));
  arguments.add(p.k);
  arguments.add(int{p.packing.group_shift});
}

/// The scales and zero points of floats, in scratch.
StoredWeights measured(const WeightsProblem& p, const Tensor& weights, Launches& to) {
  const std::int64_t groups = ceil_div(p.k, p.packing.group());
  StoredWeights stored;
  stored.scales = to.scratch(DType::f32, {p.experts, p.n, groups});
  stored.zeros = {to.scratch(DType::u8, {p.experts, p.n, p.packing.has_zeros ? groups : 0})};
  const WeightFormat format = p.packing.format();
  const KernelRef kernel =
      to.kernel(pack_header, "measure_groups<{}, {}>", p.packing.coding_text(), device_name_of(p.dtype));
  to.launch(kernel, Tiles{p.experts * ceil_div(p.n, kernel.tile_rows()) * groups},
            {weights, int{p.packing.group_shift},
             format == WeightFormat::mxfp4   ? 0
             : format == WeightFormat::nvfp4 ? 3
                                             : 7,
             stored.scales, stored.zeros.words});
  return stored;
}

}  // namespace

Problem parse_pack_weights(const Fields::Values& values) { return parse<Weights>(values, {.kind = WeightsKind::pack}); }
Problem parse_quantize_weights(const Fields::Values& values) {
  return parse<Weights>(values, {.kind = WeightsKind::quantize});
}
Problem parse_dequantize_weights(const Fields::Values& values) {
  return parse<Weights>(values, {.kind = WeightsKind::dequantize});
}

std::string_view WeightsProblem::name() const {
  return std::array{"pack_weights", "quantize_weights", "dequantize_weights"}.at(static_cast<std::size_t>(kind));
}

void WeightsProblem::fields(Fields& line) {
  line.optional("experts", experts, 1);
  line.required("n", n);
  line.required("k", k);
  packing.fields(line);
  if (kind != WeightsKind::pack) return line.required("dtype", dtype);
  const bool is_fp4 = packing && packing.format() >= WeightFormat::mxfp4;
  line.optional("scales", dtype,
                !is_fp4                                   ? DType::f16
                : packing.format() == WeightFormat::mxfp4 ? DType::e8m0
                                                          : DType::e4m3);
  line.optional("bytes", has_bytes, packing && !is_integer());
}

void WeightsProblem::check() const {
  if (!packing) refuse("the field weights is missing");
  check_size(name(), experts, WeightLayout::from_code(layout().code()).bytes());
  const bool has_fp4_scales = kind == WeightsKind::pack && packing.format() >= WeightFormat::mxfp4;
  const bool is_right = has_fp4_scales ? dtype == (packing.format() == WeightFormat::mxfp4 ? DType::e8m0 : DType::e4m3)
                                       : is_float(dtype) && (dtype != DType::f64 || kind == WeightsKind::dequantize);
  if (!is_right)
    refuse("{}: the {} cannot be {}", name(), kind == WeightsKind::pack ? "scales" : "floats", name_of(dtype));
  if (kind == WeightsKind::pack && has_bytes == is_integer() && packing.format() != WeightFormat::int8)
    refuse("pack_weights: no checkpoint keeps {} in {}", text_of(layout()), has_bytes ? "bytes" : "words");
  if (kind == WeightsKind::quantize && packing.permuted)
    refuse("quantize_weights: act-order needs calibration data; only a checkpoint has it");
}

Weights Weights::describe(const PackWeightsArguments& given) {
  Weights call = described(WeightsKind::pack, given.out, given.options.layout);
  call.stored = read_checkpoint(given, call.problem);
  return call;
}

Weights Weights::describe(const QuantizeWeightsArguments& given) {
  return with_floats(WeightsKind::quantize, given.out, given.options, {"weights", given.weights});
}

Weights Weights::describe(const DequantizeWeightsArguments& given) {
  return with_floats(WeightsKind::dequantize, given.packed, given.options, {"out", given.out});
}

void Weights::enqueue(OnlyPlan /*plan*/, Launches& to) const {
  const WeightsProblem& p = problem;
  const std::string coding = p.packing.coding_text();
  const Sections sections(p.layout(), packed);
  const auto tiles_of_words = [&](KernelRef kernel) {
    return Tiles{p.experts * ceil_div(p.n, kernel.tile_rows()) *
                 ceil_div(sections.words().extent(-1), kernel.tile_cols())};
  };
  if (p.kind == WeightsKind::dequantize) {
    ArgumentList arguments;
    add_sections(arguments, sections, p);
    arguments.add(floats);
    const KernelRef kernel = to.kernel(pack_header, "dequantize_weights<{}, {}>", coding, device_name_of(p.dtype));
    return to.launch(kernel, tiles_of_words(kernel), {}, arguments);
  }

  // The padding is saved with the rest, so it must not keep what the memory held.
  to.clear({packed.data(), DType::u32, {packed.size() / 4}});
  const bool quantizes = p.kind == WeightsKind::quantize;
  const StoredWeights from = quantizes ? measured(p, floats, to) : stored;
  if (p.packing.permuted) {
    const std::int64_t group = std::min(p.packing.group(), p.k);
    to.launch(to.kernel(pack_header, "sort_by_group"), Tiles{p.experts * ceil_div(p.k, group)},
              {from.group_indices, permutation_in(sections), group, to.fault_word()});
  }
  const int bits = p.packing.coding().bits();
  const std::string_view word = p.has_bytes ? "tile::u8" : "tile::u32";
  ArgumentList of_scales;
  of_scales.add(from.scales);
  of_scales.add(from.row_shift);
  add_codes(of_scales, from.zeros);
  of_scales.add(from.global_scales);
  of_scales.add(from.divides);
  add_sections(of_scales, sections, p);
  const KernelRef scaler =
      to.kernel(pack_header, "pack_scales<{}, {}, StoredCodes<{}, {}>>", coding,
                device_name_of(quantizes ? DType::f32 : p.dtype), quantizes ? "tile::u8" : word, quantizes ? 8 : bits);
  to.launch(scaler, Tiles{p.experts * ceil_div(p.n, scaler.tile_rows())}, {}, of_scales);

  ArgumentList of_codes;
  quantizes ? of_codes.add(floats) : add_codes(of_codes, from.values);
  add_sections(of_codes, sections, p);
  const KernelRef coder =
      to.main_kernel(pack_header, "pack_codes<{}, {}>", coding,
                     quantizes ? fmt::format("RoundedCodes<{}, {}>", coding, device_name_of(p.dtype))
                               : fmt::format("StoredCodes<{}, {}>", word, bits));
  to.launch(coder, tiles_of_words(coder), {}, of_codes);
}

}  // namespace ops
}  // namespace tilemint
