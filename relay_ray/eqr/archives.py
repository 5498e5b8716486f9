"""Finds quarterly archives and reads their directories."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from relay_ray.context import Context
from relay_ray.eqr import limits
from relay_ray.eqr.quarters import FIRST
from relay_ray.eqr.state import DOWNLOADS, Edition
from relay_ray.eqr.units import filing_id
from relay_ray.eqr.zips import Damage, Member, read_directory
from relay_ray.errors import Code, RelayError
from relay_ray.storage import Store

NAME = re.compile(r"(ferceqr|csv|xml)[-_](\d{4})[-_]?q([1-4])\.zip", re.IGNORECASE)
NAMING = "Name archives like ferceqr-2024q1.zip or CSV_2024_Q1.zip."
XML = "This is FERC's XML archive, which relay does not read."
USE_CSV = "Use the quarter's CSV archive, which holds the same filings."
OLD = "This is an archive from before 2013q3, when EQR was a database dump in another format."
FROM_2013 = "relay reads quarters from 2013q3 on."


@dataclass(frozen=True)
class Archive:
    quarter: str
    store: Store
    path: str
    bytes: int
    origin: str
    """Where the user knows it from."""
    link: str | None = None
    """Where to download it from, if it is not at `path` yet."""
    modified: str | None = None
    ranged: bool = True
    md5: str | None = None
    """As the metadata lists it."""

    @property
    def in_home(self) -> bool:
        return self.path.startswith(f"{DOWNLOADS}/")

    @property
    def is_remote(self) -> bool:
        return not (self.store.is_local or self.in_home)

    def directory_digest(self, start: int) -> str:
        """The directory holds each filing's name, CRC and size, so it stands for the archive."""
        return hashlib.sha256(self.store.read(self.path, start, self.bytes)).hexdigest()

    def is_edition(self, edition: Edition) -> bool:
        if self.bytes != edition.bytes or (self.in_home and self.path != edition.path):
            return False
        return self.directory_digest(edition.directory_start) == edition.directory_sha256


def quarter_of(name: str) -> str | None:
    match = NAME.fullmatch(name)
    return f"{match[2]}q{match[3]}" if match else None


def choose(
    names: Iterable[str], wanted: Iterable[str], where: str
) -> tuple[dict[str, str], list[str]]:
    """The archive for each wanted quarter, or for all, and remarks on zips that are passed over."""
    wanted, chosen, passed_over = set(wanted), dict[str, str](), []
    for name in sorted(name for name in names if name.lower().endswith(".zip")):
        quarter = quarter_of(name)
        if name.startswith(".") or (wanted and quarter and quarter not in wanted):
            continue
        if not quarter:
            passed_over.append((name, "Its name does not give its quarter.", NAMING))
        elif name.lower().startswith("xml"):
            passed_over.append((name, XML, USE_CSV))
        elif quarter < FIRST:
            passed_over.append((name, OLD, FROM_2013))
        elif chosen.setdefault(quarter, name) != name:
            message = f"{chosen[quarter]} and {name} are both archives of {quarter}."
            raise RelayError(Code.CONFIG_INVALID, message, where, "Keep one, or name one file.")
    if passed_over and not chosen:
        name, message, hint = passed_over[0]
        raise RelayError(Code.CONFIG_INVALID, message, name, hint)
    if (missing := sorted(wanted - chosen.keys())) or not chosen:
        message = f"There is no archive {'for ' + ', '.join(missing) if missing else 'here'}."
        raise RelayError(Code.CONFIG_INVALID, message, where, f"Check --archive. {NAMING}")
    return chosen, [f"{name} was passed over. {why} {hint}" for name, why, hint in passed_over]


def split_url(context: Context, url: str) -> tuple[Store, str]:
    """A file's folder and name."""
    folder, _, name = context.store(url).root.replace("\\", "/").rpartition("/")
    return context.store(folder or "/"), name


def find_stored(
    context: Context, url: str, wanted: Iterable[str]
) -> tuple[dict[str, Archive], list[str]]:
    """The archives at a path or in an object store."""
    if url.lower().endswith(".zip"):
        store, name = split_url(context, url)
        sizes = {name: store.size(name)} if store.exists(name) else {}
    else:
        store = context.store(url)
        sizes = {entry.path: entry.size for entry in store.files(deep=False)}
    chosen, remarks = choose(sizes, wanted, url)
    return {q: Archive(q, store, n, sizes[n], store.url(n)) for q, n in chosen.items()}, remarks


def find_recorded(context: Context, quarter: str, edition: Edition) -> Archive:
    """The archive that a quarter was last built from."""
    store = context.store(edition.folder) if edition.folder else context.home
    if not store.exists(edition.path):
        message = f"The archive of {quarter} is no longer here."
        hint = "Give its place in --archive."
        raise RelayError(Code.CONFIG_INVALID, message, store.url(edition.path), hint)
    return Archive(quarter, store, edition.path, store.size(edition.path), edition.origin)


@dataclass(frozen=True)
class Directory:
    filings: dict[str, Member]
    start: int
    digest: str
    remarks: list[str]


def read_filings(archive: Archive) -> Directory:
    try:
        with archive.store.open(archive.path) as stream:
            members = read_directory(stream, limits.ARCHIVE_MEMBERS, archive.origin)
    except Damage as damage:
        message, hint = f"This is not a whole zip: {damage}.", "Fetch the archive again."
        raise RelayError(Code.PARSE_FAILED, message, archive.origin, hint) from None
    files = [member for member in members if not member.is_clutter]
    zips = [member for member in files if member.name.lower().endswith(".zip")]
    _require_csv_filings(archive, files, zips)
    ids = [filing_id(member.base_name) for member in zips]
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        message, hint = f"It holds {repeated[0]} more than once.", "Fetch the archive again."
        raise RelayError(Code.PARSE_FAILED, message, archive.origin, hint)
    remarks = []
    if others := [member.name for member in files if not member.name.lower().endswith(".zip")]:
        remarks.append(f"{len(others)} of its files, such as {others[0]}, are not filings' zips.")
    named = map(re.compile(r"CSV_(\d{4})_Q(\d)_").match, ids)
    if foreign := [m.string for m in named if m and f"{m[1]}q{m[2]}" != archive.quarter]:
        remarks.append(
            f"{len(foreign)} of its filings, such as {foreign[0]}, name another quarter."
        )
    start = members[-1].end
    filings = dict(zip(ids, zips, strict=True))
    return Directory(filings, start, archive.directory_digest(start), remarks)


def _require_csv_filings(archive: Archive, files: list[Member], zips: list[Member]) -> None:
    names = [member.base_name.lower() for member in zips or files]
    if names and all(name.startswith("xml_") or name.endswith(".xml") for name in names):
        message, hint = XML, USE_CSV
    elif zips:
        return
    elif any(name.endswith((".dbf", ".dbc", ".mdb")) for name in names):
        message, hint = OLD, FROM_2013
    else:
        message = "It holds no filings' zips: it may be one filing, or a dump from before 2013q3."
        hint = "Use FERC's quarterly CSV archive, which holds a zip for each filing."
    raise RelayError(Code.PARSE_FAILED, message, archive.origin, hint)
