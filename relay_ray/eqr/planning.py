"""The work that a quarter is owed. `plan` prints it, and `run` does it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from pydantic import ValidationError

from relay_ray.eqr.archives import Archive, Directory, read_filings
from relay_ray.eqr.download import missing_ranges
from relay_ray.eqr.results import Action, QuarterlyOptions, QuarterPlan
from relay_ray.eqr.state import RECEIPTS, Filing, Quarter, Receipt
from relay_ray.eqr.tables import RULES
from relay_ray.eqr.units import filing_id, unread_filing
from relay_ray.eqr.zips import Member
from relay_ray.storage import Store, in_parallel
from relay_ray.version import VERSION

# Weights are zipped bytes. Opening a filing costs about as much as reading this many.
FILING_WEIGHT = 20_000
LIGHTEST_UNIT, HEAVIEST_UNIT = 2**23, 2**26
UNITS_A_QUARTER = 16


@dataclass
class Work:
    archive: Archive
    previous: Quarter | None
    keep_raw: bool
    action: Action = "none"
    reason: str = "Its archive is unchanged."
    directory: Directory = field(default_factory=lambda: Directory({}, 0, "", []))
    before: list[Filing] = field(default_factory=list)
    kept: list[Filing] = field(default_factory=list)
    """The filings of today's archive that need no reading, the excluded ones among them."""
    owed: list[str] = field(default_factory=list)
    removed: list[Filing] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)
    units: list[tuple[Member, ...]] = field(default_factory=list)

    @property
    def quarter(self) -> str:
        return self.archive.quarter

    @property
    def verified_by(self) -> Literal["md5", "crc"]:
        return "md5" if self.archive.md5 else "crc"

    @property
    def resumed(self) -> int:
        return len(self.owed) - sum(map(len, self.units))

    @property
    def rewritten_bytes(self) -> int:
        parts = self.previous.parts if self.previous and self.action == "refresh" else {}
        touched = {filing.part for filing in self.removed if filing.part}
        return sum(file.bytes for n in touched & parts.keys() for file in parts[n].values())

    @property
    def weight(self) -> int:
        hashing = self.archive.bytes // 20 if self.action != "none" else 0
        return sum(map(weight_of, self.units)) + self.rewritten_bytes + hashing

    def describe(self) -> QuarterPlan:
        archive = self.archive
        if archive.link:
            download = sum(end - start for start, end in missing_ranges(archive))
        else:
            download = archive.bytes if archive.is_remote and self.action != "none" else 0
        # Parquet comes out a little smaller than the zips, and the raw mirror a little larger.
        unread = sum(member.size for unit in self.units for member in unit)
        output = (archive.bytes if self.action == "download" else unread) * (1 + 2 * self.keep_raw)
        return QuarterPlan(
            quarter=self.quarter,
            archive=archive.origin,
            action=self.action,
            reason=self.reason,
            archive_bytes=archive.bytes,
            download_bytes=download,
            disk_bytes=output + self.rewritten_bytes + (download if archive.link else 0),
            added=self.owed,
            removed=[filing.id for filing in self.removed],
            units=len(self.units),
            resumed_filings=self.resumed,
        )


def plan_quarter(work: Work, home: Store, options: QuarterlyOptions, *, reprocess: bool) -> Work:
    """Fills in what is owed, by comparing the archive's directory with the stored quarter."""
    previous = work.previous
    was_excluded = set(previous.summary.excluded if previous else ())
    excluded = {filing_id(name) for name in options.exclude_filings}
    excluded |= was_excluded if reprocess else set()
    afresh = _reason_to_start_afresh(work, reprocess)
    same = (
        previous is not None
        and work.archive.md5 in (None, previous.edition.md5)
        and work.archive.is_edition(previous.edition)
    )
    if same and not afresh and excluded == was_excluded:
        return work
    work.directory = read_filings(work.archive)
    work.before = previous.filings(home) if previous else []
    _sort_filings(work, [] if afresh else work.before, excluded)
    members = _resume(work, home)
    work.units = _pack(members)
    if afresh:
        work.action, work.reason = "rebuild" if previous else "build", afresh
    elif work.owed or work.removed or excluded & work.directory.filings.keys() != was_excluded:
        work.action = "refresh"
        work.reason = f"{len(work.owed)} filings were added and {len(work.removed)} removed."
    elif not same:
        work.action, work.reason = "verify", "Its archive is new, but holds the same filings."
    return work


def _reason_to_start_afresh(work: Work, reprocess: bool) -> str | None:
    if work.previous is None:
        return "It has not been built."
    if work.previous.rules != RULES:
        return "It was built under other extraction rules."
    if work.previous.keep_raw != work.keep_raw:
        return f"Its raw mirror is to be {'added' if work.keep_raw else 'dropped'}."
    return "It is to be reprocessed." if reprocess else None


def _sort_filings(work: Work, known: list[Filing], excluded: set[str]) -> None:
    """Splits today's filings into the kept and the owed."""
    today = {name: unread_filing(member) for name, member in work.directory.filings.items()}
    same = {
        f.id: f
        for f in known
        if f.id in today and f.key == today[f.id].key and f.condition != "excluded"
        if f.id not in excluded
    }
    for name, filing in today.items():
        if name in excluded:
            work.kept.append(replace(filing, condition="excluded"))
        elif name in same and (same[name].superseded_by or name) in same:
            work.kept.append(replace(same[name]))
        else:
            work.owed.append(name)
    held = {filing.key for name, filing in today.items() if name not in excluded}
    work.removed = [f for f in work.before if f.key not in held and f.condition != "excluded"]


def _resume(work: Work, home: Store) -> list[Member]:
    """Adopts the units that an earlier run finished, and returns what is left to read."""
    members = work.directory.filings
    left = {(name, members[name].crc, members[name].size) for name in work.owed}
    excluded = {filing.key for filing in work.kept if filing.condition == "excluded"}
    for receipt in read_receipts(home, work.quarter).values():
        keys = {filing.key for filing in receipt.filings} - excluded
        if keys and keys <= left and receipt.keep_raw == work.keep_raw:
            work.receipts.append(receipt)
            left -= keys
    return [members[name] for name, _, _ in sorted(left)]


def read_receipts(home: Store, quarter: str = "") -> dict[str, Receipt]:
    """By path. One that other code wrote only saves work, so it can be passed over."""

    def read(path: str) -> Receipt | None:
        try:
            receipt = Receipt.model_validate_json(home.read(path))
        except (ValidationError, FileNotFoundError):
            return None
        return receipt if (receipt.release, receipt.rules) == (VERSION, RULES) else None

    paths = [entry.path for entry in home.files(f"{RECEIPTS}/{quarter}")]
    found = zip(paths, in_parallel(read, paths), strict=True)
    return {path: receipt for path, receipt in found if receipt}


def weight_of(members: Iterable[Member]) -> int:
    return sum(member.size + FILING_WEIGHT for member in members)


def _pack(members: list[Member]) -> list[tuple[Member, ...]]:
    """Filings of like size share a unit, so a refiled small one never rewrites a large one.

    The last units are lighter, so that the workers finish together.
    """
    left, room = weight_of(members), 0
    target = min(left // UNITS_A_QUARTER, HEAVIEST_UNIT)
    units: list[list[Member]] = []
    for member in sorted(members, key=lambda member: -member.size):
        weight = member.size + FILING_WEIGHT
        if weight > room:
            units.append([])
            room = max(min(target, left // 3), target // 4, LIGHTEST_UNIT)
        units[-1].append(member)
        room, left = room - weight, left - weight
    return [tuple(sorted(unit, key=lambda member: member.name)) for unit in units]
