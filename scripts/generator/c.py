"""The C headers, and the shells that call the C++ functions."""

from dataclasses import dataclass

from .schema import Enum, Field, Function, Options, Schema, snake_case


@dataclass
class Member:
    type: str
    name: str
    bytes: int = 8


def is_pointer(field: Field) -> bool:
    """For a float: whether null stands for its default."""
    return field.default != 0 and not field.c_by_value


def members(field: Field) -> list[Member]:
    """A field's members in a struct, or its parameters in a function."""
    if field.type == "tensor":
        return [Member("const tilemint_tensor*", field.name)]
    if field.type == "scratch":
        return [Member("void*", field.name), Member("size_t", f"{field.name}_bytes")]
    if field.is_extras:
        count = f"{field.name.removesuffix('s')}_count" if field.is_option else "count"
        return [Member("const tilemint_argument*", field.name), Member("size_t", count)]
    if field.is_code:
        return [Member(f"tilemint_{field.type.lower()}", field.name)]
    if field.type == "float":
        return [Member("const double*" if is_pointer(field) else "double", field.name)]
    if field.type == "position":
        return [Member("const int64_t*", field.name)]
    if field.type == "size":
        return [Member("size_t", field.name)]
    bits = field.c_bits if field.is_option else 32
    return [Member(f"int{bits}_t", field.c_name or field.name, bits // 8)]


def layout(options: Options) -> list[tuple[Field | None, Member, int]]:
    """Each member with its offset. A struct has no padding, so a gap becomes a member that must be 0."""
    laid: list[tuple[Field | None, Member, int]] = [(None, Member("size_t", "struct_size"), 0)]

    def add(field: Field | None, member: Member) -> None:
        laid.append((field, member, laid[-1][2] + laid[-1][1].bytes))

    def align() -> None:
        if (laid[-1][2] + laid[-1][1].bytes) % 8:
            gaps = sum(owner is None for owner, _, _ in laid)
            add(None, Member("int32_t", "reserved" if gaps == 1 else f"reserved_{gaps}", 4))

    for field in options.fields:
        for member in members(field):
            if member.bytes == 8:
                align()
            add(field, member)
    align()
    return laid


def _comment(text: str) -> str:
    return "/* " + "\n * ".join(text.splitlines()) + " */\n" if text else ""


def _constant(enum: Enum, position: int) -> str:
    return f"TILEMINT_{enum.c_prefix}_{enum.values[position].name.upper()}"


def _enum(enum: Enum) -> str:
    values = ",\n".join(f"{_constant(enum, position)} = {position}" for position in range(len(enum.values)))
    return f"{_comment(enum.doc)}enum {{\n{values}\n}};\n\n"


def _struct_name(options: Options) -> str:
    return f"tilemint_{snake_case(options.name)}"


def _member_doc(field: Field | None, member: Member) -> str:
    if field is None:
        return "" if member.name == "struct_size" else "0"
    if member != members(field)[0]:
        return ""
    if member.type in ("const double*", "const int64_t*"):
        return f"On the host, or null. {field.doc or f'{field.default} by default.'}"
    return f"Null for {field.default}." if field.is_code and field.default else field.doc


def _struct(options: Options) -> str:
    body = "".join(f"{_comment(_member_doc(field, one))}{one.type} {one.name};\n" for field, one, _ in layout(options))
    name = _struct_name(options)
    return f"{_comment(options.doc)}typedef struct {name} {{\n{body}}} {name};\n\n"


def _parameters(function: Function) -> list[Member]:
    listed = [Member("tilemint_stream", "stream"), *(one for field in function.parameters for one in members(field))]
    return listed + ([Member(f"const {_struct_name(function.options)}*", "options")] if function.options else [])


def full_name(function: Function) -> str:
    """Of the function that takes the options, without its prefix."""
    return function.name + ("_with_options" if function.c_also_plain else "")


def _heads(function: Function, plain: bool = False) -> tuple[str, str]:
    name, listed = (
        (function.name, _parameters(function)[:-1]) if plain else (full_name(function), _parameters(function))
    )
    parameters = ", ".join(f"{one.type} {one.name}" for one in listed)
    return (
        f"tilemint_status tilemint_{name}({parameters})",
        f"tilemint_status tilemint_{name}_prepare({parameters}, size_t* scratch_bytes)",
    )


def _declarations(function: Function) -> str:
    call, prepare = _heads(function)
    nulls = "".join(f"\n`{field.name}` may be null." for field in function.parameters if field.is_optional)
    like = "Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null."
    text = f"{_comment(function.doc + nulls)}TILEMINT_API {call};\n{_comment(like)}TILEMINT_API {prepare};\n"
    if function.c_also_plain:
        text += _comment("The same two, with the default options.")
        text += "".join(f"TILEMINT_API {head};\n" for head in _heads(function, True))
    return text + "\n"


def _guarded(name: str, body: str) -> str:
    return f"#ifndef TILEMINT_C_{name.upper()}_H\n#define TILEMINT_C_{name.upper()}_H\n\n{body}\n#endif\n"


def header(schema: Schema) -> str:
    body = [*map(_enum, schema.enums), *map(_struct, schema.options), *map(_declarations, schema.functions)]
    return _comment(f"{schema.doc}\nInclude tilemint/tilemint.h.") + _guarded(
        schema.name,
        "/* NOLINTBEGIN(modernize-*): this is C */\n"
        + "".join(f'#include "tilemint/c/{name}.h"\n' for name in ("code", *schema.uses))
        + f'\n#ifdef __cplusplus\nextern "C" {{\n#endif\n\n{"".join(body)}#ifdef __cplusplus\n}}\n#endif\n'
        "/* NOLINTEND(modernize-*) */\n",
    )


def umbrella(schemas: list[Schema]) -> str:
    return _guarded("operations", "".join(f'#include "tilemint/c/{schema.name}.h"\n' for schema in schemas))


def _converted(field: Field) -> str:
    """The field's C++ value."""
    first, *rest = (("given." if field.is_option else "") + member.name for member in members(field))
    if field.type == "tensor":
        return f'read{".if_given" if field.is_optional else ""}({first}, "{field.name}")'
    if field.type == "scratch":
        return f"{{{first}, {rest[0]}}}"
    if field.is_extras:
        return "extra_list.list()"
    if field.enum is not None:
        last = _constant(field.enum, -1)
        return f'read.choice<{field.type}>({first}, {last}, "{field.name}")'
    if field.is_code and not field.is_option:
        return f'required({first}, "{field.name}").code'
    if field.is_code or field.type == "position" or (field.type == "float" and is_pointer(field)):
        value = f"{first}->code" if field.is_code else f"*{first}"
        if field.is_optional:
            return f"{first} == nullptr ? std::nullopt : std::optional({value})"
        return f"{first} == nullptr ? {f'{field.type}()' if field.is_code else field.default} : {value}"
    return f"{first} {'==' if field.c_name else '!='} 0" if field.type == "flag" else first


def _shell(function: Function) -> str:
    parameters = _parameters(function)
    body = f'const ArgumentReader read(stream, "{function.name}");\n'
    passed = [_converted(field) for field in function.parameters]
    if function.options is not None:
        body += f'const auto given = read_options(options, "{_struct_name(function.options)}");\n'
        for field, member, _ in layout(function.options)[1:]:
            body += f'read.check_zero(given.{member.name}, "{member.name}");\n' if field is None else ""
        values = ",\n".join(f".{field.name} = {_converted(field)}" for field in function.options.fields)
        passed.append(f"{function.options.name}{{{values}}}")
    for field in filter(lambda one: one.is_extras, function.fields):
        names = ", ".join(("given." if field.is_option else "") + member.name for member in members(field))
        body += f"const ArgumentList<max_extras> extra_list({names}, read.stream.device(), read.call);\n"
    # Statements fix the order in which the arguments are read, and so which error comes first.
    for i, field in enumerate(function.parameters):
        body += f"const auto& read_{field.name} = {passed[i]};\n"
        passed[i] = f"read_{field.name}"
    declared = ", ".join(f"{one.type} {one.name}" for one in parameters)
    forwarded = f"with_{function.name}_arguments({', '.join(one.name for one in parameters)}"
    call, prepare = _heads(function)
    return (
        f"template <class F>\nstatic tilemint_status with_{function.name}_arguments({declared}, F f) {{\n"
        f"return guarded([&] {{\n{body}f(read.stream, {', '.join(passed)});\n}});\n}}\n\n"
        f"{call} {{\nreturn {forwarded}, [](const auto&... all) {{ tilemint::{function.name}(all...); }});\n}}\n\n"
        f"{prepare} {{\nreturn {forwarded}, [&](StreamRef on, const auto&... all) {{ "
        f"prepare({function.name}_problem(all...), on, scratch_bytes); }});\n}}\n\n"
    )


def _plain_shells(function: Function) -> str:
    if not function.c_also_plain:
        return ""
    name, passed = f"tilemint_{full_name(function)}", ", ".join(one.name for one in _parameters(function)[:-1])
    call, prepare = _heads(function, True)
    return (
        f"{call} {{\nreturn {name}({passed}, nullptr);\n}}\n\n"
        f"{prepare} {{\nreturn {name}_prepare({passed}, nullptr, scratch_bytes);\n}}\n\n"
    )


def shells(schemas: list[Schema]) -> str:
    body = "".join(_shell(function) + _plain_shells(function) for schema in schemas for function in schema.functions)
    usings = "using namespace tilemint;\nusing namespace tilemint::capi;\n"
    return f'#include "capi/boundary.hpp"\n\n{usings}\n{body}'
