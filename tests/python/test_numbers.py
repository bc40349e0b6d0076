"""The types of new results and of callers' numbers, and what is refused in place of a wrong value."""

import math

import pytest

import tilemint
from mock_driver import counts, refused

pytestmark = pytest.mark.mock_driver


def buffers(*dtypes, shape=(64,)):
    return [tilemint.Buffer(shape, dtype) for dtype in dtypes]


def test_sums_and_products_of_integers_have_64_bits():
    signed, unsigned, real = buffers("int32", "uint32", "float32")
    offsets = tilemint.Buffer((3,), "int32")
    for fold in (tilemint.reduce, tilemint.scan):
        assert fold(signed).dtype == fold(signed, offsets=offsets).dtype == "int64"
        assert fold(signed, tilemint.Operator("a * b", 1)).dtype == "int64"
        assert fold(unsigned).dtype == "uint64"
        assert fold(signed, "max").dtype == fold(signed, out_dtype="int32").dtype == "int32"
        assert fold(unsigned, tilemint.Operator("a ^ b", 0)).dtype == "uint32"
        assert fold(real).dtype == "float32"


def test_a_transform_that_gives_floats_needs_a_chosen_type_on_integers():
    x, offsets = tilemint.Buffer((64,), "int32"), tilemint.Buffer((3,), "int32")
    halves = tilemint.Operator("sum", transform="x * by", extra_names=["by"])
    for fold, options in ((tilemint.reduce, {}), (tilemint.reduce, {"offsets": offsets}), (tilemint.scan, {})):
        with refused("the terms are floats, which a result of i64 cannot hold.*out_dtype"):
            fold(x, halves, extras={"by": 0.5}, **options)
        assert fold(x, halves, extras={"by": 2}, **options).dtype == "int64"
    assert tilemint.reduce(x, halves, extras={"by": 0.5}, out_dtype="int64").dtype == "int64"
    assert tilemint.reduce(x, tilemint.Operator("argmin", transform="x * 0.5f")).dtype == "int64"


def test_map_refuses_a_default_type_that_cannot_hold_the_expression():
    m, byte, i, long, x = buffers("bool", "uint8", "int32", "int64", "float32")
    before = counts().launches
    for cause, text, operands in [
        ("a float, which a result of bool", "m ? x : 0.0f", {"m": m, "x": x}),
        ("a float, which a result of i32", "i * x", {"i": i, "x": x}),
        ("a float, which a result of i64", "i * s", {"i": long, "s": 0.5}),
        ("a wider integer, which a result of bool", "m ? i : 0", {"m": m, "i": i}),
        ("a wider integer, which a result of bool", "m * n", {"m": m, "n": 3}),
        ("a wider integer, which a result of bool", "m ? 1 : -1", {"m": m}),
        ("a wider integer, which a result of bool", "-1 * m  // negated", {"m": m}),
        ("a wider integer, which a result of u8", "a + i", {"a": byte, "i": i}),
        ("a wider integer, which a result of u8", "max(a, i)", {"a": byte, "i": i}),
        ("a wider integer, which a result of i32", "[&] { return i + j; }()", {"i": i, "j": long}),
    ]:
        with refused(f"the expression gives {cause} cannot hold.*out_dtype"):
            tilemint.map(text, **operands)
    assert counts().launches == before
    assert tilemint.map("m ? x : 0.0f", m=m, x=x, out_dtype="float32").dtype == "float32"
    assert tilemint.map("i * x", i=i, x=x, out_dtype="int32").dtype == "int32"
    assert tilemint.map("i * x", i=i, x=x, out=i) is i


def test_map_keeps_the_first_type_where_that_holds_the_expression():
    m, byte, i, long, half, x = buffers("bool", "uint8", "int32", "int64", "bfloat16", "float32")
    for text, operands in [
        ("a > 0", {"a": x}),
        ("x * m", {"x": x, "m": m}),
        ("h * x", {"h": half, "x": x}),
        ("a & b", {"a": m, "b": m}),
        ("m & (i > 5) | (x < 1e-5f + .25 + 1e+3)", {"m": m, "i": i, "x": x}),
        ("m ? 1 : 0", {"m": m}),
        ("i * n + 1", {"i": i, "n": 3}),
        ("i > t", {"i": i, "t": 0.5}),
        ("j < n ? a + n : 0", {"a": byte, "j": long, "n": 5}),
        ("a * (i > 0)", {"a": byte, "i": i}),
    ]:
        assert tilemint.map(text, **operands).dtype == next(iter(operands.values())).dtype, text


