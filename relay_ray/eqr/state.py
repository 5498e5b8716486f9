"""What the home records about EQR: snapshots of quarters, and the filings and files in each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, model_validator

from relay_ray.eqr.results import QuarterSummary, SellerChange
from relay_ray.eqr.schema.formats import FERC_CSV, PUDL
from relay_ray.eqr.slices import WHOLE, Slice
from relay_ray.storage import FRESH, Area, Store, StoredFile, fresh_name, keep_bytes
from relay_ray.storage.snapshots import parse_versioned
from relay_ray.version import VERSION as RELEASE

AREA = "eqr"
VERSION = 2
FILES = f"{AREA}/files"
RECEIPTS = f"{AREA}/receipts"
DOWNLOADS = f"{AREA}/downloads"
SINGLES = f"{AREA}/filings"
TWINS = f"{AREA}/twins"
"""A second copy of each manifest and record of changes, since no archive can supply those."""
PUDL_PREFIX = "PUDL_"
"""Begins the id of each filing whose rows came from PUDL."""
SCAN = "transactions_scan"
"""Not a published table: the rule counts of the transactions file beside it."""


class DataFile(StoredFile, frozen=True):
    """An immutable Parquet file in the home."""

    bytes: int
    sha256: str
    rows: int


Files = dict[str, DataFile]
"""By table name."""
FilingKey = tuple[str, int, int]
"""A filing's id, CRC and size, which together stand for its bytes."""


class Compact:
    """A dataclass with slots that is pickled and copied by its values, faster than by names."""

    __slots__: tuple[str, ...] = ()
    _values: ClassVar[attrgetter[Any]]

    def __init_subclass__(cls) -> None:
        if cls.__slots__:  # A dataclass gains them as it is made a second time.
            cls._values = attrgetter(*cls.__slots__)

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), self._values(self)

    def changed(self, **fields: Any) -> Self:
        """Returns a copy with these fields replaced."""
        copy = type(self)(*self._values(self))
        for name, value in fields.items():
            setattr(copy, name, value)
        return copy


# A rebuild holds 200,000 filings on the driver, so these two are not Pydantic's larger objects.
@dataclass(slots=True)
class Counts(Compact):
    """One CSV: its records by the counter's reading, and its rows by the parser's."""

    records: int = 0
    rows: int = 0


@dataclass(slots=True)
class Filing(Compact):
    id: str
    crc: int
    bytes: int
    condition: Literal["loaded", "salvaged", "corrupt", "excluded", "skipped"] = "loaded"
    seller: str | None = None
    seller_name: str | None = None
    """From the identity file or, where that names none, the first contract or sale."""
    period: str | None = None
    """The quarter that the filing says it is for, like 2024q1. None when it does not say."""
    unread: list[str] = field(default_factory=list)
    """The kinds of CSV that it holds, or may hold, but that could not be read."""
    skipped: list[str] = field(default_factory=list)
    """The kinds of CSV that the slice leaves out. With all four, its condition is skipped."""
    earlier: list[int] = field(default_factory=list)
    """Of PUDL's copy, the `crc` that it had in each edition before."""
    superseded_by: str | None = None
    files: dict[str, Counts] = field(default_factory=dict)
    """By kind of CSV."""
    clock_change_rows: int = 0
    unknown_codes: int = 0
    warnings: list[str] = field(default_factory=list)
    part: int | None = None
    """The number of the published files that hold its rows."""
    origin: Literal["archive", "single", "retained"] = "archive"
    """A single filing was given on its own. A retained one has left, with no fit replacement."""

    @property
    def key(self) -> FilingKey:
        return self.id, self.crc, self.bytes

    @property
    def status(self) -> str:
        return "superseded" if self.superseded_by else self.condition

    @property
    def is_live(self) -> bool:
        return self.status not in ("superseded", "excluded", "skipped")

    @property
    def is_pudls(self) -> bool:
        return self.id.startswith(PUDL_PREFIX)


class Document(BaseModel):
    """A JSON file in the home."""

    version: int = VERSION

    @classmethod
    def read(cls, home: Store, path: str) -> Self:
        return parse_versioned(cls, home.read(path), VERSION, home.url(path))

    def write(self, home: Store, quarter: str) -> StoredFile:
        """Stores it, and its twin, among a quarter's files."""
        path, data = f"{FILES}/{quarter}/{fresh_name()}.json", self.model_dump_json().encode()
        home.write(twin_of(path), data)
        return keep_bytes(home, path, data)


def twin_of(path: str) -> str:
    return TWINS + path.removeprefix(FILES)


class Changes(Document):
    """What one edition changed."""

    sellers: list[SellerChange]


class ChangesFile(StoredFile, frozen=True):
    known_at: datetime


class Manifest(Document):
    """A quarter's filings, kept beside the snapshot so that `plan` and `status` stay quick."""

    filings: list[Filing]
    vacated: dict[str, int] = {}
    """The parts of sellers that have left or been renamed, to which they would return."""


class Receipt(Document):
    """A finished unit. Until its quarter commits, this lets a later run skip the work."""

    release: str = RELEASE
    """An upgrade may mend whatever failed the quarter, so it reads the filings again."""
    rules: str
    keep_raw: bool
    scope: str = ""
    """A digest of the slice and of PUDL's files, where those decided the rows."""
    filings: list[Filing]
    files: Files


