// A linear layer with its bias and activation, from C++.
#include <cstdio>
#include <tilemint/tilemint.hpp>

int main() try {
  using tilemint::bf16;
  constexpr std::int64_t m = 512, n = 1024, k = 256;

  const tilemint::Stream stream{tilemint::Device{0}};
  tilemint::Buffer<bf16> x(stream, m * k), weights(stream, n * k), bias(stream, n), y(stream, m * n);
  x.fill(bf16(0.5F));
  weights.fill(bf16(0.25F));
  bias.fill(bf16(1.0F));

  tilemint::gemm(stream, x.view({m, k}), weights.view({n, k}).transposed(), y.view({m, n}),
                 {.bias = bias.view({n}), .activation = tilemint::Activation::relu});

  const float last = y.to_host().back();
  std::printf("y[-1, -1] = %g\n", last);
  return last == k * 0.5F * 0.25F + 1 ? 0 : 1;
} catch (const tilemint::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.status() == tilemint::Status::no_device ? 77 : 1;
}
