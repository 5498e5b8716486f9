"""Zips, which CAISO and ERCOT wrap everything in, and the gzip in which EIA may reply."""

import gzip
import io
import struct
import zipfile
import zlib
from typing import cast

from isal import isal_zlib

from relay_ray.errors import Code, RelayError

MAX_BYTES = 2**29
"""The most that one payload may hold, zipped or unzipped."""
_ISAL_ERROR = cast(type[Exception], isal_zlib.error)  # its stubs declare an instance


def is_zip(body: bytes) -> bool:
    return body.startswith(b"PK")


def too_large(name: str) -> RelayError:
    message = f"It holds more than {MAX_BYTES // 2**20} MiB."
    return RelayError(Code.LIMIT_EXCEEDED, message, name, "Take it in smaller parts.")


def gunzipped(name: str, body: bytes) -> bytes:
    """Anything that is not gzip is returned as it is."""
    if not body.startswith(b"\x1f\x8b"):
        return body
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(name, error) from None
    if len(data) > MAX_BYTES:
        raise too_large(name)
    return data


def members(name: str, body: bytes) -> list[tuple[str, bytes]]:
    """The files in a zip. A workbook, or anything that is not a zip, is its own only member."""
    if not is_zip(body):
        return [(name, body)]
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise too_large(name)
            if "xl/workbook.xml" in archive.namelist():
                return [(name, body)]
            files = [entry for entry in archive.infolist() if _is_data(entry.filename)]
            return [(entry.filename, _inflate(archive, entry, body)) for entry in files]
    except (zipfile.BadZipFile, _ISAL_ERROR, EOFError, RuntimeError, ValueError) as error:
        raise _damaged(name, error) from None


def _damaged(name: str, error: Exception) -> RelayError:
    message = f"The zip is damaged or cut short: {error}."
    return RelayError(Code.PARSE_FAILED, message, name, "Download it again.")


def _inflate(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, body: bytes) -> bytes:
    """isal inflates three times as fast as zipfile, which still checks the local header."""
    with archive.open(entry) as member:
        if entry.compress_type != zipfile.ZIP_DEFLATED:
            return member.read()
    start = (
        entry.header_offset + 30 + sum(struct.unpack_from("<HH", body, entry.header_offset + 26))
    )
    packed = memoryview(body)[start : start + entry.compress_size]
    data = isal_zlib.decompressobj(-15).decompress(packed, entry.file_size + 1)
    if (len(data), isal_zlib.crc32(data)) != (entry.file_size, entry.CRC):
        raise zipfile.BadZipFile(f"bad CRC-32 for {entry.filename}")
    return data


def _is_data(path: str) -> bool:
    """Leaves out folders, and what macOS adds to a zip."""
    return not path.endswith("/") and not path.rpartition("/")[2].startswith(".")
