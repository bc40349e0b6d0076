"""The typed Python functions, and the tables by which the compiled module calls the C API."""

import textwrap

from . import c
from .schema import Field, Function, Schema

_HINTS = {
    "tensor": "Tensor",
    "scratch": "Tensor",
    "flag": "bool",
    "int": "int",
    "position": "int",
    "size": "int",
    "extent": "int",
    "float": "float",
    "extras": "Mapping[str, object]",
    "numbers": "Mapping[str, float]",
    "pair": "tuple[Tensor, Tensor]",
    "dtype": "Any",
    "names": "Sequence[str]",
    "Expression": "Expression | str",
    "Operator": "Operator | str",
}
OPTIONS_OFFSET = 96  # in the frame of src/python/operation.cpp, after the parameters


def default(field: Field) -> str | None:
    """None for a parameter that needs an argument."""
    if field.enum is not None:
        return repr(field.enum.values[0].spelling)
    if field.type == "flag":
        return None if field.in_python == "required" else repr(bool(field.default or field.in_python))
    if field.is_option or field.new is not None or field.type in ("pair", "dtype", "names"):
        return repr(None if field.zero_is_none else field.default)
    return None


def _hint(field: Field) -> str:
    hint = _HINTS.get(field.type, field.type) + (" | Packed" if field.may_be_packed else "")
    hint += f" | {field.may_be_number}" if field.may_be_number else ""
    if field.enum is not None:
        hint = f"Literal[{', '.join(repr(value.spelling) for value in field.enum.values if value.spelling)}]"
    return f"{hint} | None" if default(field) == "None" and hint != "Any" else hint


def _takes_out_dtype(field: Field) -> bool:
    return field.name == "out" and field.new is not None and field.new.out_dtype


def results(function: Function) -> list[Field]:
    return [field for field in function.fields if field.new is not None]


def signature(function: Function) -> tuple[list[Field], list[Field]]:
    """The positional parameters, and the keywords."""
    fields = [field for field in function.fields if not field.python] + function.python.parameters
    fields += [Field("out_dtype", "dtype") for field in function.fields if _takes_out_dtype(field)]
    fields += [Field("wrt", "names")] if function.gradients else []
    by_name = {field.name: field for field in fields}
    names = function.python.positional or [field.name for field in function.parameters if field.new is None]
    keywords = [field for field in fields if field.name not in names]
    return [by_name[name] for name in names], sorted(keywords, key=lambda field: field.name not in ("out", "out_dtype"))


def full_name(function: Function) -> str:
    """Of the function that has each of the parameters by its own name."""
    return f"_{function.name}" if function.python.gathers or function.python.is_private else function.name


def _declared(fields: list[Field]) -> list[str]:
    return [f"{one.name}: {_hint(one)}{'' if default(one) is None else f' = {default(one)}'}" for one in fields]


def _returned(function: Function) -> tuple[str, str]:
    """The type and the expression."""
    if function.gradients:
        listed = ", ".join(f"{name!r}: {field.name}" for name, field in function.gradients.items())
        return "tuple[Tensor, ...]", f"picked(wrt, {{{listed}}})"
    always = [field.name for field in results(function) if field.new and not field.new.when]
    optional = {
        field.name: _asked(function, field.new.when) for field in results(function) if field.new and field.new.when
    }

    def returned(names: list[str], undecided: list[str]) -> str:
        if not undecided:
            return f"({', '.join(names)})"
        first, *rest = undecided
        return f"({returned([*names, first], rest)} if {optional[first]} else {returned(names, rest)})"

    if optional:
        return "Any", returned(always, list(optional))
    hint = {0: "None", 1: "Tensor"}.get(len(always), f"tuple[{', '.join(['Tensor'] * len(always))}]")
    return hint, ", ".join(always)


def _asked(function: Function, name: str) -> str:
    return f"{name} is not None" if any(field.name == name for field in function.fields) else name


