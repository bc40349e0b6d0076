#include "runtime/variables.hpp"

#include <algorithm>
#include <list>
#include <map>

#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/text.hpp"
#include "driver/device_fault.hpp"
#include "tilemint/copy.hpp"
#include "tilemint/event.hpp"

namespace tilemint::runtime {

struct Module {
  const CompiledKernel& code;
  driver::Function function;  ///< Any of its kernels.
};

/// It lives in the first module that has it.
struct SharedVariable {
  SharedVariable(const Module& module, const compiler::CubinVariable& variable) : module(module), variable(variable) {}

  const Module& module;
  const compiler::CubinVariable& variable;
  mutable std::atomic<bool> is_exposed = false;  ///< The host has its address.
};

/// The modules of one source on one device.
struct Program {
  std::mutex mutex;
  std::list<Module> modules;
  std::map<std::string, SharedVariable> variables;

  std::atomic<bool> takes_turns = false;  ///< A variable that kernels can write has a mirror.
  std::mutex turn;
  std::optional<Event> end_of_last_turn;
};

namespace {

/// The one whose name is that, or ends so.
const compiler::CubinVariable* find_variable(const std::vector<compiler::CubinVariable>& all, std::string_view name,
                                             const std::string& kernel) {
  if (name.starts_with("::")) name.remove_prefix(2);
  const auto exact = std::ranges::find(all, name, &compiler::CubinVariable::name);
  if (exact != all.end()) return &*exact;
  const compiler::CubinVariable* found = nullptr;
  for (const compiler::CubinVariable& one : all) {
    if (!one.name.ends_with("::" + std::string(name))) continue;
    if (found != nullptr) refuse("{}: '{}' may be {} or {}; give its namespace", kernel, name, found->name, one.name);
    found = &one;
  }
  return found;
}

DeviceVariable locate(const Loaded& kernel, StreamRef stream, std::string_view name) {
  std::vector<compiler::CubinVariable> declared;
  if (Program* const program = kernel.program) {
    const std::lock_guard lock(program->mutex);
    for (const auto& [key, shared] : program->variables) declared.push_back(shared.variable);
    if (const compiler::CubinVariable* const found = find_variable(declared, name, kernel.name)) {
      const SharedVariable& shared = program->variables.at(found->name);
      shared.is_exposed = true;
      return {shared.module.function.variable(stream, found->symbol), found->bytes};
    }
  }
  const std::vector<compiler::CubinVariable> others = compiler::variables_in(kernel.function.cubin());
  if (const compiler::CubinVariable* const found = find_variable(others, name, kernel.name))
    return {kernel.function.variable(stream, found->symbol), found->bytes};
  std::vector<std::string> names;
  names.reserve(declared.size());
  for (const compiler::CubinVariable& one : declared) names.push_back(one.name);
  refuse("the source of {} has no device variable named '{:.100}'; it has {}", kernel.name, name,
         names.empty() ? "none" : join(names, ", "));
}

void* part_of_variable(const Kernel& kernel, StreamRef stream, std::string_view name, std::size_t bytes) {
  const DeviceVariable variable = kernel.variable(stream, name);
  if (bytes > variable.bytes)
    refuse("{}: the variable {} has {} bytes, which are fewer than {}", kernel.name(), name, variable.bytes, bytes);
  return variable.data;
}

void copy_mirror(const Loaded& kernel, const Mirror& mirror, StreamRef stream, bool is_back) {
  void* const own = kernel.function.variable(stream, mirror.symbol);
  void* const home = mirror.home->module.function.variable(stream, mirror.home->variable.symbol);
  copy_bytes(stream, is_back ? home : own, is_back ? own : home, mirror.home->variable.bytes);
}

}  // namespace

Loaded load_into_program(const std::string& name, const CompiledKernel& code, Device device) {
  Program& program = *immortal<OnceTable<std::pair<Digest, int>, std::unique_ptr<Program>>>().get(
      {code.program, device.index()}, std::make_unique<Program>);
  const std::lock_guard lock(program.mutex);
  // A tile kernel's symbol need not tell all its arguments.
  auto module = std::ranges::find_if(program.modules, [&](const Module& one) {
    return code.description.threads == 0 && one.code.build == code.build &&
           compiler::usage_in_cubin(one.code.cubin, code.symbol);
  });
  if (module == program.modules.end())
    module = program.modules.insert(module, {code, driver::Function(device, code.cubin, code.symbol, true)});
  Loaded loaded{name, code, code.description, module->function.sibling(code.symbol), {}, &program};
  for (const compiler::CubinVariable& variable : module->code.variables) {
    const SharedVariable& shared = program.variables.try_emplace(variable.name, *module, variable).first->second;
    const auto own = std::ranges::find(code.variables, variable.name, &compiler::CubinVariable::name);
    if (&shared.module != &*module && own != code.variables.end() && own->is_used &&
        shared.variable.bytes == variable.bytes && !variable.holds_addresses) {
      loaded.mirrors.push_back({&shared, variable.symbol});
      if (!variable.is_constant) program.takes_turns = true;
    }
  }
  return loaded;
}

VariableAccess::VariableAccess(const Loaded& kernel, StreamRef stream) : kernel_(kernel), stream_(stream) {
  Program* const program = kernel.program;
  if (program == nullptr || !program->takes_turns || stream.is_capturing()) return;
  turn_ = std::unique_lock(program->turn);
  if (program->end_of_last_turn) stream.wait(*program->end_of_last_turn);
}

void VariableAccess::fill_mirrors() const {
  for (const Mirror& mirror : kernel_.mirrors) {
    // A graph may be replayed after the host has set a constant.
    if (!mirror.home->variable.is_constant || mirror.home->is_exposed || stream_.is_capturing())
      copy_mirror(kernel_, mirror, stream_, false);
  }
}

void VariableAccess::write_back_mirrors() const {
  for (const Mirror& mirror : kernel_.mirrors) {
    if (!mirror.home->variable.is_constant) copy_mirror(kernel_, mirror, stream_, true);
  }
}

void VariableAccess::finish() {
  if (!turn_) return;
  std::optional<Event>& event = kernel_.program->end_of_last_turn;
  if (!event) event.emplace(stream_.device());
  event->record(stream_);
}

}  // namespace tilemint::runtime

namespace tilemint {

DeviceVariable Kernel::variable(StreamRef stream, std::string_view name) const {
  const runtime::Loaded& loaded = runtime::load(*this, stream.device());
  const driver::CallScope call(stream.device());
  return runtime::locate(loaded, stream, name);
}

void Kernel::set_variable(StreamRef stream, std::string_view name, const void* from, std::size_t bytes) const {
  runtime::VariableAccess access(runtime::load(*this, stream.device()), stream);
  copy_bytes(stream, runtime::part_of_variable(*this, stream, name, bytes), from, bytes);
  access.finish();
}

void Kernel::get_variable(StreamRef stream, std::string_view name, void* to, std::size_t bytes) const {
  runtime::VariableAccess access(runtime::load(*this, stream.device()), stream);
  copy_bytes(stream, to, runtime::part_of_variable(*this, stream, name, bytes), bytes);
  access.finish();
}

}  // namespace tilemint
