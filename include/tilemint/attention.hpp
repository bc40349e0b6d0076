#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// The user's own treatment of scores, as two C++ expressions, of which one may be empty. `score` gives a float to use
/// in place of each score, and `mask` whether the query sees the key. Both may use `score` (a float); the ints `batch`,
/// `head`, `query`, `key`, `query_length` and `key_length`; and each extra by its name.
/// Making one is cheap, copies are free, and equal ones share their kernels.
class TILEMINT_API Scoring {
 public:
  explicit Scoring(std::string_view score, std::string_view mask = {}, const std::vector<std::string>& extra_names = {},
                   const CodeOptions& options = {});

 private:
  friend struct detail::Access;

  const detail::UserCode* state_;
};

/// A score is scale * (query . key), then capped, then given to the Scoring. In each sequence, the last query has the
/// position of the last key. Offsets, lengths and tables are i32 on the device, and the host never reads them.
/// Bad ones give NaN, and the next call or wait on the device throws.
struct AttentionOptions {
  std::optional<double> scale{};  ///< 1 / sqrt(dim) by default.
  bool causal = false;            ///< A query sees no key after its position.
  std::int64_t window = 0;        ///< Unless it is 0, a query sees only keys less than this far from its position.
  double soft_cap = 0;            ///< Unless it is 0, a score becomes soft_cap * tanh(score / soft_cap).
  std::optional<Scoring> scoring{};
  std::span<const Argument> extras{};  ///< A number or a tensor for each name of the Scoring.

  std::optional<Tensor> lse{};  ///< Gets each query's log-sum-exp: f32, with the extents of out but its last.

  std::optional<Tensor> query_offsets{};  ///< [batch + 1]. Then q and out are [tokens, heads, dim].
  std::optional<Tensor> key_offsets{};    ///< [batch + 1]. Then k and v are [tokens, kv_heads, dim].
  std::optional<Tensor> key_lengths{};    ///< [batch]: how many of its keys each sequence uses.
  std::optional<Tensor> page_table{};     ///< [batch, any]. Then k and v are [pages, kv_heads, page, dim].
  Scratch scratch{};

  bool zero_outside = false;       ///< With query_offsets, the rows of out that no sequence has get zeros.
  bool clear_lse_outside = false;  ///< Those of lse get minus infinity.
};

/// Queues out = softmax(scores) * v. q and out are [batch, heads, queries, dim], and k and v are
/// [batch, kv_heads, keys, dim], with any strides. A query that sees no key gets zeros. See docs/attention.md.
TILEMINT_API void attention(StreamRef stream, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                            const AttentionOptions& options = {});

/// The Problem of that call, which can be prepared and asked for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem attention_problem(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                                       const AttentionOptions& options = {});

/// Joins the results of the same queries over separate sets of keys into their result over all of them.
/// `outs` and `lses` are those results, stacked along a first dimension.
TILEMINT_API void merge_attention(StreamRef stream, const Tensor& outs, const Tensor& lses, const Tensor& out,
                                  const std::optional<Tensor>& lse = {});

struct AppendOptions {
  std::optional<Tensor> offsets{};     ///< [batch + 1]. Then k and v are [tokens, kv_heads, dim].
  std::optional<Tensor> page_table{};  ///< [batch, any]. Then the caches are [pages, kv_heads, page, dim].
};

/// Writes k and v, [batch, kv_heads, tokens, dim], into caches of [batch, kv_heads, any, dim] as the last tokens of
/// their sequences. So `key_lengths` counts them already, as attention() will need it to.
TILEMINT_API void append_kv(StreamRef stream, const Tensor& k, const Tensor& v, const Tensor& k_cache,
                            const Tensor& v_cache, const Tensor& key_lengths, const AppendOptions& options = {});

}  // namespace tilemint
