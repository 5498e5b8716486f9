"""One inner zip: its CSVs by kind, and its seller."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from relay_ray.eqr import limits
from relay_ray.eqr.records import Records
from relay_ray.eqr.state import Filing
from relay_ray.eqr.tables import IDENTITY, Table
from relay_ray.eqr.zips import Damage, Member, inflate, read_directory, read_range, walk_headers
from relay_ray.errors import Code, RelayError

CSV_NAME = re.compile(r"(?:^|[_ -])(ident|contracts|transactions|indexpub)\.csv$", re.IGNORECASE)
IN_MEMORY_BYTES = 2**25


@dataclass
class FilingZip:
    filing: Filing
    stream: IO[bytes]
    csvs: dict[str, Member] = field(default_factory=dict)

    def records(self, table: Table) -> Records:
        member = self.csvs[table.file]
        blocks = inflate(read_range(self.stream, member.start, member.end), member)
        return Records(blocks, table, f"{self.filing.id}/{member.name}")


@contextmanager
def open_filing(
    pieces: Iterable[bytes], archive: str, member: Member, filing: Filing, scratch: Path
) -> Iterator[FilingZip]:
    """`pieces` are its bytes in the archive. Its condition, seller and warnings go to `filing`."""
    limits.enforce(member.size, limits.FILING_ZIP_BYTES, "bytes in a filing's zip", filing.id)
    with SpooledTemporaryFile(IN_MEMORY_BYTES, dir=str(scratch)) as stream:
        try:
            for block in inflate(pieces, member):
                stream.write(block)
        except Damage as damage:
            message = f"The archive's copy of {member.name} cannot be read: {damage}."
            hint = f"Fetch the archive again. {limits.SKIP_HINT}"
            raise RelayError(Code.CHECKSUM_MISMATCH, message, archive, hint) from None
        opened = FilingZip(filing, stream, _by_kind(_members(stream, filing), filing))
        _read_seller(opened)
        yield opened


def _members(stream: IO[bytes], filing: Filing) -> list[Member]:
    try:
        members = read_directory(stream, limits.FILING_MEMBERS, filing.id)
    except Damage:
        members, complete = walk_headers(stream, limits.FILING_MEMBERS, filing.id)
        filing.condition = "salvaged"
        if not (members and complete):
            filing.condition = "corrupt"
            filing.warnings.append("Its zip is cut short." if members else "It is not a zip.")
    return [member for member in members if not member.is_clutter]


def _by_kind(members: list[Member], filing: Filing) -> dict[str, Member]:
    csvs: dict[str, Member] = {}
    for member in members:
        if not (match := CSV_NAME.search(member.base_name)):
            filing.warnings.append(f"The unknown file {member.name} was not read.")
            continue
        kind = match[1].lower().replace("indexpub", "index_pub")
        if kind in csvs:
            message = f"It holds two {kind} files, {csvs[kind].name} and {member.name}."
            raise RelayError(Code.PARSE_FAILED, message, filing.id, limits.SKIP_HINT)
        csvs[kind] = member
    nested = not csvs and any(member.name.lower().endswith(".zip") for member in members)
    limits.enforce(2 + nested, 2, "levels of zips", filing.id)
    inflated = sum(member.size for member in csvs.values())
    limits.enforce(inflated, limits.FILING_INFLATED_BYTES, "inflated bytes a filing", filing.id)
    if not csvs:
        filing.condition = "corrupt"
        filing.warnings.append("It holds no EQR file.")
    return csvs


def _read_seller(opened: FilingZip) -> None:
    """The FS row names the seller. The first row is often an agent that many sellers share."""
    filing = opened.filing
    sellers: dict[str, str | None] = {}
    try:
        for row in _identity_rows(opened):
            company = row.get("company_identifier", "").strip().upper()
            is_seller = row.get("filer_unique_id", "").strip().upper().startswith("FS")
            if company and is_seller and len(sellers) < 2:
                sellers.setdefault(company, row.get("company_name") or None)
    except Damage:
        sellers = {}
    if sellers:
        filing.seller, filing.seller_name = next(iter(sellers.items()))
    elif opened.csvs:
        filing.warnings.append(
            "Its identity file is missing, unreadable or names no seller; its seller id is NULL."
        )
    if len(sellers) > 1:
        filing.warnings.append(f"It names several sellers; its rows go to {filing.seller}.")


def _identity_rows(opened: FilingZip) -> Iterator[dict[str, str]]:
    if IDENTITY.file in opened.csvs:
        records = opened.records(IDENTITY)
        for block in records:
            yield from csv.DictReader(io.StringIO(block.data.decode(), newline=""), records.header)
