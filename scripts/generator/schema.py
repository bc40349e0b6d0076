"""What src/ops/*/schema.toml declares. The members of these classes are the keys that a schema may have."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

# The classes of users' code, and the names that PyTorch's operators give their texts. None is the option's own name.
CODE_TEXTS: dict[str, tuple[str | None, ...]] = {
    "Epilogue": (None,),
    "Expression": (None,),
    "Operator": (None, "identity", "transform"),
    "Scoring": ("score", "mask"),
}
TYPES = ("tensor", "flag", "int", "position", "size", "float", "scratch", "extras", "numbers", *CODE_TEXTS)
PYTHON_TYPES = ("flag", "extent", "pair")


@dataclass
class EnumValue:
    name: str
    doc: str = ""
    python: str | bool = True
    """Its spelling there, if that is not its name; or false for None."""

    @property
    def spelling(self) -> str | None:
        return self.python if isinstance(self.python, str) else self.name if self.python else None


@dataclass
class Enum:
    """The first value is the default."""

    name: str
    c_prefix: str
    values: list[EnumValue]
    doc: str = ""


@dataclass
class Result:
    """How Python makes an output that the caller leaves out. The expressions may use python/tilemint/_results.py."""

    like: str = ""
    """The tensor whose framework and device it gets; by default the first. A variable's name is in `<like>_name`."""
    shape: str = "None"
    """None is that of `like`, as for the type."""
    dtype: str = "None"
    out_dtype: bool = True
    """Whether the caller can choose the type of one that is called `out`."""
    when: str = ""
    """The flag, tensor or choice that asks for it, if it is not always made."""
    gradient_of: str = ""
    """The input whose gradient it is, which is its `like` by default. Python's `wrt` then asks for it."""


@dataclass
class Field:
    """A parameter, or a member of the options."""

    name: str
    type: str
    """One of TYPES, or an enum's name. An int or a size has 0 for none, which is None in Python.

    A position counts from 0, and is optional; or it has a default, and may be negative."""
    doc: str = ""
    use: Literal["read", "in_place", "write"] = "read"
    """in_place is an input that may be exactly an output."""
    default: Any = None
    """A float without one is optional. So is code, and any tensor among the options. An int or a size has none."""
    in_python: Literal["", "true", "required"] = ""
    """For a flag that is false by default in C and C++: what Python has instead."""
    zero_is_none: bool = False
    """For a float whose default of 0 turns it off: Python has None for that."""
    read_if: str = ""
    """The option that must not be 0 for this tensor to be looked at."""
    may_be_packed: bool = False
    """Python takes PackedWeights for it too, which `python.before` puts apart."""
    may_be_number: Literal["", "int", "float"] = ""
    """Python takes such a number for this tensor too, which `python.before` puts apart."""
    c_name: str = ""
    """For a flag that is usually true: its opposite, since zero is the default of each member in C."""
    c_bits: int = 64
    c_by_value: bool = False
    """For an optional float: C has 0 for none, and not a null pointer."""
    python: str = ""
    """An expression that gives it in Python, where it is then no parameter."""
    operator_name: str = ""
    """Its name in PyTorch's operators, where its own is taken."""
    new: Result | None = None
    is_option: bool = False
    enum: Enum | None = None

    @property
    def is_code(self) -> bool:
        return self.type in CODE_TEXTS

    @property
    def is_extras(self) -> bool:
        return self.type in ("extras", "numbers")

    @property
    def is_optional(self) -> bool:
        """Whether C++ has a std::optional for it."""
        if self.type == "tensor":
            return self.is_option or (self.new is not None and self.new.when != "")
        return self.is_option and self.default is None and (self.is_code or self.type in ("float", "position"))


@dataclass
class Options:
    """The order of its fields is that of C's members, so a new one goes last."""

    name: str
    fields: list[Field]
    doc: str = ""


@dataclass
class Python:
    doc: str = ""
    positional: list[str] = field(default_factory=list)
    """By default, the parameters that need an argument, and those before them."""
    parameters: list[Field] = field(default_factory=list)
    """Those that only Python has, of PYTHON_TYPES."""
    before: list[str] = field(default_factory=list)
    """Statements that come first."""
    is_differentiable: bool = False
    """Autograd may make its results through an operator instead; see python/tilemint/_derivatives.py."""
    is_private: bool = False
    """A hand-written function stands before it."""
    gathers: str = ""
    """The name of its **keywords: "options", or that of its extras."""


@dataclass
class Operator:
    """One of torch.ops.tilemint. By default a function has one, of its own name."""

    name: str
    positional: list[str] = field(default_factory=list)
    """The operator has an optional tensor that is written only if it is named here, and then requires it."""
    fixed: dict[str, bool] = field(default_factory=dict)
    out_like: str = ""
    """The input whose strides the result follows."""
    out_cols: str = ""
    """The input whose last extent the result then has. Its type is that of `out_like`, or bfloat16 for fp8."""


@dataclass
class Function:
    name: str
    doc: str
    parameters: list[Field]
    options: Options | None = None
    c_also_plain: bool = False
    """For one that was released without options. C keeps that function, and gets <name>_with_options beside it."""
    python: Python = field(default_factory=Python)
    operators: list[Operator] = field(default_factory=list)

    @property
    def fields(self) -> list[Field]:
        return self.parameters + (self.options.fields if self.options else [])

    @property
    def gradients(self) -> dict[str, Field]:
        """By the names of their inputs."""
        return {one.new.gradient_of: one for one in self.fields if one.new and one.new.gradient_of}

    @property
    def arguments(self) -> str:
        """The struct that holds a call's arguments in C++."""
        return self.name.title().replace("_", "") + "Arguments"


@dataclass
class Schema:
    name: str
    digest: str
    doc: str
    enums: list[Enum] = field(default_factory=list)
    options: list[Options] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    uses: list[str] = field(default_factory=list)
    """The schemas whose enums it has too."""
    lines: list[str] = field(default_factory=list)
    """The first words of its problem lines; by default the names of its functions."""


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
