#include "dispatch/sample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "base/integers.hpp"
#include "base/stopwatch.hpp"
#include "base/tensor/dtype.hpp"
#include "tilemint/event.hpp"

namespace tilemint::dispatch {
namespace {

/// The median of the GPU's time for one call, in milliseconds.
double time_calls(StreamRef stream, const std::function<void()>& call) {
  Event start(stream.device());
  Event end(stream.device());
  const auto time = [&](int calls) {
    start.record(stream);
    for (int i = 0; i < calls; ++i) call();
    end.record(stream);
    return end.since(start).count() / calls;
  };
  const int calls = static_cast<int>(std::clamp(2.0 / std::max(time(1), 1e-3), 1.0, 200.0));
  std::array<double, 7> times{};
  std::ranges::generate(times, [&] { return time(calls); });
  std::ranges::sort(times);
  return times[times.size() / 2];
}

std::int64_t pitch_of(DType dtype, std::int64_t cols, bool aligned) {
  return aligned ? round_up(cols, 16 / static_cast<std::int64_t>(size_of(dtype))) : cols;
}

}  // namespace

Sample::Sample(StreamRef stream, DType dtype, std::int64_t count)
    : dtype_(dtype), device_(stream, static_cast<std::size_t>(count), size_of(dtype)), host_(device_.bytes()) {
  poison();
}

void Sample::poison() {
  constexpr std::uint8_t ones = 0xFF;
  fill_bytes(device_.stream(), device_.data(), device_.bytes(), &ones, 1);
}

void Sample::randomize(std::uint64_t seed, double deviation) {
  // Drawing and rounding each element afresh would take longer than everything else, so they come from a pool.
  constexpr std::size_t pool_size = 1 << 16;
  const std::size_t size = size_of(dtype_);
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal(0, deviation);
  std::vector<std::byte> pool(pool_size * size);
  const bool is_unsigned = is_integer(dtype_) && !is_signed_integer(dtype_);
  for (std::size_t at = 0; at < pool.size(); at += size) {
    const double value = normal(random);
    // Sums of even bytes' products are never the -1 of a poisoned element.
    write_number(dtype_, &pool[at],
                 dtype_ == DType::boolean ? std::max(value, 0.0)
                 : is_unsigned            ? std::abs(value)
                 : dtype_ == DType::i8    ? 2 * std::trunc(value / 2)
                                          : value);
  }
  // A large sample takes them in runs.
  const std::size_t run = host_.size() > std::size_t{8} << 20 ? 29 * size : size;
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i * run < host_.size(); ++i, bits /= pool_size) {
    if (i % 4 == 0) bits = random();
    const std::size_t from = std::min(bits % pool_size * size, pool.size() - run);
    std::memcpy(&host_[i * run], &pool[from], std::min(run, host_.size() - i * run));
  }
  device_.copy_from(host_.data(), host_.size());
}

void Sample::assign(const std::function<double(std::int64_t)>& value_at, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) write_number(dtype_, &host_.at(i * size_of(dtype_)), value_at(i));
  device_.copy_from(host_.data(), host_.size());
}

void Sample::assign_bytes(const std::function<void(std::span<std::byte>)>& write) {
  write(host_);
  device_.copy_from(host_.data(), host_.size());
}

void Sample::download() {
  copy_bytes(device_.stream(), host_.data(), device_.data(), host_.size());
  device_.stream().synchronize();
}

double Sample::at(const void* address, std::int64_t offset) const {
  const std::int64_t byte =
      static_cast<const std::byte*>(address) - data() + offset * static_cast<std::int64_t>(size_of(dtype_));
  return read_number(dtype_, &host_.at(static_cast<std::size_t>(byte)));
}

std::int64_t Sample::count_written() const {
  const std::size_t size = size_of(dtype_);
  std::int64_t count = 0;
  // No float that a kernel writes has ones in both of its top bytes, and no even integer in its lowest too.
  if (size == 1) return std::ssize(host_) - std::ranges::count(host_, std::byte{0xFF});
  for (std::size_t end = size; end <= host_.size(); end += size)
    count +=
        (host_[end - 1] & host_[end - 2] & host_[is_integer(dtype_) ? end - size : end - 1]) != std::byte{0xFF} ? 1 : 0;
  return count;
}

SampleRows::SampleRows(StreamRef stream, DType dtype, std::int64_t rows, std::int64_t cols, bool aligned,
                       std::uint64_t seed)
    : Sample(stream, dtype, rows * pitch_of(dtype, cols, aligned) + 1),
      tensor_(data() + (aligned || (rows > 1 && pitch_of(dtype, cols, true) != cols) ? 0 : size_of(dtype)), dtype,
              {rows, cols}, {pitch_of(dtype, cols, aligned), 1}) {
  if (seed != 0) randomize(seed, is_float(dtype) ? 1 : 1000);
}

