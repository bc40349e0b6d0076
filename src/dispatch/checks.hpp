// Checks and views that operations share. `call` and the tensors' names are for messages.
#pragma once

#include <optional>

#include "base/fail.hpp"
#include "base/tensor/dtype.hpp"
#include "dispatch/fields.hpp"
#include "tilemint/tensor.hpp"

namespace tilemint::dispatch {

inline const Tensor* or_null(const std::optional<Tensor>& tensor) { return tensor ? &*tensor : nullptr; }

/// One of a call's tensors, with its name. It may be left out.
struct Named {
  Named(std::string_view name, const Tensor& tensor) : name(name), tensor(&tensor) {}
  Named(std::string_view name, const Tensor* tensor) : name(name), tensor(tensor) {}
  Named(std::string_view name, const std::optional<Tensor>& tensor) : name(name), tensor(or_null(tensor)) {}

  std::string_view name;
  const Tensor* tensor;
};

/// Gathers what is wrong with a call, so that one error names it all.
class Refusals {
 public:
  explicit Refusals(std::string_view call) : call_(call) {}

  /// False if f() refuses, which is then kept for raise().
  template <class F>
  bool check(F f) {
    try {
      f();
      return true;
    } catch (const Error& error) {
      if (error.status() != Status::invalid_argument) throw;
      keep(error.what());
      return false;
    }
  }
  template <class... Values>
  void unless(bool holds, fmt::format_string<const Values&...> format, const Values&... values) {
    if (!holds) keep(fmt::format(format, values...));
  }
  void raise() const;

 private:
  void keep(std::string_view message);

  std::string_view call_;
  std::string messages_;
};

/// `layout` lists the dimensions, as in "[batch, heads, queries, dim]".
void check_rank(std::string_view call, const Named& tensor, int rank, std::string_view layout);
void check_has_rows(std::string_view call, const Named& tensor);
/// The extents of `tensor` must be those of `model`, without its first `dropped_first` and last `dropped_last`.
void check_extents(std::string_view call, const Named& tensor, const Named& model, int dropped_first = 0,
                   int dropped_last = 0);
/// Both have rows, and only the lengths of those may differ.
void check_same_rows(std::string_view call, const Named& first, const Named& second);
/// Unless it is left out, it must have the extents and the type of the tensor that it is of, which must be there.
void check_gradient(std::string_view call, const Named& gradient, const Named& of);
/// Refuses a problem of more elements than any memory holds.
void check_size(std::string_view call, std::int64_t rows, std::int64_t cols);

void check_type(std::string_view call, const Named& tensor, DType dtype);
/// A float of 16 bits or more, an integer or bool.
void check_number_type(std::string_view call, std::string_view name, DType dtype);
/// i64, or i32 if that holds `greatest`.
void check_index_type(std::string_view call, std::string_view name, DType dtype, std::int64_t greatest);

/// Refuses a number that overflows or underflows in a kernel that works in f32.
void check_f32(std::string_view call, std::string_view name, double value);

/// The extent, counting from the end, as broadcasting sees it.
inline std::int64_t extent_from_end(const Tensor& tensor, int back) {
  return back <= tensor.rank() ? tensor.extent(-back) : 1;
}

/// The same elements with a new dimension of extent 1 at `dimension`.
Tensor unsqueezed(const Tensor& tensor, int dimension);
/// The tensor with these extents, of which it may lack the first or have 1 for any.
Tensor broadcast_to(const Tensor& tensor, Dims extents);
/// What a kernel gets in place of a tensor that the call leaves out.
const Tensor& absent(int rank);
inline const Tensor& or_absent(const std::optional<Tensor>& tensor, int rank) {
  return tensor ? *tensor : absent(rank);
}

/// The field `unaligned`. Aligned rows are dense and start at multiples of 16 bytes, as dense ones usually do.
void aligned_field(Fields& fields, bool& aligned, std::int64_t rows, std::int64_t cols, DType dtype);

/// Checks the ranks of some elements and of the offsets that cut them into segments.
std::int64_t count_segments(std::string_view call, const Named& elements, const Tensor& offsets);
/// The fields of rows or of segments. There are -1 `segments` if there are no offsets.
void segment_fields(Fields& line, std::int64_t& rows, std::int64_t& cols, std::int64_t& segments, DType& offsets);

}  // namespace tilemint::dispatch