def _make(function: Function, field: Field, bit: int) -> str:
    assert field.new is not None
    like, dtype = field.new.like or function.parameters[0].name, " ".join(field.new.dtype.split())
    asked = f" and {_asked(function, field.new.when)}" if field.new.when else ""
    if field.new.gradient_of and field.is_option:
        asked = f" and {field.new.gradient_of!r} in wrt"
    shown = repr(like) if any(one.name == like for one in function.fields) else f"{like}_name"
    check = ""
    if _takes_out_dtype(field):
        dtype = "out_dtype" if dtype == "None" else f"out_dtype if out_dtype is not None else {dtype}"
        check = f"elif out_dtype is not None:\n    check_out_dtype({function.name!r}, out, out_dtype)\n"
    return (
        f"if {field.name} is None{asked}:\n"
        f"    {field.name} = new({like}, {shown}, {field.new.shape}, {dtype})\n    made |= {bit}\n{check}"
    )


def _body(function: Function) -> str:
    name, lines, passed = full_name(function), [], []
    for field in function.python.parameters:
        is_odd = f"type({field.name}) is not {_hint(field)}"
        if field.type == "pair":
            is_odd = f"{field.name} is not None and (type({field.name}) is not tuple or len({field.name}) != 2)"
        lines.append(f"if {is_odd}:\n    check_argument({name}, {field.name!r}, {field.name})\n")
    lines += [f"{statement}\n" for statement in function.python.before]
    for one in (field.name for field in function.fields if field.may_be_number):
        lines.append(f"if {one} is not None and not hasattr({one}, '__dlpack__'):\n")
        lines.append(f"    check_argument({name}, {one!r}, {one})\n")
    code = next((field for field in function.fields if field.is_code), None)
    for field in function.fields:
        variable = "code" if field.is_code else "values" if field.is_extras else field.name
        if field.python:
            variable = field.name if field.new else f"_{field.name}"
            lines.append(f"{variable}{': Any' if field.new else ''} = {field.python}\n")
        elif field.is_extras and code is not None:
            bound = f"bind({code.name}, {code.type}, {field.name}, '{function.name}: the {code.name}')"
            unbound = f"(None, ()) if {code.name} is None and not {field.name} else " if code.is_optional else ""
            lines.append(f"code, values = {unbound}{bound}\n")
        passed.append(variable)
    if function.gradients:
        inputs = ", ".join(f"{name!r}: {field.new.like}" for name, field in function.gradients.items() if field.new)
        lines.append(f"wrt = differentiated({function.name!r}, wrt, {{{inputs}}})\n")
    lines.append("made = 0\n")
    lines += [_make(function, field, 1 << bit) for bit, field in enumerate(function.fields) if field.new is not None]
    run, result = f"_run_{function.name}(made, {', '.join(passed)})", _returned(function)[1]
    is_recorded = function.python.is_differentiable
    lines.append(f"if (recorded := {run}) is not None:\n    return recorded\n" if is_recorded else f"{run}\n")
    return (
        f"try:\n{textwrap.indent(''.join(lines), '    ')}"
        f"except STUMBLES as error:\n    blame({name}, error, locals())\n    raise\n"
        + (f"return {result}\n" if result else "")
    )


def _definition(name: str, parameters: list[str], hint: str, doc: str, body: str) -> str:
    doc = f'"""{doc}{chr(10) if chr(10) in doc else ""}"""\n' if doc else ""
    listed = ", ".join(parameters[:-1] if parameters[-1] == "*" else parameters)
    return f"def {name}({listed}) -> {hint}:\n{textwrap.indent(doc + body, '    ')}\n\n"


def _kind(field: Field) -> str:
    if field.type == "tensor":
        return "OUTPUT" if field.use == "write" else "INPUT"
    if field.type == "flag":
        return "NEGATED_FLAG" if field.c_name else "FLAG"
    if field.type == "float":
        return "FLOAT_POINTER" if c.is_pointer(field) else "FLOAT"
    if field.type == "position":
        return "POSITION" if field.default is None else "INTEGER"
    if field.enum is not None:
        return "CHOICE"
    return (
        "CODE" if field.is_code else "EXTRAS" if field.is_extras else "SCRATCH" if field.type == "scratch" else "COUNT"
    )


