#pragma once

#include "mock_driver/mock.hpp"
#include "support/catch.hpp"
#include "tilemint/tilemint.hpp"

namespace test {

/// Makes tensors on the mock driver, and counts the launches since it was made.
class MockCall {
 public:
  tilemint::Tensor make(tilemint::Dims extents, tilemint::DType dtype = tilemint::DType::bf16) {
    const auto count = static_cast<std::size_t>(tilemint::Tensor(nullptr, dtype, extents).size());
    return buffers_.emplace_back(stream, count, size_of(dtype)).view(dtype, extents);
  }

  [[nodiscard]] std::size_t launches() const { return mock::counts().launches - earlier_launches_; }

  tilemint::Stream stream{tilemint::Device(0)};

 private:
  std::vector<tilemint::RawBuffer> buffers_;
  std::size_t earlier_launches_ = mock::counts().launches;
};

}  // namespace test
