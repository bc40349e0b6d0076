#include "state.hpp"

#include <cstdlib>
#include <utility>

namespace mock {

State& state() {
  static auto* const only = new State;  // handles are still destroyed at exit
  return *only;
}

std::vector<CUcontext>& context_stack() {
  thread_local auto* const stack = new std::vector<CUcontext>;  // likewise
  return *stack;
}

int version() {
  const char* const given = std::getenv("MOCK_DRIVER_VERSION");
  return given == nullptr ? 13020 : std::stoi(given);
}

CUstream new_stream(CUcontext context) {
  ++state().counts.streams;
  return new CUstream_st{context};
}

Call::Call(std::string_view symbol, Needs needs, CUstream stream) {
  const auto failure = state().failures.find(symbol.substr(0, symbol.find('_')));
  if (failure != state().failures.end()) {
    result = failure->second;
    state().failures.erase(failure);
  } else if (needs == context && context_stack().empty()) {
    result = CUDA_ERROR_INVALID_CONTEXT;
  } else if (is_created(stream) && stream->context->device != context_stack().back()->device) {
    result = CUDA_ERROR_INVALID_HANDLE;
  }
}

Counts counts() {
  const std::lock_guard lock(state().mutex);
  state().counts.allocations = state().allocations.size();
  return state().counts;
}

Launch last_launch() {
  const std::lock_guard lock(state().mutex);
  return state().last_launch;
}

std::string_view last_copy() {
  const std::lock_guard lock(state().mutex);
  return state().last_copy;
}

void inspect_next_launch(std::function<void(void**)> inspect) {
  const std::lock_guard lock(state().mutex);
  state().inspect = std::move(inspect);
}

std::vector<std::string> launches_of(const std::function<void()>& calls) {
  state().launched.emplace();
  calls();
  return *std::exchange(state().launched, std::nullopt);
}

void fail_next(std::string_view function, CUresult result) {
  const std::lock_guard lock(state().mutex);
  state().failures[std::string(function)] = result;
}

std::size_t context_depth() { return context_stack().size(); }

}  // namespace mock
