// What an operation's reference is made of: random tensors, and measures of error.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "tilemint/problem.hpp"

namespace tilemint::dispatch {

/// Elements on the device, with a copy on the host.
class Sample {
 public:
  /// It starts poisoned: filled with NaN, which an output must then lose.
  Sample(StreamRef stream, DType dtype, std::int64_t count);

  void poison();
  /// Fills it with values that are near normally distributed, and depend only on the seed.
  void randomize(std::uint64_t seed, double deviation);
  /// Sets each element from its number.
  void assign(const std::function<double(std::int64_t)>& value_at, std::int64_t count);
  /// The same through a function that writes all the bytes.
  void assign_bytes(const std::function<void(std::span<std::byte>)>& write);
  /// Waits for the stream, and refreshes the copy on the host.
  void download();

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(device_.data()); }
  /// The host's copy.
  [[nodiscard]] std::span<const std::byte> bytes() const { return host_; }
  /// The element `offset` elements after a device address in this sample, as the host's copy has it.
  [[nodiscard]] double at(const void* address, std::int64_t offset) const;
  /// How many elements of the host's copy have lost their first NaN.
  [[nodiscard]] std::int64_t count_written() const;

 private:
  DType dtype_;
  RawBuffer device_;
  std::vector<std::byte> host_;
};

/// A Sample that is seen as a matrix. Its rows are dense if that gives them the wanted alignment.
class SampleRows : public Sample {
 public:
  /// With a seed it is random, and without one poisoned.
  SampleRows(StreamRef stream, DType dtype, std::int64_t rows, std::int64_t cols, bool aligned, std::uint64_t seed = 0);

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  /// The first row, with one dimension.
  [[nodiscard]] Tensor row() const { return {tensor_.data(), tensor_.dtype(), {tensor_.extent(1)}}; }

  /// The elements of one with a single row, in another shape.
  [[nodiscard]] Tensor reshaped(Dims extents) const { return {tensor_.data(), tensor_.dtype(), extents}; }

  /// As the host's copy has them.
  double operator()(std::int64_t row, std::int64_t col) const {
    return at(tensor_.data(), row * tensor_.stride(0) + col);
  }
  [[nodiscard]] std::vector<double> values(std::int64_t row) const;

 private:
  Tensor tensor_;
};

/// The base of an operation's Reference, which is made from a problem and a stream, and adds:
///
///   with_arguments(f)    Calls f with the arguments of a call that has that problem.
///   error(thorough)      The largest among the downloaded results, as a fraction of what rounding allows.
class SampleCall {
 public:
  explicit SampleCall(StreamRef stream) : stream(stream) {}

  void poison();
  void download();
  /// The trial has no flop yet, and the bytes of all the tensors.
  void count_work(Trial& /*trial*/) const {}

 protected:
  SampleRows& input(DType dtype, std::int64_t rows, std::int64_t cols, bool aligned = true);
  SampleRows& output(DType dtype, std::int64_t rows, std::int64_t cols, bool aligned = true);
  void add_output(Sample& sample) { outputs_.push_back(&sample); }
  /// For a user's code: a number without extents, and otherwise a tensor. All their values are 1.
  void add_extra(DType dtype, Dims extents = {});
  [[nodiscard]] std::span<const Argument> extras() const { return extras_; }

  StreamRef stream;

 private:
  std::deque<SampleRows> rows_;
  std::vector<Sample*> outputs_;
  std::deque<RawBuffer> extra_memory_;
  std::deque<Tensor> extra_tensors_;
  std::vector<Argument> extras_;
};

/// Half a unit in the last place, relative to the value.
constexpr double rounding_of(DType dtype) {
  return dtype == DType::bf16 ? 0x1p-8 : dtype == DType::f16 ? 0x1p-11 : dtype == DType::f64 ? 0x1p-53 : 0x1p-24;
}

/// As a fraction of what is allowed: `slack` for the arithmetic, and then the rounding to `dtype`.
double error_of(double got, double exact, double slack, DType dtype);
/// Like error_of(), for arithmetic of any precision: all of its error is in `slack`.
double strict_error_of(double got, double exact, double slack, DType dtype);

/// The same for a value of e4m3, e5m2 or i8 with its scale. It may be half a step off, of the coarsest that are there.
double quantized_error(double got, double scale, double exact, double slack, DType dtype);

/// The value as an element of that type holds it.
double rounded(DType dtype, double value);

/// The greater of two errors. NaN counts as infinity.
double worse(double first, double second);

inline double bytes_of(const Tensor& tensor) {
  return static_cast<double>(tensor.size()) * static_cast<double>(size_of(tensor.dtype()));
}

/// Where a segment begins, among so many of nearly equal lengths.
inline std::int64_t even_offset(std::int64_t elements, std::int64_t segments, std::int64_t segment) {
  return static_cast<std::int64_t>(static_cast<long double>(elements) * segment / std::max<std::int64_t>(segments, 1));
}

using Point = std::array<std::int64_t, 3>;

/// The worst of error_at() over the corners of a box, and `count` more points in it; 0 if it is empty.
double worst_error(const Point& extents, int count, const std::function<double(const Point&)>& error_at);

/// The worst of error_in() over the first and last rows, and as many others as make a few million elements.
double worst_of_rows(std::int64_t rows, std::int64_t cols, const std::function<double(std::int64_t)>& error_in);

/// Makes a first call, asks `check` for its error, and times more calls. It leaves the flop and bytes at 0.
Trial time_and_check(StreamRef stream, const std::function<void()>& call, const std::function<double()>& check);

}  // namespace tilemint::dispatch
