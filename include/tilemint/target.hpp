#pragma once

#include <string>
#include <string_view>

#include "tilemint/export.h"

namespace tilemint {

/// What plans and compiles need to know of a GPU. It is a plain value, so neither needs one to be present.
struct TILEMINT_API Target {
  int capability = 0;      ///< 90 for compute capability 9.0.
  int sm_count = 0;        ///< The multiprocessors that the work may use.
  int shared_bytes = 0;    ///< The most shared memory that one block can have.
  int cluster_blocks = 8;  ///< The largest cluster size, where there are clusters. It is less on some partitions.
  bool is_family =
      false;  ///< From sm_100 on: the code is for the later GPUs of its major version too, as in "sm_100f".

  /// "sm_80", "sm_90a", "sm_100f" and so on, standing for the best-known card of that kind. "sm_90a:114" is such a card
  /// with 114 multiprocessors.
  static Target named(std::string_view name);

  [[nodiscard]] std::string name() const;

  bool operator==(const Target&) const = default;
};

}  // namespace tilemint
