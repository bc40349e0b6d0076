"""Blanks the device code in a shared object that Hopper never loads, so that it compresses to nothing."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_MAGIC = b"\x50\xed\x55\xba"
_PTX, _CUBIN = 1, 2
_HOPPER = 90


class _Image(NamedTuple):
    kind: int
    architecture: int
    start: int
    size: int


def _section(elf: bytearray, wanted: bytes) -> tuple[int, int]:
    """Its start and end in a 64-bit file."""
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", elf, table + index * entry_size) for index in range(count)]
    for name, start, size in sections:
        if elf.startswith(wanted + b"\0", sections[names_index][1] + name):
            return start, start + size
    raise ValueError(f"the file has no section {wanted.decode()}")


def _fatbins(elf: bytearray) -> Iterator[list[_Image]]:
    at, section_end = _section(elf, b".nv_fatbin")
    while at < section_end:
        if not elf.startswith(_MAGIC, at):
            at += 8
            continue
        header_size, size = struct.unpack_from("<HQ", elf, at + 6)
        at, end, images = at + header_size, at + header_size + size, []
        while at < end:
            kind, header_size, size, architecture = struct.unpack_from("<H2xIQ12xI", elf, at)
            images.append(_Image(kind, architecture, at + header_size, size))
            at += header_size + size
        yield images


def keep_only_hopper(elf: bytearray) -> None:
    """A fatbin without a cubin for Hopper keeps the PTX that the driver can compile for it."""
    for images in _fatbins(elf):
        kept = [image for image in images if (image.kind, image.architecture) == (_CUBIN, _HOPPER)]
        kept = kept or [image for image in images if image.kind == _PTX and image.architecture <= _HOPPER]
        for image in images:
            if image not in kept:
                elf[image.start : image.start + image.size] = bytes(image.size)
