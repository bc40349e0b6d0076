// The memory-bound operations past 2^31 elements, where each also checks the one before it.
#include "gpu/resident.hpp"

using namespace test;
using namespace tilemint;

namespace {

constexpr std::int64_t count = (std::int64_t{1} << 31) + 8192 * 3;

template <class T>
T element(const Buffer<T>& buffer, std::int64_t i) {
  T value{};
  copy_bytes(stream(), &value, buffer.data() + i, sizeof value);
  stream().synchronize();
  return value;
}

}  // namespace

TEST_CASE("scan, reduce, top_k and the searches are right past 2^31 elements", "[large]") {
  Buffer<std::uint32_t> numbers(stream(), count);
  const Buffer<std::uint32_t> values(stream(), 5000);
  const Buffer<std::int64_t> found(stream(), 5000);
  const Tensor x = numbers.view({count});
  numbers.fill(1);
  scan(stream(), x, x, {.exclusive = true});
  CHECK(element(numbers, count - 1) == count - 1);
  find_if(stream(), x, Expression("x != index"), found.view({}));
  CHECK(element(found, 0) == count);
  find_if(stream(), x, Expression("x >= 2147483655U"), found.view({}));
  CHECK(element(found, 0) == 2147483655);

  reduce(stream(), x, found.view({}));
  CHECK(element(found, 0) == count / 2 * (count - 1));
  reduce(stream(), x, found.view({}), {.op = "argmax"});
  CHECK(element(found, 0) == count - 1);
  const Buffer<std::int64_t> offsets(stream(),
                                     std::span<const std::int64_t>(std::array<std::int64_t, 3>{0, count - 2, count}));
  reduce(stream(), x, found.view({2}), {.offsets = offsets.view({3})});
  CHECK(element(found, 0) == (count - 2) / 2 * (count - 3));
  CHECK(element(found, 1) == 2 * count - 3);

  for (const std::int64_t k : {3, 5000}) {
    top_k(stream(), x, values.view({k}), found.view({k}));
    CHECK(element(found, k - 1) == count - k);
  }
  upper_bound(stream(), x, values.view({5000}), found.view({5000}));
  CHECK(element(found, 7) == count - 7);

  scan(stream(), numbers.view({count / 4, 4}), numbers.view({count / 4, 4}), {.op = "min"});
  CHECK(element(numbers, count - 1) == count - 4);
  scan(stream(), x, x, {.op = "min", .offsets = offsets.view({3})});
  CHECK((element(numbers, count - 3) == 0 && element(numbers, count - 1) == count - 4));
}

TEST_CASE("a sort is right past 2^31 elements", "[large]") {
  const Buffer<std::uint8_t> keys(stream(), count);
  Buffer<std::uint32_t> numbers(stream(), count);
  const Buffer<std::int64_t> found(stream(), 1);
  const Tensor x = numbers.view({count});
  numbers.fill(1);
  scan(stream(), x, x, {.exclusive = true});
  map(stream(), Expression("x % 256", {"x"}), {x}, keys.view({count}));
  sort_pairs(stream(), keys.view({count}), x, keys.view({count}), x);
  const std::string each = std::to_string(count / 256);
  find_if(stream(), x, Expression("x != index % " + each + " * 256 + index / " + each), found.view({}));
  CHECK(element(found, 0) == count);
}

TEST_CASE("map and the row operations are right past 2^31 elements, and rows", "[large]") {
  Buffer<bf16> numbers(stream(), count);
  const Buffer<std::int64_t> found(stream(), 1);
  const auto all_are = [&](double value) {
    find_if(stream(), numbers.view({count}), Expression("!(fabsf(x / value - 1) < 0.01f)", {"value"}), found.view({}),
            {.extras = std::array{Argument(value)}});
    return element(found, 0) == count;
  };
  numbers.fill(bf16(1));
  map(stream(), Expression("3 * x", {"x"}), {numbers.view({count})}, numbers.view({count}));
  CHECK((all_are(3) && !all_are(1)));
  for (const std::int64_t cols : {std::int64_t{8192}, std::int64_t{1}, count}) {
    const Tensor rows = numbers.view({count / cols, cols});
    softmax(stream(), rows, rows);
    CHECK(all_are(1 / static_cast<double>(cols)));
  }
}
