"""The operators on DTensors."""

import importlib

from support import NO_GPU, ROOT, python


def test_each_rule_is_that_of_an_operator(torch):
    operators = {declaration.name for declaration in importlib.import_module("tilemint.torch").OPERATORS}
    without = operators ^ importlib.import_module("tilemint._sharding_rules").RULES.keys()
    assert {
        name.removesuffix("_with_info") for name in without if not ("_backward" in name or "cross_entropy" in name)
    } == {
        *("cholesky", "lu_factor", "qr", "geqrf", "solve_triangular", "cholesky_solve", "lu_solve", "ormqr"),
        "sort_pairs",
        "find_if",
        "lower_bound",
        "upper_bound",
        "sample",
        "sample_with_logprobs",
    }


def test_sharded_calls_agree_with_whole_ones_on_four_ranks(torch, tmp_path):
    assert python(ROOT / "tests/python/sharded_ranks.py", tmp_path / "rendezvous", **NO_GPU).returncode == 0