def _table(function: Function) -> str:
    places, word = {}, 1
    for field in function.parameters:
        places[field.name] = 8 * word, 8
        word += len(c.members(field))
    option_bytes = 0
    for owner, member, offset in c.layout(function.options) if function.options else ():
        option_bytes = offset + member.bytes
        if owner is not None:
            places.setdefault(owner.name, (OPTIONS_OFFSET + offset, member.bytes))
    slots = []
    for field in function.fields:
        choices = {value.spelling: i for i, value in enumerate(field.enum.values)} if field.enum else None
        offset, size = places[field.name]
        takes_none = field.is_optional or (default(field) == "None" and field.new is None)
        slots.append(f"Slot({field.name!r}, Kind.{_kind(field)}, {offset}, {size}, {takes_none}, {choices}),")
    given = f"{function.name!r}, {c.full_name(function)!r}, {word}, {option_bytes}"
    given += f", [{' '.join(slots)}]" + ", is_differentiable=True" * function.python.is_differentiable
    return f"_run_{function.name} = Operation({full_name(function)}, {given}).run\n\n\n"


def _gathering(function: Function, name: str, hint: str, doc: str, call: str) -> str:
    """A function that takes the options, or else the extras, as **keywords."""
    positional, keywords = signature(function)
    gathered = function.python.gathers or "options"
    positional = [field for field in positional if field.name != gathered]
    keywords = [field for field in keywords if field.name in ("out", "out_dtype") or field.name.startswith("return_")]
    passed = [field.name for field in positional] + ([] if gathered == "options" else [gathered])
    passed += [f"{field.name}={field.name}" for field in keywords] + (["**options"] if gathered == "options" else [])
    parameters = _declared(positional) + ([] if gathered == "options" else ["/"])
    parameters += ["*", *_declared(keywords)] if keywords else []
    parameters.append(f"**{gathered}: {'Any' if gathered == 'options' else 'object'}")
    return _definition(name, parameters, hint, doc, f"return {call}{', '.join(passed)})\n")


def _functions(function: Function) -> str:
    positional, keywords = signature(function)
    hint, doc, name = _returned(function)[0], function.python.doc or function.doc, full_name(function)
    parameters = [*_declared(positional), "*", *_declared(keywords)]
    text = _definition(name, parameters, hint, "" if function.python.gathers else doc, _body(function))
    text += _table(function)
    if function.python.is_private:
        return text
    if function.python.gathers:
        text += _gathering(function, function.name, hint, doc, f"{name}(")
    doc = f"Compiles and loads what this call of {function.name}() needs, and gives its bytes of scratch."
    return text + _gathering(function, f"prepare_{function.name}", "int", doc, f"prepared({name}, ")


def module(schemas: list[Schema], helpers: set[str]) -> str:
    """`helpers` are the functions of _results.py."""
    functions = [function for schema in schemas for function in schema.functions]
    body = "".join(map(_functions, functions))
    names = sorted(
        prefix + function.name
        for function in functions
        if not function.python.is_private
        for prefix in ("", "prepare_")
    )
    used = sorted(name for name in helpers if f"{name}(" in body)
    return (
        '"""The operations."""\n\nfrom collections.abc import Mapping, Sequence\nfrom typing import Any, Literal\n\n'
        "from ._code import Epilogue, Expression, Operator, Scoring, bind\n"
        "from ._dispatch import Kind, Operation, Slot, check_out_dtype, new, prepared\n"
        "from ._frameworks import Tensor\n"
        "from ._option_types import STUMBLES, blame, check_argument\n"
        "from ._packed import Packed\n"
        f"from ._results import {', '.join(used)}\n\n__all__ = {names}\n\n\n{body}"
    )
