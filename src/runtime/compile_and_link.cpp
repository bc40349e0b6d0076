#include "runtime/compile_and_link.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/os/interrupt.hpp"
#include "base/text.hpp"
#include "compiler/assembler.hpp"
#include "compiler/linker.hpp"
#include "compiler/ptx.hpp"
#include "runtime/dump.hpp"

namespace tilemint::runtime {
namespace {

bool has_looked_for(const compiler::Includes& includes, std::string_view name) {
  return std::ranges::count(includes.lookups(), name, &compiler::Lookup::name) > 0;
}

class Compilation {
 public:
  explicit Compilation(const KernelRequest& request)
      : request_(request), kernel_(request.kernel()), sources_(kernel_.source->sources), job_(request.job()) {}

  CompiledKernel run() {
    try {
      find_outline();
      choose_instance();
      return finish(job_.for_linking ? compile_and_link() : compile_alone());
    } catch (const Error& error) {
      if (job_.includes) Dump(job_, request_.key(inputs_)).write("log", error.what());
      throw;
    }
  }

 private:
  void start_with(bool cuda_tile) {
    const compiler::Toolkit& toolkit = request_.toolkit(cuda_tile);
    if (cuda_tile) (void)toolkit.require_assembler();
    (void)(job_.for_linking && !cuda_tile ? toolkit.require_linker() : toolkit.require_nvrtc());
    job_.includes = std::make_shared<compiler::Includes>(sources_, toolkit);
    inputs_.includes = {job_.includes};
  }

  /// Returns whether the source has CUDA Tile code.
  bool preprocess_with(bool cuda_tile) {
    start_with(cuda_tile);
    job_.text = fmt::format("#include \"{}\"\n", compiler::main_include);
    compiler::Job job = job_;
    if (cuda_tile) job.options.emplace_back("--enable-tile");
    outline_ = compiler::preprocess(job).value_or(sources_.outline);
    return outline_.uses_cuda_tile;
  }

  /// The outline says which toolchain the source needs, but getting it takes a toolchain.
  void find_outline() {
    outline_ = sources_.outline;
    if (kernel_.instance) return start_with(outline_.uses_cuda_tile);
    if (outline_.uses_cuda_tile && request_.toolkit(true).assembler && preprocess_with(true)) return;
    try {
      if (!preprocess_with(false)) return;
    } catch (const Error& error) {
      rethrow_if_interrupt(error);
      if (job_.includes ? !has_looked_for(*job_.includes, "cuda_tile.h") : !sources_.outline.uses_cuda_tile) throw;
    }
    preprocess_with(true);
    outline_.uses_cuda_tile = true;
  }

  /// The kernel may be asked for by the name of a macro that renames it.
  void add_declarations_of_macro(const std::string& name) {
    if (!compiler::macro_names(job_).contains(name)) return;
    for (const compiler::Declaration& declaration : sources_.outline.declarations) {
      if (declaration.name == name) outline_.declarations.push_back(declaration);
    }
  }

  void choose_instance() {
    if (!kernel_.instance) add_declarations_of_macro(kernel_.name.unqualified());
    const compiler::Instance& instance = inputs_.instance = request_.instance(outline_);
    check_linking(kernel_, instance);
    job_.prelude = instance.prelude;
    job_.text = instance.text;
    job_.name_expression = instance.is_plain ? instance.symbol : "";
    job_.options.insert(job_.options.end(), instance.options.begin(), instance.options.end());
    if (instance.is_cuda_tile && !job_.source_folder.empty())
      job_.options.push_back(fmt::format("{}--lineinfo", compiler::assembler_prefix));
  }

  compiler::Output compile_alone() {
    const bool can_assemble = compiler::can_assemble_ptx(job_);
    // A user's plain kernel has few constants of ours, which are not worth a second call of NVRTC.
    job_.stops_at_ptx =
        can_assemble && !inputs_.instance.uses_cuda_tile && (kernel_.source->is_builtin || !inputs_.instance.is_plain);
    compiler::Output output = compiler::compile(job_);
    if (!can_assemble && may_lose_negations()) keep_negations(output, {{LinkInput::Kind::ptx, output.ptx, job_.name}});
    const auto safe = can_assemble && may_lose_negations() ? compiler::with_safe_negations(output.ptx) : std::nullopt;
    if (!job_.stops_at_ptx && !safe) return output;
    output.ptx = compiler::without_unused_constants(safe ? *safe : output.ptx);
    replace_cubin(output, compiler::assemble_ptx(job_, output.ptx), safe.has_value());
    return output;
  }

