// The option `check`, which turns LAPACK's statuses into errors.
#include "base/tensor/overlap.hpp"
#include "linalg/config.cuh"
#include "ops/linalg/linalg.hpp"
#include "tilemint/buffer.hpp"

namespace tilemint::ops {
namespace {

std::string meaning_of(std::string_view name, int status) {
  if (status == kernels::status_not_finite) return "holds a NaN or an infinity";
  if (name == "cholesky")
    return fmt::format("is not positive definite, or not finite: its leading minor of order {} fails", status);
  return fmt::format("is singular: element {} of {} diagonal, counted from 1, is zero", status,
                     name == "lu_factor" ? "U's" : "its");
}

/// In the order of their indices, whatever their strides.
std::vector<std::int32_t> read_statuses(StreamRef stream, const Tensor& info) {
  const ByteRange range = byte_range(info);
  std::vector<std::int32_t> words(static_cast<std::size_t>(range.end - range.begin) / 4);
  copy_bytes(stream, words.data(), static_cast<const std::byte*>(info.data()) + range.begin, 4 * words.size());
  stream.synchronize();
  std::vector<std::int32_t> statuses;
  for (std::int64_t number = 0; number < info.size(); ++number) {
    std::int64_t offset = -range.begin / 4;
    std::int64_t rest = number;
    for (int d = info.rank() - 1; d >= 0; rest /= info.extent(d--)) offset += rest % info.extent(d) * info.stride(d);
    statuses.push_back(words[offset]);
  }
  return statuses;
}

}  // namespace

void run_and_check(StreamRef stream, std::string_view name, const Tensor& matrices, const std::optional<Tensor>& info,
                   bool check, const std::function<void(const std::optional<Tensor>&)>& call) {
  if (!check) return call(info);
  if (stream.is_capturing())
    refuse("{}: check waits for the GPU, which a capture cannot; turn it off, and read info after the replay", name);
  const Dims batch = matrices.extents().first(std::max(matrices.rank() - 2, 0));
  const Buffer<std::int32_t> own(stream,
                                 info ? 0 : static_cast<std::size_t>(Tensor(nullptr, DType::i32, batch).size()));
  const Tensor written = info ? *info : own.view(batch);
  call(written);
  if (written.size() == 0) return;
  const std::vector<std::int32_t> statuses = read_statuses(stream, written);
  const auto bad = std::ranges::find_if(statuses, [](std::int32_t status) { return status != 0; });
  if (bad == statuses.end()) return;
  fail(Status::bad_matrix, "{}: {} {}", name,
       batch.empty() ? "the matrix" : fmt::format("matrix {} of the batch", bad - statuses.begin()),
       meaning_of(name, *bad));
}

}  // namespace tilemint::ops
