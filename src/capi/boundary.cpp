#include "capi/boundary.hpp"

#include <algorithm>

#include "base/tensor/dltensor.hpp"

namespace tilemint::capi {
namespace {

thread_local std::string last_message;
thread_local const char* last_error = "";

}  // namespace

tilemint_status report_current_exception() noexcept {
  const auto keep = [](tilemint_status status, const char* message) {
    try {
      last_error = last_message.assign(message).c_str();
    } catch (const std::bad_alloc&) {
      last_error = "the host is out of memory";
    }
    return status;
  };
  try {
    throw;
  } catch (const Error& error) {
    return keep(static_cast<tilemint_status>(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    return keep(TILEMINT_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return keep(TILEMINT_INTERNAL, error.what());
  } catch (...) {
    return keep(TILEMINT_INTERNAL, "an unknown exception reached the C API");
  }
}

void check_struct_size(std::size_t given, std::string_view name) {
  if (given < sizeof(std::size_t) || given % sizeof(std::size_t) != 0 || given > 4096) {
    refuse("the struct_size of a {} is {}; set it to sizeof({})", name, given, name);
  }
}

void check_unknown_members(const void* given, std::size_t known, std::size_t size, std::string_view name) {
  const auto* const bytes = static_cast<const char*>(given);
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; })) {
    refuse("this {} sets members that tilemint {} does not have; it needs a newer library", name, version());
  }
}

Tensor read_tensor(const tilemint_tensor* tensor, Device device, std::string_view call, std::string_view name) {
  if (tensor == nullptr) refuse("{}: {} is null", call, name);
  const tilemint_device& where = tensor->device;
  if (where.type == TILEMINT_DEVICE_CUDA && where.index != device.index()) {
    refuse("{}: {} is on device {}, but the stream is on device {}", call, name, where.index, device.index());
  }
  return read_dltensor(*tensor, call, name);
}

std::vector<std::string> read_strings(const char* const* strings, std::size_t count, std::string_view name) {
  std::vector<std::string> result;
  for (const char* text : list_of(strings, count, name)) result.emplace_back(text_of(text, name));
  return result;
}

std::vector<LinkInput> read_link_inputs(const tilemint_link_input* inputs, std::size_t count) {
  std::vector<LinkInput> result;
  for (const tilemint_link_input& input : list_of(inputs, count, "link")) {
    if (input.kind < TILEMINT_LINK_SOURCE || input.kind > TILEMINT_LINK_PTX)
      refuse("{} is not a TILEMINT_LINK_ value", input.kind);
    const auto code = list_of(static_cast<const char*>(input.code), input.bytes, "a link input's code");
    result.push_back({static_cast<LinkInput::Kind>(input.kind), {code.begin(), code.end()}});
    if (input.name != nullptr) result.back().name = input.name;
  }
  return result;
}

Target read_target(const char* name) { return name == nullptr ? Device(0).target() : Target::named(name); }

tilemint_binary view_of(const Binary& binary) {
  return {.struct_size = sizeof(tilemint_binary),
          .kernel = binary.kernel.c_str(),
          .target = binary.target.c_str(),
          .key = binary.key.c_str(),
          .log = binary.log.c_str(),
          .cubin = binary.cubin.data(),
          .cubin_bytes = binary.cubin.size(),
          .milliseconds = binary.milliseconds,
          .from_cache = binary.from_cache ? 1 : 0,
          .registers = binary.registers,
          .spill_bytes = binary.spill_bytes,
          .shared_bytes = binary.shared_bytes};
}

tilemint_tuning view_of(const Tuning& tuning) {
  return {sizeof(tilemint_tuning),
          tuning.problem.c_str(),
          tuning.best_choice.c_str(),
          tuning.default_choice.c_str(),
          tuning.best_us,
          tuning.default_us,
          tuning.tried,
          tuning.rejected};
}

TuneOptions read_tune_options(const tilemint_tune_options* options) {
  const auto given = read_options(options, "tilemint_tune_options");
  const auto if_given = [](const double* number) { return number == nullptr ? std::nullopt : std::optional(*number); };
  return {if_given(given.seconds), if_given(given.tolerance), given.follow_setting != 0};
}

}  // namespace tilemint::capi

const char* tilemint_last_error() { return tilemint::capi::last_error; }
