#include "tilemint/weight_layout.hpp"

#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

tilemint_status tilemint_weight_layout_encode(const tilemint_weight_layout* layout, int64_t* code, int64_t* bytes) {
  return guarded([&] {
    const auto given = read_options(&required(layout, "layout"), "tilemint_weight_layout");
    if (given.format < 0 || given.format > TILEMINT_WEIGHTS_NVFP4)
      refuse("{} is not a format of weights", given.format);
    const WeightLayout own{static_cast<WeightFormat>(given.format),
                           given.n,
                           given.k,
                           given.group,
                           given.has_zeros != 0,
                           given.permuted != 0};
    std::tie(required(code, "code"), required(bytes, "bytes")) = std::pair(own.code(), own.bytes());
  });
}

tilemint_status tilemint_weight_layout_decode(int64_t code, tilemint_weight_layout* layout) {
  return guarded([&] {
    const WeightLayout own = WeightLayout::from_code(code);
    write_result(
        required(layout, "layout"),
        {0, static_cast<int64_t>(own.format), own.n, own.k, own.group, own.has_zeros ? 1 : 0, own.permuted ? 1 : 0},
        "tilemint_weight_layout");
  });
}
