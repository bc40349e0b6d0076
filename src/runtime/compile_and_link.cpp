#include "runtime/compile_and_link.hpp"

#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "compiler/assembler.hpp"
#include "compiler/linker.hpp"

namespace tilemint::runtime {
namespace {

using detail::KernelState;

compiler::Output generate_code(const KernelState& kernel, const compiler::Toolkit& toolkit, const compiler::Job& job) {
  compiler::Output compiled = compiler::compile(toolkit, job);
  if (!job.for_linking) return compiled;

  std::vector<LinkInput> inputs{{LinkInput::Kind::lto_ir, std::move(compiled.code), job.name}};
  auto sources = kernel.linked_sources.begin();
  for (LinkInput input : kernel.options.link) {
    if (input.kind == LinkInput::Kind::source) {
      compiler::Job part = job;
      part.name = input.name;
      part.sources = &*sources++;
      part.text = fmt::format("#include \"{}\"\n", part.sources->files[0].include_name);
      part.name_expression.clear();
      std::erase(part.options, "--minimal");
      input = {LinkInput::Kind::lto_ir, compiler::compile(toolkit, part).code, input.name};
    }
    inputs.push_back(std::move(input));
  }
  compiler::Output linked = compiler::link(toolkit, job, inputs);
  linked.log.insert(0, compiled.log);
  linked.symbol = compiled.symbol;
  return linked;
}

/// NVRTC's own cubin has only the description.
void assemble_into(CompiledKernel& result, const compiler::Toolkit& toolkit, const compiler::Job& job,
                   std::string_view tile_ir) {
  compiler::Output assembled = compiler::assemble(toolkit, job, tile_ir);
  const auto usage = compiler::usage_in_cubin(assembled.code, result.symbol);
  if (!usage) fail(Status::compile_failed, "the cubin from tileiras lacks {}; check its compiler options", job.name);
  result.usage = *usage;
  result.log += assembled.log;
  result.cubin = std::move(assembled.code);
}

}  // namespace

CompiledKernel compile_and_link(const KernelState& kernel, const compiler::Toolkit& toolkit, const compiler::Job& job,
                                const Dump& dump) {
  compiler::Output output = generate_code(kernel, toolkit, job);
  CompiledKernel result;
  result.symbol = kernel.instance.is_plain ? output.symbol : kernel.instance.symbol;
  const auto description = compiler::read_variable(output.code, compiler::description_symbol);
  if (!description || description->size() != sizeof result.description) {
    fail(Status::compile_failed, "the compiler gave no usable cubin for {}; check its compiler options", job.name);
  }
  std::memcpy(&result.description, description->data(), sizeof result.description);
  result.log = std::move(output.log);
  if (kernel.instance.is_cuda_tile) {
    dump.write("tilebc", output.tile_ir);
    assemble_into(result, toolkit, job, output.tile_ir);
  } else {
    dump.write("ptx", output.ptx);
    compiler::drop_unused_constants(output.code, output.ptx);
    result.usage = compiler::read_usage(result.log, result.symbol);
    result.cubin = std::move(output.code);
  }
  return result;
}

}  // namespace tilemint::runtime
