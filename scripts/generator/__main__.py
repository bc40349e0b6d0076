import argparse
import re
import subprocess
import sys
from pathlib import Path

from . import c, cpp, ffi, python, pytorch
from .reader import SchemaError, read
from .schema import Schema

MARK = "Written by scripts/generate"
FOLDERS = ("include", "src", "python")


def outputs(schemas: list[Schema], helpers: set[str]) -> dict[Path, str]:
    public = [schema for schema in schemas if schema.functions]
    shared = {
        "include/tilemint/operations.hpp": cpp.umbrella(public),
        "include/tilemint/c/operations.h": c.umbrella(public),
        "src/capi/operations.cpp": c.shells(public),
        "src/workloads/operations.hpp": cpp.registry(schemas),
        "python/tilemint/_operations.py": python.module(public, helpers),
        "python/tilemint/_torch_schemas.py": pytorch.module(public),
    }
    files = [(name, "the schemas in src/ops", text) for name, text in shared.items()]
    files.append(("python/tilemint/_abi.py", "the headers in include/tilemint/c", ffi.module()))
    for schema in schemas:
        own = {f"src/ops/{schema.name}/arguments.hpp": cpp.arguments(schema, unread_options(schema))}
        if schema in public:
            own[f"include/tilemint/{schema.name}.hpp"] = cpp.header(schema)
            own[f"include/tilemint/c/{schema.name}.h"] = c.header(schema)
        files += [(name, f"src/ops/{schema.name}/schema.toml", text) for name, text in own.items()]
    forms = {".py": "# {}\n", ".h": "/* {} */\n"}
    return {
        Path(name): forms.get(Path(name).suffix, "// {}\n").format(f"{MARK} from {source}. Do not edit.") + text
        for name, source, text in files
    }


def formatted(path: Path, text: str, tools: argparse.Namespace) -> str:
    is_python = path.suffix == ".py"
    command = (
        [tools.ruff, "format", "--stdin-filename", path]
        if is_python
        else [tools.clang_format, f"--assume-filename={path}"]
    )
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def is_generated(path: Path) -> bool:
    return path.suffix in (".h", ".hpp", ".cpp", ".py") and MARK.encode() in path.read_bytes().partition(b"\n")[0]


def unread_options(schema: Schema) -> list[str]:
    """Those that the operation's own code never names, and that would therefore do nothing."""
    files = (path for path in Path("src/ops", schema.name).glob("*.?pp") if not is_generated(path))
    code = "".join(path.read_text(encoding="utf-8") for path in files if path.stem != "reference")
    definitions = re.sub(r'"(?:\\.|[^"\\\n])*"|//.*', "", code).split("\n\n" if len(schema.options) > 1 else "\0")
    faults = []
    for options in schema.options:  # where there are several, each is read in a paragraph that names its owner
        owners = [options.name, *(function.arguments for function in schema.functions if function.options is options)]
        own = "".join(text for text in definitions if any(owner in text for owner in owners))
        faults += [
            f"src/ops/{schema.name} never reads the option {field.name} of {options.name}"
            for field in options.fields
            if field.type != "scratch" and not re.search(rf"options(_?\.|_->|\(\)\.){field.name}\b", own)
        ]
    return faults


def main() -> int:
    parser = argparse.ArgumentParser("scripts/generate")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if anything is out of date")
    parser.add_argument("--clang-format", required=True)
    parser.add_argument("--ruff", required=True)
    tools = parser.parse_args()
    results = Path("python/tilemint/_results.py").read_text(encoding="utf-8")
    helpers = set(re.findall(r"^def ([a-z]\w*)", results, re.MULTILINE))
    try:
        schemas = [read(path, helpers) for path in sorted(Path("src/ops").glob("*/schema.toml"))]
    except SchemaError as error:
        sys.exit(str(error))
    files = {path: formatted(path, text, tools) for path, text in outputs(schemas, helpers).items()}
    stale = [path for path, text in files.items() if not path.exists() or path.read_text(encoding="utf-8") != text]
    stale += [
        path for folder in FOLDERS for path in Path(folder).rglob("*.*") if path not in files and is_generated(path)
    ]
    faults = [fault for schema in schemas for fault in unread_options(schema)]
    for path in stale:
        if tools.check:
            faults.append(f"{path} is out of date; run scripts/generate")
        elif path in files:
            path.write_text(files[path], encoding="utf-8")
        else:
            path.unlink()
    print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
    return 1 if faults else 0


sys.exit(main())
