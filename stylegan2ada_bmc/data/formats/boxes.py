"""The nested boxes of AVIF and JPEG 2000 files, of which Pillow passes over some that change the picture."""

import struct
from collections.abc import Iterator


def boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each box's kind and content, without going into it."""
    start = 0
    while start + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        header = 8
        if length == 1:
            length, header = struct.unpack_from(">Q", content, start + 8)[0], 16
        elif length == 0:
            length = len(content) - start
        if length < header:
            return
        yield kind, content[start + header : start + length]
        start += length


def find(content: bytes, kind: bytes) -> bytes:
    """Return the content of the first box of that kind, or b""."""
    return next((inner for found, inner in boxes(content) if found == kind), b"")


def primary_properties(content: bytes) -> list[tuple[bytes, bytes]]:
    """Return the boxes that describe a HEIF file's main picture, and not its thumbnail or its alpha plane."""
    meta = find(content, b"meta")[4:]  # after the version and the flags
    primary, section = int.from_bytes(find(meta, b"pitm")[4:]), find(meta, b"iprp")
    properties, table = list(boxes(find(section, b"ipco"))), find(section, b"ipma")
    if not table:
        return []
    item_bytes, index_bytes = 4 if table[0] else 2, 2 if table[3] & 1 else 1
    at = 8
    while at + item_bytes < len(table):
        item, count = int.from_bytes(table[at : at + item_bytes]), table[at + item_bytes]
        first = at + item_bytes + 1
        at = first + count * index_bytes
        if item == primary:
            fields = (int.from_bytes(table[start : start + index_bytes]) for start in range(first, at, index_bytes))
            numbers = (field % 2 ** (8 * index_bytes - 1) for field in fields)  # the top bit means "essential"
            return [properties[number - 1] for number in numbers if number]
    return []