class Edition(BaseModel, frozen=True):
    """The archive that a quarter was built from."""

    folder: str | None
    """None when the archive was downloaded into the home."""
    path: str
    origin: str
    bytes: int
    md5: str
    """Empty for an unpacked archive."""
    directory_start: int
    directory_sha256: str
    sha256: str | None = None
    """Only of a download in the home."""


class PudlFile(BaseModel, frozen=True):
    """One table of a quarter, as PUDL had it."""

    origin: str
    path: str
    bytes: int
    modified: str
    download: StoredFile | None
    """The home's copy, which may be an excerpt. None for a file that is read where it is."""
    unread_columns: list[str]


class PudlEdition(BaseModel, frozen=True):
    """The files of PUDL's that a quarter was built from."""

    origin: str
    files: dict[str, PudlFile]

    def copies(self) -> list[StoredFile]:
        return [file.download for file in self.files.values() if file.download]


class SingleFiling(StoredFile, frozen=True):
    """The home's copy of a filing that was given on its own."""

    id: str
    crc: int
    bytes: int
    shadows: int | None = None
    """The CRC of the archive's filing of the same name, which it was given to replace."""


class Superseded(BaseModel):
    """Files that hold the rows of filings that are in the archive but were replaced."""

    filing_ids: list[str]
    files: Files


class Quarter(BaseModel):
    edition: Edition | None
    """None while it is from PUDL, or holds only single filings."""
    pudl: PudlEdition | None = None
    slice: Slice = WHOLE
    singles: list[SingleFiling] = []
    rules: str
    columns: str = "cc18413e4e23"
    """The digest of the columns that its files have. Format 1 knew only these."""
    keep_raw: bool
    manifest: StoredFile
    parts: dict[int, Files]
    """Part 0 holds the filings table, and an empty file for each table that once had no other."""
    last_part: int
    superseded: list[Superseded]
    changes: list[ChangesFile]
    substitutes: dict[str, DataFile] = {}
    """By the path of a lost file that past snapshots name, a rebuilt one with the same rows."""
    summary: QuarterSummary

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Reads a manifest and changes that are given by their paths alone."""
        if not isinstance(fields.get("manifest"), str):
            return fields
        changes = [{"path": path, "known_at": time} for path, time in fields["changes"].items()]
        return fields | {"manifest": {"path": fields["manifest"]}, "changes": changes}

    @property
    def has_todays_rules(self) -> bool:
        return self.rules == (PUDL if self.pudl else FERC_CSV).rules

    def files_of(self, table: str) -> list[DataFile]:
        return [files[table] for files in self.parts.values() if table in files]

    def data_files(self) -> Iterator[tuple[str, DataFile]]:
        """Yields each Parquet file with its table, those of superseded filings included."""
        for files in (*self.parts.values(), *(old.files for old in self.superseded)):
            yield from files.items()

    def twinned(self) -> list[tuple[StoredFile, StoredFile]]:
        """Pairs each JSON document with its twin. Those of format 1 have neither twin nor hash."""
        documents = [file for file in (self.manifest, *self.changes) if file.sha256]
        return [(file, file.model_copy(update={"path": twin_of(file.path)})) for file in documents]

    def stored_files(self) -> list[StoredFile]:
        """Lists everything in the home that it refers to."""
        files = [self.manifest, *self.changes, *self.singles, *self.substitutes.values()]
        files += self.pudl.copies() if self.pudl else []
        if (edition := self.edition) and not edition.folder:
            files.append(StoredFile(path=edition.path, bytes=edition.bytes, sha256=edition.sha256))
        return files + [twin for _, twin in self.twinned()] + [f for _, f in self.data_files()]


class State(BaseModel):
    home_id: str
    quarters: dict[str, Quarter]
    excluded: list[str] = []
    """The filings to leave out, of whichever quarter."""
    slice: Slice | None = None
    """What runs take, unless that is everything."""
    publish_to: str | None = None
    """The published tree, unless it is the default. One inside the home is relative to it."""
    ancestors: dict[int, str] = {}
    """The id of each earlier snapshot, by which a tree is known to stem from this history."""

    @model_validator(mode="after")
    def _from_format_1(self) -> Self:
        """Gathers the exclusions, where they were recorded only by quarter."""
        if "excluded" not in self.model_fields_set:
            self.excluded = sorted(n for q in self.quarters.values() for n in q.summary.excluded)
        return self


EQR = Area(
    AREA,
    State,
    VERSION,
    paths=lambda state: (f.path for q in state.quarters.values() for f in q.stored_files()),
    swept={
        FILES: rf"\d{{4}}q\d/{FRESH}(\.json|/(\w*ferceqr__\w+|{SCAN})\.parquet)",
        TWINS: rf"\d{{4}}q\d/{FRESH}\.json",
        RECEIPTS: rf"\d{{4}}q\d/{FRESH}\.json",
        DOWNLOADS: rf"\d{{4}}q\d-{FRESH}\.(zip|parquet)(\.pieces/\d+)?",
        SINGLES: rf"\d{{4}}q\d/{FRESH}/CSV_\w+\.zip",
    },
)
