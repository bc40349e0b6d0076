"""Who may include whom; see docs/architecture.md."""

import ast
import graphlib
import re

import pytest

from support import ROOT

BELOW_RUNTIME = {"base", "cache", "compiler", "driver"}
USES = {
    "base": set(),
    "cache": {"base"},
    "compiler": {"base"},
    "driver": {"base"},
    "runtime": BELOW_RUNTIME,
    "dispatch": BELOW_RUNTIME | {"runtime"},
    "ops": BELOW_RUNTIME | {"runtime", "dispatch"},
    "workloads": BELOW_RUNTIME | {"runtime", "dispatch", "ops"},
    "helper": {"base", "compiler"},
    "capi": {"base"},
    "cli": set(),
    "python": set(),
}
VENDOR_HEADERS = {"cuda.h": {"driver"}, "nvrtc.h": {"compiler"}, "nvJitLink.h": {"compiler"}, "nvtx3": {"base"}}


def includes(folder):
    """Each file, the opening bracket or quote, and the name."""
    files = [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".hpp", ".cpp", ".cuh")]
    assert files, folder
    for path in files:
        for bracket, name in re.findall(r'^\s*#\s*include\s*([<"])(.+?)[>"]', path.read_text(), re.MULTILINE):
            yield str(path.relative_to(ROOT)), bracket, name


def top_of(name):
    return name.split("/")[0]


def test_every_folder_of_src_has_its_place():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} == USES.keys()


@pytest.mark.parametrize("layer", USES)
def test_a_layer_includes_only_those_below_it(layer):
    allowed = USES[layer] | {layer, "tilemint"}
    shares_types_with_kernels = layer not in ("cache", "cli", "python")
    found = [(file, name) for file, bracket, name in includes(f"src/{layer}") if bracket == '"' or top_of(name) in USES]
    found = [(file, name) for file, name in found if not (shares_types_with_kernels and name.endswith(".cuh"))]
    assert [(file, name) for file, name in found if top_of(name) not in allowed or ".." in name] == []


def test_each_of_nvidias_headers_belongs_to_one_layer():
    found = [(file, top_of(name)) for file, _, name in includes("src") if re.match("cu|nv|thrust", name)]
    assert {name for _, name in found} == VENDOR_HEADERS.keys()
    assert [(file, name) for file, name in found if file.split("/")[1] not in VENDOR_HEADERS[name]] == []


def test_the_public_headers_include_only_their_own_and_the_standard_ones():
    is_allowed = re.compile(r"tilemint/.+|[a-z_]+|std(def|int)\.h").fullmatch
    assert [(file, name) for file, _, name in includes("include") if not is_allowed(name)] == []


def test_device_code_includes_no_standard_or_cuda_header():
    found = [(file, name) for file, bracket, name in includes("kernels_templates") if bracket == "<"]
    is_exempt = re.compile(r"/std/|/cuda_tile/|/tile/host/|/tile/core/config\.cuh").search
    assert [(file, name) for file, name in found if not is_exempt(file)] == []


def test_the_language_includes_no_kernel():
    found = [(file, name) for file, bracket, name in includes("kernels_templates/tile") if bracket == '"']
    assert [(file, name) for file, name in found if top_of(name) != "tile"] == []


def test_each_folder_of_ops_is_an_operation_with_its_entry_point():
    for folder in (ROOT / "src/ops").iterdir():
        assert {"schema.toml", "api.cpp"} <= {path.name for path in folder.iterdir()}, folder


def test_the_python_package_has_no_cycle_of_imports():
    """Those within functions count, but not those that only a type checker follows."""
    imports = {}
    for path in (ROOT / "python/tilemint").glob("*.py"):
        body = [node for node in ast.parse(path.read_text()).body if "TYPE_CHECKING:" not in ast.unparse(node)]
        found = [node for top in body for node in ast.walk(top) if isinstance(node, ast.ImportFrom) and node.level]
        imports[path.stem] = {node.module or name.name for node in found for name in node.names}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) >= len(imports) > 30


def test_the_built_in_tile_kernels_use_nothing_private_to_the_language():
    """Their folders are those with a `run`. The other families are plain CUDA."""
    root = ROOT / "kernels_templates"
    texts = {path: re.sub(r"//.*", "", path.read_text()) for path in root.rglob("*.cuh")}
    kernels = [path for path, text in texts.items() if "static void run(auto block" in text]
    folders = {path.parent for path in kernels if path.parent != root and root / "tile" not in path.parents}
    assert {"gemm", "attention", "rows"} <= {folder.name for folder in folders}
    private = r"\b(?:detail|lowering|ptx|convert)::|::(?:Plan|Signature|RowSide|ColSide)\b|\.registers\b"
    private += r'|"tile/(?!tile.cuh|core/enums)'
    own = [path for path in texts if path.parent in folders or (path.parent == root and path in kernels)]
    assert [(path.name, word) for path in own for word in re.findall(private, texts[path])] == []