def has_type(name):
    """An expression of the number t that compiles only if t has this type."""
    return tilemint.Expression(
        "check(t)", ["t"], definitions=f"bool check({name}) {{ return true; }} bool check(auto) = delete;"
    )


def test_a_number_is_a_double_where_a_float_would_change_it_or_the_integers_beside_it():
    i, long, x = buffers("int32", "int64", "float32")
    before = counts().launches
    for tensor, number, name in [
        (long, 16777216.0, "double"),
        (i, 0.5, "double"),
        (x, 1e300, "double"),
        (x, 1e-50, "double"),
        (x, 0.1, "float"),
        (x, 1e11, "float"),
        (x, math.inf, "float"),
    ]:
        tilemint.find_if(tensor, has_type(name), extras={"t": number})
    assert counts().launches == before + 2 * 7
    for number, size in ((0.1, 4), (-1e30, 4), (16777217.0, 8), (2.9999999999, 8)):
        check = f"template <class T> T sized(T t) {{ static_assert(sizeof t == {size}); return t; }}"
        mixed = tilemint.Expression("i > sized(t) ? x : 0", ["x", "i", "t"], definitions=check)
        assert tilemint.map(mixed, x=x, i=i, t=number).dtype == "float32"
    with refused(r"t is the float 1.7e\+18, .* pass an integer"):
        tilemint.find_if(long, "x > t", extras={"t": 1.7e18})


def test_a_number_beyond_f32_is_refused_where_the_work_is_in_f32():
    x, wide = buffers("float32", "float64", shape=(8, 8))
    scaled = tilemint.Epilogue("value * by", ["by"])
    for number, text in ((1e-50, "1e-50"), (1e-44, "1e-44"), (1e300, r"1e\+300")):
        for name, call in [
            ("eps", lambda x, number: tilemint.rms_norm(x, eps=number)),
            ("eps", lambda x, number: tilemint.layer_norm(x, eps=number)),
            ("alpha", lambda x, number: tilemint.gemm(x, x, alpha=number)),
            ("beta", lambda x, number: tilemint.gemm(x, x, c=x, beta=number)),
            ("by", lambda x, number: tilemint.gemm(x, x, epilogue=scaled, extras={"by": number})),
        ]:
            with refused(f"{name} is {text}, but the work is in f32"):
                call(x, number)
            assert call(wide, number).dtype == "float64"
    for eps in (0, 1e-38):
        assert tilemint.rms_norm(x, eps=eps).dtype == "float32"


def test_c_needs_a_beta():
    x, stack, offsets = (
        tilemint.Buffer((8, 8), "float32"),
        tilemint.Buffer((2, 8, 8), "float32"),
        *buffers("int32", shape=(3,)),
    )
    for call in (tilemint.gemm, tilemint.prepare_gemm):
        with refused("there is a c, but no beta"):
            call(x, x, c=x)
    with refused("there is a c, but no beta"):
        tilemint.grouped_gemm(x, stack, offsets, c=x)
    assert tilemint.gemm(x, x, c=offsets, beta=0).shape == (8, 8)


def test_a_long_product_of_int8_is_refused_only_into_int32():
    a, b = tilemint.Buffer((8, 2**17), "int8"), tilemint.Buffer((2**17, 8), "int8")
    assert tilemint.gemm(a, b).dtype == "int64"
    with refused("k is 131072, but an out of i32 holds every sum only up to a k of 131071"):
        tilemint.gemm(a, b, out_dtype="int32")
    assert (
        tilemint.gemm(tilemint.Buffer((8, 2**17 - 1), "int8"), tilemint.Buffer((2**17 - 1, 8), "int8")).dtype == "int32"
    )


def test_a_new_result_is_written_even_if_there_are_no_groups_or_no_matrices():
    a, b, offsets = (
        tilemint.Buffer((8, 8), "float32"),
        tilemint.Buffer((0, 8, 8), "float32"),
        *buffers("int32", shape=(1,)),
    )
    before = counts().launches
    own = tilemint.grouped_gemm(a, b, offsets)
    assert counts().launches == before + 1
    tilemint.grouped_gemm(a, b, offsets, out=own)
    assert counts().launches == before + 1
    assert tilemint.quantize(b)[1].shape == ()
    assert counts().launches == before + 2
