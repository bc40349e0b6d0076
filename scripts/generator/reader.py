"""Reads a schema, and refuses one from which no sound code can be written."""

import ast
import builtins
import dataclasses
import hashlib
import keyword
import math
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from .schema import PYTHON_TYPES, TYPES, Enum, EnumValue, Field, Function, Operator, Options, Python, Result, Schema

T = TypeVar("T")

# The generated code's own names, and those keywords of C and C++ that could pass for an option.
_TAKEN = "made code new bind blame error stream options given read arguments wrt struct_size out_dtype self"
_TAKEN += " auto bool case char const default delete double float int long operator register short signed static switch"
_DEFAULT_TYPES: dict[str, type] = {"flag": bool, "float": float, "position": int, "Operator": str}


class SchemaError(Exception):
    pass


def _make(kind: type[T], name: str, table: object, /, **known: Any) -> T:
    """`known` are the members that do not come straight from the table."""
    members = dataclasses.fields(kind)  # type: ignore[arg-type]
    keys = [member.name for member in members if member.name not in ("name", "digest", "is_option", "enum")]
    if not isinstance(table, dict):
        raise SchemaError(f"{name} is {table!r}, but must be a table with keys of {keys}")
    if unknown := table.keys() - set(keys):
        raise SchemaError(f"{name} has the key {min(unknown)}, but may have only {keys}")
    if "*/" in table.get("doc", "") or '"""' in table.get("doc", ""):
        raise SchemaError(f"the doc of {name} would end its comment")
    try:
        return kind(**table | known | ({"name": name} if members[0].name == "name" else {}))
    except TypeError as error:
        raise SchemaError(f"{name}: {error}") from None


def _check_field(one: Field, types: tuple[str, ...]) -> None:
    name = one.name
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or keyword.iskeyword(name) or name in _TAKEN.split():
        raise SchemaError(f"{name} cannot be a name in all of C, C++ and Python, or the generated code has it already")
    if one.enum is None and one.type not in types:
        raise SchemaError(f"the type of {name} is {one.type}, but must be an enum's name or one of {types}")
    if one.default is not None and type(one.default) is not _DEFAULT_TYPES.get(one.type):
        raise SchemaError(f"{name}, of type {one.type}, cannot have the default {one.default!r}")
    if isinstance(one.default, float) and not math.isfinite(one.default):
        raise SchemaError(f"the default of {name} must be finite; without one, the option is optional")
    if one.use not in ("read", "in_place", "write") or (one.new is not None and one.use != "write"):
        raise SchemaError(f"the use of {name} must be read, in_place or write; and write, if it can be new")
    if one.type == "flag" and bool(one.default) != bool(one.c_name):
        raise SchemaError(f"the flag {name} needs a c_name if it is usually true, and only then")
    if one.in_python not in ("", "true", "required") or (one.in_python and one.type != "flag"):
        raise SchemaError(f"only a flag has in_python, which is true or required; {name} has {one.in_python!r}")
    if one.c_bits not in (32, 64):
        raise SchemaError(f"the c_bits of {name} must be 32 or 64")
    if not one.is_option and types is TYPES and one.type in ("flag", "int", "position", "size", "float", "scratch"):
        raise SchemaError(f"{name} is of type {one.type}, which only an option can be")


def _fields(table: dict[str, Any], enums: list[Enum], is_option: bool, types: tuple[str, ...] = TYPES) -> list[Field]:
    fields = [_make(Field, name, keys, is_option=is_option) for name, keys in table.items()]
    for one in fields:
        one.new = None if one.new is None else _make(Result, f"{one.name}.new", one.new)
        one.enum = next((enum for enum in enums if enum.name == one.type), None)
        _check_field(one, types)
    return fields


def _check_names(what: str, names: Iterable[str], known: set[str]) -> None:
    if unknown := set(names) - known - {""}:
        raise SchemaError(f"{what} names {min(unknown)}, which is not defined")


