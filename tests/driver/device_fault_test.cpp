// The mock driver runs no kernel, so these tests store the kernels' reports themselves.
#include "driver/device_fault.hpp"

#include "fault.cuh"
#include "support/catch.hpp"
#include "support/gpu.hpp"
#include "support/operations.hpp"

using namespace test;
using namespace tilemint;

namespace {

void report_bad_length(Device device) {
  *static_cast<std::uint64_t*>(driver::fault_word(device).data()) =
      kernels::Fault{kernels::Fault::key_length, 3, 5000}.word();
}

template <class Call>
void check_reports_once(Call call) {
  call();
  report_bad_length(stream().device());
  CHECK_FAILS(call(), "an earlier call on device 0", "attention: key_lengths[3] was 5000");
  call();
}

}  // namespace

TEST_CASE("every operation reports a kernel's fault, once") {
  const Operations operations(stream().device());
  for (const Operations::Call& call : operations.calls()) {
    CAPTURE(call.name);
    check_reports_once([&] { call.queue(stream()); });
  }
}

TEST_CASE("so does every wait, and the launch of a kernel or a graph") {
  const Kernel kernel = Template::from_source("__global__ void nothing() {}").instantiate("nothing");
  const Executable executable(capture(stream(), [] {}));
  const Event event(stream().device());
  check_reports_once([&] { stream().synchronize(); });
  check_reports_once([&] { stream().device().synchronize(); });
  check_reports_once([&] { event.synchronize(); });
  check_reports_once([&] { kernel.launch(stream(), {.grid = {1}, .block = {1}}); });
  check_reports_once([&] { executable.launch(stream()); });
}

TEST_CASE("a fault waits for a call of the user's on its own device") {
  {
    const driver::CallScope outer(stream().device());
    report_bad_length(stream().device());
    stream().synchronize();
  }
  Device(1).synchronize();
  CHECK_FAILS(stream().synchronize(), "key_lengths[3]");
}
