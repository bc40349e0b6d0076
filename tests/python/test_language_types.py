"""The calls of a kernel with products compile with the types that come naturally, on GPUs and on the host."""

import pytest

import tilemint
from support import ROOT, run

SOURCE = """
#include "tile/tile.cuh"
using namespace tile;

struct paged {
  using Q = Input<bf16, 64, 64>;
  using K = Paged<Input<bf16, 64, 64, row_major, 3>>;
  static constexpr bool whole_rows = true;

  static void run(auto block, FixedRing<1, Q> queries, FixedRing<2, K> keys, FixedRing<2, K> values, Q q, K k,
                  Tensor<i32, 1> table, Index length, Output<float, 64, 64> out) {
    auto sum = zeros(block);
    RunningSoftmax softmax(block);
    const Pages pages{table, length, length / 2};
    chain(sum, load(block, queries, q.at(0, 0)), keys, values, steps(length, 64),
          [&](Index key) { return Loads{transposed(k.at(pages, key, 0)), k.at(pages, key, 0)}; },
          [&](Index key, auto scores) { return softmax.weigh(keep_before(length - key, scores * 0.125, -infinity)); });
    set_columns<0>(sum, cast<bf16>(columns<16, 16>(sum)));
    store(out.at(0, 0), sum);
  }
};

struct grouped {
  using A = Input<e4m3, 64, 128>;
  using B = Input<e4m3, 128, 64, column_major>;

  static void run(auto block, Ring<A, B> ring, A a, B b, Tensor<i64, 1> offsets, Output<float, 64, 64> c) {
    for (const auto [at, end] : grouped_tiles(block, offsets, c.rows(), c.cols())) {
      auto sum = zeros(block);
      const Index row = at.row, col = at.col;
      accumulate(sum, ring, steps(a.cols(), 128), [&](Index k) { return Loads{a.at(row, k), b.at(k, col)}; },
                 [&](Index) { return Scales{full<0, 1>(block, 2.0F), 0.5}; });
      store(c.slice(0, 0, end).at(row, col), sum);
    }
  }
};
"""

ON_HOST = """
#include <cstdint>
void call(Tensor<const bf16> q, Tensor<const bf16, 3> k, Tensor<i32, 1> table, Tensor<const e4m3> a,
          std::int64_t* offsets, Tensor<float> out) {
  host::launch<paged>(q, k, table, 64, out);
  host::launch<grouped>(a, a, host::tensor(offsets, 2), out);
}
"""


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("name", ["paged", "grouped"])
def test_they_compile_for_a_gpu_without_a_warning(name, target):
    log = tilemint.Template(SOURCE).instantiate(name).compile(target).log
    assert "warning" not in log.replace("tile warning: a double scalar", "")  # those are there on purpose


def test_they_compile_on_the_host_without_a_warning(tmp_path):
    (tmp_path / "host.cpp").write_text(SOURCE + ON_HOST)
    options = "-std=c++20", "-Wall", "-fsyntax-only", "-I", ROOT / "kernels_templates"
    assert run("c++", *options, tmp_path / "host.cpp").stderr == ""
