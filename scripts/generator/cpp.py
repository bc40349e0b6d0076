"""The public C++ headers, the structs of arguments that the frame visits, and the table of problem lines."""

from .schema import Enum, Field, Function, Options, Schema

_TYPES = {
    "tensor": "Tensor",
    "flag": "bool",
    "int": "std::int64_t",
    "position": "std::int64_t",
    "size": "std::size_t",
    "float": "double",
}


def comment(text: str, mark: str = "///") -> str:
    return "".join(f"{mark} {line}".rstrip() + "\n" for line in text.splitlines())


def _type(field: Field) -> str:
    if field.is_extras:
        return "std::span<const Argument>"
    name = "Scratch" if field.type == "scratch" else _TYPES.get(field.type, field.type)
    return f"std::optional<{name}>" if field.is_optional else name


def _member(field: Field) -> str:
    if field.enum is not None:
        value = f" = {field.type}::{field.enum.values[0].name}"
    elif field.type == "flag":
        value = f" = {str(bool(field.default)).lower()}"
    elif field.type in ("int", "position", "size", "float") and not field.is_optional:
        value = f" = {field.default or 0}"
    else:
        value = "{}"
    return f"{comment(field.doc)}{_type(field)} {field.name}{value};\n"


def _parameters(function: Function, with_defaults: bool) -> list[str]:
    listed = []
    for field in function.parameters:
        declared = _type(field) if field.is_extras or field.enum else f"const {_type(field)}&"
        listed.append(f"{declared} {field.name}{' = {}' if with_defaults and field.is_optional else ''}")
    if function.options is not None:
        listed.append(f"const {function.options.name}& options{' = {}' if with_defaults else ''}")
    return listed


def _enum(enum: Enum) -> str:
    values = "".join(f"{value.name},{'  ///< ' + value.doc if value.doc else ''}\n" for value in enum.values)
    return f"{comment(enum.doc)}enum class {enum.name} : std::uint8_t {{\n{values}}};\n\n"


def _options(options: Options) -> str:
    return f"{comment(options.doc)}struct {options.name} {{\n{''.join(map(_member, options.fields))}}};\n\n"


def _declarations(function: Function) -> str:
    parameters = ", ".join(_parameters(function, True))
    text = f"{comment(function.doc)}TILEMINT_API void {function.name}(StreamRef stream, {parameters});\n"
    if any(field.is_extras for field in function.parameters):
        passed = [
            f"std::span({field.name}.begin(), {field.name}.size())" if field.is_extras else field.name
            for field in function.parameters
        ] + (["options"] if function.options else [])
        braced = parameters.replace("std::span<const Argument>", "std::initializer_list<Argument>")
        text += f"inline void {function.name}(StreamRef stream, {braced}) {{ {function.name}(stream, "
        text += f"{', '.join(passed)}); }}\n"
    text += comment(
        "The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment."
    )
    return text + f"TILEMINT_API Problem {function.name}_problem({parameters});\n\n"


def header(schema: Schema) -> str:
    body = [*map(_enum, schema.enums), *map(_options, schema.options), *map(_declarations, schema.functions)]
    return (
        f"{comment(schema.doc, '//')}#pragma once\n\n#include <optional>\n#include <span>\n\n"
        + "".join(f'#include "tilemint/{name}.hpp"\n' for name in ("code", "problem", *schema.uses))
        + f"\nnamespace tilemint {{\n\n{''.join(body)}}}  // namespace tilemint\n"
    )


def umbrella(schemas: list[Schema]) -> str:
    return "#pragma once\n\n" + "".join(f'#include "tilemint/{schema.name}.hpp"\n' for schema in schemas)


def _visit(field: Field) -> str:
    value = f"options.{field.name}" if field.is_option else field.name
    if field.type == "tensor":
        is_used = f", options.{field.read_if}.value_or(0) != 0" if field.read_if else ""
        return f'to.tensor("{field.name}", {value}, dispatch::Use::{field.use}{is_used});\n'
    if field.is_extras:
        return f"to.extras({value}, dispatch::Use::{field.use});\n"
    return f"to.{'scratch' if field.type == 'scratch' else 'value'}({value});\n"


def _arguments(function: Function) -> str:
    tensors = sum(field.type == "tensor" for field in function.fields)
    usual = f" = dispatch::defaults<{function.options.name}>" if function.options else ""
    return (
        f"struct {function.arguments} {{\n"
        f'static constexpr const char* name = "{function.name}";\n'
        f"static constexpr std::size_t tensor_count = {tensors};\n"
        f"static constexpr std::size_t value_count = {len(function.fields) - tensors};\n\n"
        + "".join(f"{one}{usual if one.endswith(' options') else ''};\n" for one in _parameters(function, False))
        + f"\nvoid visit(dispatch::Signature& to) const {{\n{''.join(map(_visit, function.fields))}}}\n}};\n\n"
    )


def _parsers(schema: Schema) -> str:
    return "".join(f"Problem parse_{line}(const dispatch::Fields::Values& values);\n" for line in schema.lines)


def arguments(schema: Schema, unread: list[str]) -> str:
    """The build goes on only if this holds the digest of the schema; see cmake/Schemas.cmake."""
    public = schema.name if schema.functions else "problem"
    return (
        f"// schema {schema.digest}\n#pragma once\n\n"
        + "".join(f'#error "{fault}"\n' for fault in unread)
        + f'#include "dispatch/fields.hpp"\n#include "dispatch/signature.hpp"\n#include "tilemint/{public}.hpp"\n\n'
        f"namespace tilemint::ops {{\n\n{''.join(map(_arguments, schema.functions))}{_parsers(schema)}"
        "\n}  // namespace tilemint::ops\n"
    )


def registry(schemas: list[Schema]) -> str:
    rows = "".join(f'Operation{{"{line}", ops::parse_{line}}},\n' for schema in schemas for line in schema.lines)
    return (
        "#pragma once\n\n"
        + "".join(f'#include "ops/{schema.name}/arguments.hpp"\n' for schema in schemas)
        + "\nnamespace tilemint::workloads {\n\n"
        "struct Operation {\nstd::string_view name;\nProblem (*parse)(const dispatch::Fields::Values&);\n};\n\n"
        f"inline constexpr std::array operations{{\n{rows}}};\n\n}}  // namespace tilemint::workloads\n"
    )
