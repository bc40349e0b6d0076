"""The schemas of torch.ops.tilemint."""

import textwrap

from . import python
from .schema import CODE_TEXTS, Field, Function, Operator, Schema

_TYPES = {
    "flag": "bool",
    "int": "int",
    "position": "int",
    "size": "int",
    "extent": "SymInt",
    "float": "float",
    "dtype": "ScalarType",
    "names": "str[]",
}


def _texts(field: Field) -> list[str]:
    return [text or field.name for text in CODE_TEXTS[field.type]]


def _declarations(field: Field, aliases: list[str], is_positional: bool) -> dict[str, str]:
    """The operator's parameters for one of the function's."""
    default = python.default(field)
    if field.is_code:
        usual = [repr(field.default or "") if field.is_option else None, "''", "''"]
        return {
            text: f"str {text}{f'={value}' if value else ''}" for text, value in zip(_texts(field), usual, strict=False)
        }
    if field.is_extras:
        lists = {"names": "str[]"} | ({"tensors": "Tensor[]"} if field.type == "extras" else {})
        listed = {name: f"{kind}? {name}=None" if field.is_option else f"{kind} {name}" for name, kind in lists.items()}
        return listed | {"numbers": "Scalar[]? numbers=None", "definitions": "str definitions=''"}
    if field.use == "write" and is_positional:
        default = None
    if field.type in ("scratch", "pair") or (field.use == "write" and default is not None):
        return {}
    kind = "str" if field.enum else _TYPES.get(field.type, "Tensor")
    if field.use == "write":
        kind = f"Tensor({aliases.pop(0)}!)"
    value = "" if default is None else f"={default}"
    return {
        field.operator_name
        or field.name: f"{kind}{'?' if default == 'None' else ''} {field.operator_name or field.name}{value}"
    }


def _operator(function: Function, operator: Operator) -> str:
    positional, keywords = python.signature(function)
    names = operator.positional or [field.name for field in positional]
    asking = {field.new.when for field in python.results(function) if field.new}
    declared: dict[str, str] = {}
    aliases = list("abcdefgh")
    for field in positional + keywords:
        if field.name in asking and field.name in names:  # so that the number of results is fixed
            declared[field.name] = f"{'str' if field.enum else 'Tensor'} {field.name}"
        elif field.name not in asking and field.name not in operator.fixed:
            declared |= _declarations(field, aliases, field.name in operator.positional)
    rest = [text for name, text in declared.items() if name not in names]
    parameters = ", ".join([declared[name] for name in names] + (["*", *rest] if rest else []))
    asked = {"", *names, *operator.fixed}
    count = sum(field.new is not None and field.new.when in asked for field in function.fields)
    returned = "Tensor[]" if function.gradients else f"({', '.join(['Tensor'] * count)})"
    schema = f"{operator.name}({parameters}) -> {returned}"

    pieces = "\n".join(map(repr, textwrap.wrap(schema, 105, drop_whitespace=False, break_on_hyphens=False)))
    given = [repr(operator.name), pieces, f"_operations.{python.full_name(function)}", repr(tuple(names))]
    for code in (field for field in function.fields if field.is_code):
        extras = next(field.name for field in function.fields if field.is_extras)
        texts = {text: code.default or "" if i == 0 else "" for i, text in enumerate(_texts(code))}
        given.append(f"code=Code({code.name!r}, _code.{code.type}, {texts}, {extras!r})")
    given += [f"fixed={operator.fixed}"] if operator.fixed else []
    given += [f"out_like={operator.out_like!r}"] if operator.out_like else []
    given += [f"out_cols={operator.out_cols!r}"] if operator.out_cols else []
    renamed = {field.operator_name: field.name for field in function.fields if field.operator_name}
    given += [f"renamed={renamed}"] if renamed else []
    gradients = {name: (field.name, field.new.like) for name, field in function.gradients.items() if field.new}
    given += [f"gradients={gradients}"] if gradients else []
    return f"Declaration({', '.join(given)}),\n"


def module(schemas: list[Schema]) -> str:
    functions = [function for schema in schemas for function in schema.functions]
    rows = "".join(_operator(function, operator) for function in functions for operator in function.operators)
    return (
        '"""The operators of torch.ops.tilemint."""\n\nfrom . import _code, _operations\n'
        f"from ._torch_adapter import Code, Declaration\n\nOPERATORS = [\n{rows}]\n"
    )
