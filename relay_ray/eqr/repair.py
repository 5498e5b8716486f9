"""Readings of a line whose quotes break the CSV rules."""

from collections.abc import Iterator


def repair(line: bytes, width: int) -> bytes | None:
    """The line written properly, if exactly one reading of it has `width` fields."""
    pieces = line.split(b",")
    if len(pieces) > width + 100:
        return None
    # For each number of pieces used and of fields made: a reading, or None if there are several.
    readings: list[dict[int, tuple[bytes, ...] | None]] = [{} for _ in range(len(pieces) + 1)]
    readings[0][0] = ()
    for start in range(len(pieces)):
        for end, value in _fields_from(pieces, start):
            for count, fields in readings[start].items():
                only = fields is not None and count + 1 not in readings[end]
                readings[end][count + 1] = (*(fields or ()), value) if only else None
    if reading := readings[-1].get(width):
        return b",".join(b'"' + value.replace(b'"', b'""') + b'"' for value in reading)
    return None


def _fields_from(pieces: list[bytes], start: int) -> Iterator[tuple[int, bytes]]:
    """Each field that could begin at a piece, with the piece after it."""
    first = pieces[start]
    if not first.startswith(b'"'):
        yield start + 1, first
        return
    if not first.endswith(b'"') and first.count(b'"') % 2 == 0:
        yield start + 1, first
    for end in range(start, len(pieces)):
        if end > start and pieces[end].startswith(b'"') and pieces[end] != b'"':
            return  # another quoted field opens here
        text = b",".join(pieces[start : end + 1])
        if len(text) > 1 and text.endswith(b'"'):
            yield end + 1, text[1:-1].replace(b'""', b'"')
