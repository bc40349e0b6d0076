"""The ctypes declarations of the hand-written C headers. The compiled module takes care of tensors and operations."""

import keyword
import re
from pathlib import Path

_SCALARS = {"void": "None", "size_t": "c_size_t", "double": "c_double", "tilemint_status": "c_int32"}
_SCALARS |= {f"{kind}{bits}_t": f"c_{kind}{bits}" for kind in ("int", "uint") for bits in (32, 64)}
_GIVEN_AS_BYTES = ("code", "controls", "bytes")  # members of type const void*
_DECLARATION = re.compile(
    r"enum \{(?P<enum>.*?)\}"
    r"|typedef struct \w+ \{(?P<members>.*?)\} (?P<struct>tilemint_\w+);"
    r"|typedef (?P<returns>[\w*]+) \(\*(?P<callback>\w+)\)\((?P<takes>.*?)\);"
    r"|TILEMINT_API (?P<result>[^(;]+) tilemint_(?P<function>\w+)\((?P<parameters>.*?)\);"
)
_SIZED = '''class Sized(ctypes.Structure):
    """A struct that begins with its own size."""

    def __init__(self, **members: Any) -> None:
        super().__init__(ctypes.sizeof(self), **members)

    def members(self) -> list[Any]:
        """The values after the size."""
        return [getattr(self, field[0]) for field in self._fields_[1:]]
'''


def _headers(name: str, seen: set[str]) -> str:
    """With those that it includes, and without comments."""
    if name in seen or name.endswith("/operations.h"):
        return ""
    seen.add(name)
    text = Path("include", name).read_text(encoding="utf-8")
    included = [_headers(other, seen) for other in re.findall(r'#include "(tilemint/c/.+)"', text)]
    return " ".join([*included, *re.sub(r"/\*.*?\*/|^#[^\n]*", "", text, flags=re.DOTALL | re.MULTILINE).split()])


class _Module:
    def __init__(self) -> None:
        self.types = dict(_SCALARS)
        self.lines: list[str] = []
        self.prototypes: list[str] = []

    def type_of(self, spelled: str) -> str:
        """Handles, and pointers to what Python does not know, are addresses."""
        name = re.sub(r"const| ", "", spelled)
        if name == "char*":
            return "c_char_p"
        if name.endswith("*") and name != "void*" and (name[:-1] in self.types or name.endswith("**")):
            return f"POINTER({self.type_of(name[:-1])})"
        return self.types.get(name, "c_void_p")

    def signature(self, result: str, parameters: str) -> list[str]:
        declared = [] if parameters == "void" else parameters.split(",")
        return [self.type_of(one) for one in (result, *(one.rpartition(" ")[0] for one in declared))]

    def declare(self, c_name: str) -> str:
        self.types[c_name] = c_name.removeprefix("tilemint_").title().replace("_", "")
        return self.types[c_name]

    def add_struct(self, c_name: str, members: str, base: str = "ctypes.Structure") -> None:
        if union := re.search(r"union \{(.*?)\} (\w+);", members):
            self.add_struct(f"{c_name}_{union[2]}", union[1], "ctypes.Union")
            members = members.replace(union[0], f"{c_name}_{union[2]} {union[2]};")
        fields = []
        for kind, name, extent in re.findall(r" *([^;]+) (\w+)(?:\[(\d+)\])?;", members):
            own = "c_char_p" if kind == "const void*" and name in _GIVEN_AS_BYTES else self.type_of(kind)
            fields.append(f"({name + '_' * keyword.iskeyword(name)!r}, {own}{extent and ' * ' + extent}),")
        base = "Sized" if " struct_size;" in members else base
        self.lines.append(f"class {self.declare(c_name)}({base}):\n    _fields_ = ({''.join(fields)})")

    def add(self, found: re.Match[str]) -> None:
        if found["enum"]:
            self.lines += [f"{name} = {value}" for name, value in re.findall(r"TILEMINT_(\w+) = (\d+)", found["enum"])]
        elif found["callback"]:
            kinds = ", ".join(self.signature(found["returns"], found["takes"]))
            self.lines.append(f"{self.declare(found['callback'])} = ctypes.CFUNCTYPE({kinds})")
        elif found["function"]:  # an address can be given in any of the forms that ctypes has
            all_kinds = self.signature(found["result"], found["parameters"])
            kinds = ", ".join(kind if kind in (*_SCALARS.values(), "c_char_p") else "c_void_p" for kind in all_kinds)
            self.prototypes.append(f"{found['function']!r}: [{kinds}],")
        elif found["struct"] not in ("tilemint_tensor", "tilemint_device", "tilemint_dtype"):
            self.add_struct(found["struct"], found["members"])


def module() -> str:
    made = _Module()
    for found in _DECLARATION.finditer(_headers("tilemint/tilemint.h", set())):
        made.add(found)
    body = "\n".join(made.lines) + (
        "\n# For each function without its prefix: the result, then the parameters.\n"
        f"PROTOTYPES: dict[str, list[Any]] = {{{''.join(made.prototypes)}}}\n"
    )
    used = ", ".join(sorted(set(re.findall(r"\b(?:POINTER|c_\w+)\b", body))))
    return (
        '"""The constants, structs and functions of tilemint.h, for ctypes."""\n\n'
        f"import ctypes\nfrom ctypes import {used}\nfrom typing import Any\n\n\n{_SIZED}\n\n{body}"
    )