std::vector<double> SampleRows::values(std::int64_t row) const {
  std::vector<double> all(static_cast<std::size_t>(tensor_.extent(1)));
  for (std::int64_t col = 0; col < tensor_.extent(1); ++col) all[col] = (*this)(row, col);
  return all;
}

SampleRows& SampleCall::input(DType dtype, std::int64_t rows, std::int64_t cols, bool aligned) {
  return rows_.emplace_back(stream, dtype, rows, cols, aligned, rows_.size() + 1);
}

SampleRows& SampleCall::output(DType dtype, std::int64_t rows, std::int64_t cols, bool aligned) {
  SampleRows& sample = rows_.emplace_back(stream, dtype, rows, cols, aligned);
  add_output(sample);
  return sample;
}

void SampleCall::poison() {
  for (Sample* const sample : outputs_) sample->poison();
}

void SampleCall::download() {
  for (Sample* const sample : outputs_) sample->download();
}

void SampleCall::add_extra(DType dtype, Dims extents) {
  if (extents.empty()) return extras_.push_back(is_float(dtype) ? Argument(1.0) : Argument(1));
  const auto count = static_cast<std::size_t>(Tensor(nullptr, dtype, extents).size());
  const RawBuffer& memory = extra_memory_.emplace_back(stream, count, size_of(dtype));
  std::uint64_t one = 0;
  write_number(dtype, &one, 1);
  fill_bytes(stream, memory.data(), count, &one, size_of(dtype));
  extras_.emplace_back(extra_tensors_.emplace_back(memory.view(dtype, extents)));
}

double error_of(double got, double exact, double slack, DType dtype) {
  return std::abs(got - exact) / (slack + (std::abs(exact) + slack) * (rounding_of(dtype) + 0x1p-23) + 0x1p-24);
}

double worst_of_rows(std::int64_t rows, std::int64_t cols, const std::function<double(std::int64_t)>& error_in) {
  const std::int64_t count = std::min(rows, 2 + (1 << 22) / (cols + 64));
  double worst = 0;
  for (std::int64_t i = 0; i < count; ++i)
    worst = worse(worst, error_in(count == 1 ? 0 : i * (rows - 1) / (count - 1)));
  return worst;
}

double strict_error_of(double got, double exact, double slack, DType dtype) {
  if (got == exact || (std::isinf(got) && got == rounded(dtype, exact))) return 0;
  const double subnormal = dtype == DType::f16 ? 0x1p-25 : 0;
  return std::abs(got - exact) / (slack + (std::abs(exact) + slack) * rounding_of(dtype) + subnormal);
}

double quantized_error(double got, double scale, double exact, double slack, DType dtype) {
  const double size = std::abs(exact / scale);
  const double step = dtype == DType::i8     ? 1
                      : dtype == DType::e4m3 ? std::max(size / 8, 0x1p-9)
                                             : std::max(size / 4, 0x1p-16);
  return worse(0, std::abs(got - exact / scale) / (step / 2 + size * 0x1p-22 + slack / scale));
}

double rounded(DType dtype, double value) {
  std::uint64_t element = 0;
  write_number(dtype, &element, value);
  return read_number(dtype, &element);
}

double worse(double first, double second) {
  return std::isnan(first) || std::isnan(second) ? HUGE_VAL : std::max(first, second);
}

double worst_error(const Point& extents, int count, const std::function<double(const Point&)>& error_at) {
  if (std::ranges::min(extents) == 0) return 0;
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp): a trial is repeatable
  double worst = 0;
  for (int i = 0; i < count + 8; ++i) {
    const auto pick = [&](int d) {
      return i < 8 ? (i >> d & 1) * (extents[d] - 1)
                   : static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(extents[d]));
    };
    worst = worse(worst, error_at({pick(0), pick(1), pick(2)}));
  }
  return worst;
}

Trial time_and_check(StreamRef stream, const std::function<void()>& call, const std::function<double()>& check) {
  stream.synchronize();
  const Stopwatch stopwatch;
  call();
  stream.synchronize();

  Trial trial;
  trial.first_call_milliseconds = stopwatch.milliseconds();
  trial.error = check();
  trial.passed = trial.error <= 1;
  trial.milliseconds = time_calls(stream, call);
  return trial;
}

}  // namespace tilemint::dispatch
