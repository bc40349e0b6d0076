#include <algorithm>

#include "support/catch.hpp"
#include "support/gpu.hpp"
#include "support/operations.hpp"

using namespace test;

TEST_CASE("a repeated call of any operation follows its tensors to new addresses", "[sanitize]") {
  const Operations first(stream().device()), second(stream().device());
  for (std::size_t i = 0; i < first.calls().size(); ++i) {
    const Operations::Call &call = first.calls()[i], &moved = second.calls()[i];
    CAPTURE(call.name);
    call.queue(stream());
    stream().synchronize();
    const std::vector<unsigned char> expected = first.take_result(call);
    moved.queue(stream());
    stream().synchronize();
    CHECK((second.take_result(moved) == expected));
    const auto is_zero = [](unsigned char byte) { return byte == 0; };
    CHECK(std::ranges::all_of(first.take_result(call), is_zero));
    CHECK(std::ranges::all_of(expected, is_zero) != kernels_run);
  }
}