  compiler::Output compile_and_link() {
    compiler::Output compiled = compiler::compile(job_);
    std::vector<LinkInput> parts{{LinkInput::Kind::lto_ir, std::move(compiled.code), job_.name}};
    auto sources = kernel_.linked_sources.begin();
    for (LinkInput input : kernel_.options.link) {
      if (input.kind == LinkInput::Kind::source) {
        compiler::Job part = job_;
        part.name = input.name;
        part.prelude = compiler::prelude_for(sources->outline);
        part.includes =
            inputs_.includes.emplace_back(std::make_shared<compiler::Includes>(*sources++, job_.includes->toolkit()));
        part.text = fmt::format("#include \"{}\"\n", compiler::main_include);
        part.name_expression.clear();
        std::erase(part.options, "--minimal");
        input = {LinkInput::Kind::lto_ir, compiler::compile(part).code, input.name};
      }
      parts.push_back(std::move(input));
    }
    compiler::Output linked = compiler::link(job_, parts);
    linked.log.insert(0, compiled.log);
    linked.symbol = compiled.symbol;
    const bool is_analysed = !kernel_.source->is_builtin && (inputs_.instance.is_plain || !outline_.variables.empty());
    if (!is_analysed && !may_lose_negations()) return linked;
    std::vector<LinkInput> modules;
    try {
      modules = compiler::linked_ptx(job_, parts);
    } catch (const Error& error) {  // an object may hold machine code alone
      if (is_analysed || error.status() != Status::compile_failed) throw;
    }
    for (const LinkInput& module : modules) linked_ptx_ += module.code;
    if (may_lose_negations()) keep_negations(linked, std::move(modules));
    return linked;
  }

  [[nodiscard]] bool may_lose_negations() const {
    return job_.target.capability >= 90 && !inputs_.instance.is_cuda_tile;
  }

  /// Assembles the output's modules of PTX again, if ptxas may have lost a negation in one.
  void keep_negations(compiler::Output& output, std::vector<LinkInput> modules) const {
    bool are_changed = false;
    for (LinkInput& module : modules) {
      if (auto safe = compiler::with_safe_negations(module.code)) {
        module.code = std::move(*safe);
        are_changed = true;
      }
    }
    if (are_changed) replace_cubin(output, compiler::reassemble(job_, modules), true);
  }

  static void replace_cubin(compiler::Output& output, compiler::Output assembled, bool for_negations) {
    output.code = std::move(assembled.code);
    output.log.resize(std::min({output.log.find("ptxas "), output.log.find("info    :"), output.log.size()}));
    if (for_negations) output.log += "reassembled, so that ptxas keeps the negations in its maxima and minima\n";
    output.log += assembled.log;
  }

  /// NVRTC's own cubin has only the description.
  void assemble_into(CompiledKernel& result, std::string_view tile_ir) const {
    compiler::Output assembled = compiler::assemble(job_, tile_ir);
    const auto usage = compiler::usage_in_cubin(assembled.code, result.symbol);
    if (!usage) fail(Status::compile_failed, "the cubin from tileiras lacks {}; check its compiler options", job_.name);
    result.usage = *usage;
    result.log += assembled.log;
    result.cubin = std::move(assembled.code);
  }

  void analyse(CompiledKernel& result, std::string_view ptx) const {
    const compiler::PtxReach reach(ptx, result.symbol);
    result.synchronizes_grid = inputs_.instance.is_plain && reach.synchronizes_grid();
    if (outline_.variables.empty()) return;
    for (compiler::CubinVariable& variable : compiler::variables_in(result.cubin)) {
      variable.is_used = reach.uses(variable.symbol);
      variable.holds_addresses = reach.starts_with_addresses(variable.symbol);
      const std::string_view name = std::string_view(variable.name).substr(0, variable.name.find('<'));
      if (std::ranges::count(outline_.variables, split(name, ":").back()) > 0)
        result.variables.push_back(std::move(variable));
    }
  }

  /// With no more of the outline than gives this instance again.
  [[nodiscard]] Manifest manifest() const {
    Manifest manifest;
    for (const auto& includes : inputs_.includes) manifest.lookups.push_back(includes->lookups());
    if (kernel_.instance) return manifest;
    manifest.outline = outline_;
    manifest.outline.variables.clear();
    std::erase_if(manifest.outline.declarations,
                  [name = kernel_.name.unqualified()](const compiler::Declaration& one) { return one.name != name; });
    return manifest;
  }

  [[nodiscard]] CompiledKernel finish(compiler::Output output) const {
    const compiler::Instance& instance = inputs_.instance;
    const auto description = compiler::read_description(instance, output.code);
    if (!description)
      fail(Status::compile_failed, "the compiler gave no usable cubin for {}; check its compiler options", job_.name);
    CompiledKernel result;
    result.key = request_.key(inputs_);
    result.description = *description;
    result.symbol = instance.is_plain ? output.symbol : instance.symbol;
    result.templates = templates_stamp(inputs_.includes);
    result.manifest = manifest();
    result.cuda_major = job_.includes->toolkit().require_nvrtc().major;
    result.is_cuda_tile = instance.is_cuda_tile;
    result.program = request_.program(inputs_);
    result.build = request_.build(inputs_);
    result.log = std::move(output.log);
    const Dump dump(job_, result.key);
    if (instance.is_cuda_tile) {
      dump.write("tilebc", output.tile_ir);
      assemble_into(result, output.tile_ir);
    } else {
      dump.write("ptx", output.ptx);
      result.usage = compiler::read_usage(result.log, result.symbol);
      result.cubin = std::move(output.code);
      if (!kernel_.source->is_builtin) analyse(result, job_.for_linking ? linked_ptx_ : output.ptx);
    }
    dump.write("log", result.log);
    dump.write("cubin", result.cubin);
    return result;
  }

  const KernelRequest& request_;
  const detail::KernelState& kernel_;
  const compiler::Sources& sources_;
  compiler::Job job_;
  compiler::Outline outline_;
  Inputs inputs_;
  std::string linked_ptx_;
};

}  // namespace

CompiledKernel compile_and_link(const KernelRequest& request) { return Compilation(request).run(); }

}  // namespace tilemint::runtime