def _names_in(code: str, context: type[ast.expr_context]) -> set[str]:
    try:
        nodes = ast.walk(ast.parse(code))
    except SyntaxError:
        raise SchemaError(f"{code!r} is not Python") from None
    return {node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is context}


def _check_function(function: Function, helpers: set[str]) -> None:
    names = [one.name for one in function.fields if not one.python] + [one.name for one in function.python.parameters]
    if twice := [name for name in names if names.count(name) > 1]:
        raise SchemaError(f"{function.name} has {twice[0]} twice")
    if any(one.is_code for one in function.fields) != any(one.is_extras for one in function.fields):
        raise SchemaError(f"{function.name} needs both code and its extras, or neither")
    if function.c_also_plain and function.options is None:
        raise SchemaError(f"{function.name} has c_also_plain, but no options")
    before = "\n".join(function.python.before)
    known = {*(one.name for one in function.fields), *names, *_names_in(before, ast.Store)}
    _check_names(f"python.positional of {function.name}", function.python.positional, set(names))
    for name, one in function.gradients.items():
        assert one.new is not None
        one.new.like = one.new.like or name
    for operator in function.operators:
        given = [*operator.positional, *operator.fixed, operator.out_like]
        _check_names(f"the operator {operator.name}", given, {*names, "names", "tensors", "numbers"})
    expressions = [before]
    for one in function.fields:
        _check_names(one.name, [one.read_if, *([one.new.like, one.new.when] if one.new else [])], known)
        expressions += [one.python, *(f"({text})" for text in ((one.new.shape, one.new.dtype) if one.new else ()))]
    for code in expressions:
        visible = {*known, *helpers, *dir(builtins), *_names_in(code, ast.Store), "code", "out_dtype"}
        _check_names(repr(code), _names_in(code, ast.Load), visible)


def _function(name: str, keys: dict[str, Any], schema: Schema) -> Function:
    python, tables = keys.get("python", {}), {options.name: options for options in schema.options}
    _check_names(name, [keys.get("options", "")], set(tables))
    own = _fields(python.get("parameters", {}), [], False, PYTHON_TYPES)
    return _make(
        Function,
        name,
        keys,
        parameters=_fields(keys["parameters"], schema.enums, False),
        options=tables.get(keys.get("options", "")),
        python=_make(Python, f"{name}.python", python, parameters=own),
        operators=[_make(Operator, key, value) for key, value in keys.get("operators", {name: {}}).items()],
    )


def read(path: Path, helpers: set[str]) -> Schema:
    """`helpers` are the functions that its Python expressions may call."""
    text = path.read_text(encoding="utf-8")
    try:
        keys = tomllib.loads(text)
        enums, options, functions = (keys.pop(name, {}) for name in ("enums", "options", "functions"))
        schema = _make(Schema, path.parent.name, keys, digest=hashlib.sha256(text.encode()).hexdigest()[:16])
        for name, table in enums.items():
            values = [_make(EnumValue, key, value) for key, value in table["values"].items()]
            schema.enums.append(_make(Enum, name, table, values=values))
        used = [enum for name in schema.uses for enum in read(path.parents[1] / name / path.name, helpers).enums]
        for name, table in options.items():
            doc = table.pop("doc", "")
            schema.options.append(Options(name, _fields(table, schema.enums + used, True), doc))
        schema.functions = [_function(name, table, schema) for name, table in functions.items()]
        for function in schema.functions:
            _check_function(function, helpers)
        if unused := options.keys() - {function.options.name for function in schema.functions if function.options}:
            raise SchemaError(f'no function has options = "{min(unused)}"')
    except KeyError as error:
        raise SchemaError(f"{path}: {error} is missing") from None
    except (SchemaError, tomllib.TOMLDecodeError) as error:
        raise SchemaError(f"{path}: {error}") from None
    schema.lines = schema.lines or [function.name for function in schema.functions]
    return schema
