"""scripts/generate, on a copy of the tree with an edited schema."""

import shutil
import sys

import pytest

from support import ROOT, run

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="the generator needs tomllib")

ROWS = "src/ops/rows/schema.toml"
EPS = 'eps = { type = "float", default = 1e-5 }\n'


@pytest.fixture
def tree(tmp_path):
    for folder in ("include", "src", "python"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "unformatted").write_text("#!/bin/sh\ncat\n")
    (tmp_path / "unformatted").chmod(0o755)
    return tmp_path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def generate(tree, status):
    tools = ("--clang-format", tree / "unformatted", "--ruff", tree / "unformatted")
    return run(sys.executable, "-m", "generator", *tools, cwd=tree, status=status, PYTHONPATH=ROOT / "scripts").stderr


def test_a_new_option_reaches_every_interface_and_stops_the_build_until_it_is_read(tree):
    edit(tree / ROWS, EPS, EPS + 'shift = { type = "float", default = 0.0 }\n')
    head = "Rows Rows::describe(const LayerNormArguments& given) {"
    edit(tree / "src/ops/rows/api.cpp", head, head + "  // options.shift")
    assert "never reads the option shift of LayerNormOptions" in generate(tree, 1)
    assert "#error" in (tree / "src/ops/rows/arguments.hpp").read_text()
    edit(tree / "src/ops/rows/api.cpp", "// options.shift", "auto shift = given.options.shift;")
    generate(tree, 0)
    assert "#error" not in (tree / "src/ops/rows/arguments.hpp").read_text()
    for name, text in {
        "include/tilemint/rows.hpp": "double shift = 0;",
        "include/tilemint/c/rows.h": "double shift;",
        "src/capi/operations.cpp": ".shift = given.shift",
        "src/ops/rows/arguments.hpp": "to.value(options.shift);",
        "python/tilemint/_operations.py": "shift: float = 0.0",
        "python/tilemint/_torch_schemas.py": "shift=0.0",
    }.items():
        assert text in (tree / name).read_text(), name


def test_an_option_is_not_read_by_the_code_of_another_function(tree):
    edit(tree / ROWS, EPS, EPS + 'residual = { type = "tensor" }\n')
    assert "never reads the option residual of LayerNormOptions" in generate(tree, 1)


def test_an_edited_schema_stops_the_build(tree):
    (tree / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(copy NONE)\ninclude({ROOT}/cmake/Schemas.cmake)\n"
    )
    run("cmake", "-S", tree, "-B", tree / "build", "-G", "Ninja")
    edit(tree / ROWS, "1e-5", "1e-4")
    result = run("cmake", "--build", tree / "build", status=1)
    assert "out of date" in " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("limit = 6.0", "limit is 6.0, but must be a table"),
        ('limit = { type = "float", defualt = 1.0 }', "limit has the key defualt"),
        ('limit = { type = "real" }', "the type of limit is real"),
        ('limit = { type = "int", default = 4 }', "cannot have the default 4"),
        ('limit = { type = "float", default = "6" }', "cannot have the default '6'"),
        ('limit = { type = "float", default = inf }', "must be finite"),
        ('limit = { type = "flag", c_bits = 12 }', "must be 32 or 64"),
        ('limit = { type = "flag", doc = "*/" }', "would end its comment"),
        ('made = { type = "flag" }', "made cannot be a name"),
        ('max-value = { type = "flag" }', "max-value cannot be a name"),
        ('x = { type = "flag" }', "layer_norm has x twice"),
        ('mean = { type = "tensor", use = "write", new = { when = "asked" } }', "names asked"),
        ('mean = { type = "tensor", use = "write", new = { dtype = "int64" } }', "names int64"),
        ('rule = { type = "Epilogue" }', "needs both code and its extras"),
        ('[options.Spare]\nlimit = { type = "flag" }', 'no function has options = "Spare"'),
    ],
)
def test_a_mistake_in_a_schema_is_named(tree, line, cause):
    edit(tree / ROWS, EPS, f"{EPS}{line}\n")
    message = generate(tree, 1)
    assert message.startswith(ROWS) and cause in message
