"""Works out what one quarter is owed. `plan` prints it, and `run` does it."""

from dataclasses import dataclass, field

from relay_ray.eqr.archives.archive import (
    Archive,
    Directory,
    PudlCopy,
    list_with_crcs,
)
from relay_ray.eqr.archives.download import missing_ranges
from relay_ray.eqr.plan.request import QuarterRequest, unsupplied
from relay_ray.eqr.plan.units import adopt_receipts, pack_units, weight_of
from relay_ray.eqr.results import Action, QuarterPlan
from relay_ray.eqr.schema.tables import TRANSACTIONS
from relay_ray.eqr.specs import ExtractSpec
from relay_ray.eqr.state import (
    Filing,
    FilingKey,
    PudlEdition,
    Receipt,
    SingleFiling,
)

PUDL_WEIGHT = 2**22
"""Listing and validating a quarter takes about as long as reading this many bytes."""


@dataclass(frozen=True)
class QuarterWork:
    """What one quarter is owed: the filings to keep, to read and to remove."""

    request: QuarterRequest
    action: Action = "none"
    reason: str = "Its archive is unchanged."
    directory: Directory | None = None
    singles: list[SingleFiling] = field(default_factory=list)
    """The single filings that the quarter is to hold, earlier ones included."""
    kept: list[Filing] = field(default_factory=list)
    """Today's filings that need no reading, the excluded ones among them."""
    owed: list[Filing] = field(default_factory=list)
    removed: list[Filing] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)
    units: list[ExtractSpec] = field(default_factory=list)
    pudl: PudlEdition | None = None
    """Known, as are the filings, only once PUDL's files have been read."""

    @property
    def quarter(self) -> str:
        return self.request.quarter

    @property
    def origin(self) -> str:
        archive, singles = self.request.archive, self.request.singles
        if self.request.pudl:
            return self.request.pudl.origin
        if singles and self.request.is_same_edition:
            return singles[0].store.url(singles[0].path)
        return archive.origin if archive else self.quarter

    @property
    def is_afresh(self) -> bool:
        return self.action in ("build", "rebuild")

    @property
    def hashed_archive(self) -> Archive | None:
        """The zip whose md5 is to be taken: a new one, or one that is read whole."""
        archive, is_owed = self.request.archive, self.action != "none"
        if is_owed and archive and not archive.unpacked:
            return archive if self.is_afresh or not self.request.is_same_edition else None
        return None

    @property
    def resumed(self) -> int:
        return len(self.owed) - sum(len(unit.members) for unit in self.units)

    @property
    def rewritten_bytes(self) -> int:
        previous = self.request.previous
        parts = previous.parts if previous and not self.is_afresh else {}
        touched = {filing.part for filing in self.removed if filing.part}
        return sum(file.bytes for n in touched & parts.keys() for file in parts[n].values())

    @property
    def weight(self) -> int:
        if copy := self.request.pudl:
            return PUDL_WEIGHT + sum(file.store.size(file.path) for file in copy.files.values())
        hashing = archive.bytes // 20 if (archive := self.hashed_archive) else 0
        return sum(weight_of(unit.members) for unit in self.units) + self.rewritten_bytes + hashing

    def describe(self) -> QuarterPlan:
        if copy := self.request.pudl:
            return self._describe_pudl(copy)
        archive, link = self.request.archive, self.request.archive and self.request.archive.link
        size = archive.bytes if archive else 0
        if archive and link:
            download = sum(end - start for start, end in missing_ranges(archive))
        else:
            download = size if archive and archive.is_remote and self.action != "none" else 0
        # Parquet comes out a little smaller than the zips, and the raw mirror a little larger.
        unread = sum(member.size for unit in self.units for member in unit.members)
        output = (size if self.action == "download" else unread) * (1 + 2 * self.request.keep_raw)
        copied = sum(single.copy.bytes for single in self.request.singles) + download * bool(link)
        return QuarterPlan(
            quarter=self.quarter,
            archive=self.origin,
            action=self.action,
            reason=self.reason,
            archive_bytes=size,
            download_bytes=download,
            disk_bytes=output + self.rewritten_bytes + copied,
            added=[filing.id for filing in self.owed],
            removed=[filing.id for filing in self.removed],
            units=len(self.units),
            resumed_filings=self.resumed,
        )

    def _describe_pudl(self, copy: PudlCopy) -> QuarterPlan:
        read = [] if self.action == "none" else list(copy.files.values())
        whole = [file for file in read if file is not copy.excerpt]
        copied = sum(end - start for f in whole if f.link for start, end in missing_ranges(f))
        copied += copy.footer_bytes if copy.excerpt and copy.excerpt.link else 0
        sales = None if copy.slice.has_all(TRANSACTIONS.file) else copy.files.get(TRANSACTIONS.file)
        return QuarterPlan(
            quarter=self.quarter,
            archive=self.origin,
            action=self.action,
            reason=self.reason,
            archive_bytes=copy.bytes,
            download_bytes=copied + sum(file.bytes for file in read if file.is_remote),
            disk_bytes=copied + sum(file.bytes for file in read if file is not sales),
        )


def plan_pudl(request: QuarterRequest, copy: PudlCopy) -> QuarterWork:
    """Says why PUDL's files must be read, if they must. Its sellers are unknown until they are."""
    held = request.previous and request.previous.pudl
    if copy.owed():
        return QuarterWork(request, "download", "Its sellers are unknown until it is downloaded.")
    if afresh := _reason_to_start_afresh(request):
        return QuarterWork(request, "rebuild" if request.previous else "build", afresh)
    if damage := [*request.damage, *(f for f in copy.files.values() if f.path in request.lost)]:
        return QuarterWork(request, "repair", f"{len(damage)} of its files are missing or damaged.")
    if not (held and copy.is_edition(held)):
        return QuarterWork(request, "refresh", "PUDL's files have changed.")
    if request.changes_exclusions():
        return QuarterWork(request, "refresh", "Filings were excluded or included.")
    return QuarterWork(request, reason="PUDL's files are unchanged.")


def plan_quarter(request: QuarterRequest) -> QuarterWork:
    """Compares today's filings with the stored ones, and packs those to be read into units."""
    afresh, damage = _reason_to_start_afresh(request), request.damage
    is_asked = afresh or damage or request.singles or request.changes_exclusions()
    if request.is_same_edition and not is_asked:
        return QuarterWork(request)
    _require_manifest(request)
    directory = list_with_crcs(request.archive) if request.archive else None
    singles, today = _todays_filings(request, directory)
    kept, owed = _split_filings(request, today, afresh=bool(afresh))
    stored, excluded = request.manifest.filings, request.excluded
    before = [f for f in stored if f.origin != "retained" or f.id in excluded]
    held = {filing.key for filing in today if filing.status != "excluded"} if before else set()
    removed = [f for f in before if f.key not in held and f.status != "excluded"]
    action: Action
    if afresh:
        action, reason = "rebuild" if request.previous else "build", afresh
    elif damage:
        action, reason = "repair", f"{len(damage)} of its files are missing or damaged."
    elif _listing(before) != _listing(today):
        action, reason = "refresh", f"{len(owed)} filings were added and {len(removed)} removed."
    elif not request.is_same_edition:
        action, reason = "verify", "Its archive is new, but holds the same filings."
    else:
        action, reason = "none", "It already holds these filings."
    receipts, unread = adopt_receipts(request, owed, today)
    units = pack_units(request, unread, directory, singles)
    return QuarterWork(
        request, action, reason, directory, singles, kept, owed, removed, receipts, units
    )


def _listing(filings: list[Filing]) -> set[tuple[FilingKey, str, bool]]:
    return {(filing.key, filing.origin, filing.status == "excluded") for filing in filings}


def _reason_to_start_afresh(request: QuarterRequest) -> str | None:
    previous = request.previous
    if previous is None:
        return "It has not been built."
    if previous.pudl and request.archive:
        return "FERC's archive replaces PUDL's copy."
    if previous.slice != request.slice:
        return "Its slice is to be widened."
    if not previous.has_todays_rules and (request.archive or not previous.edition):
        return "It was built under other extraction rules."
    if previous.keep_raw != request.keep_raw:
        return f"Its raw mirror is to be {'added' if request.keep_raw else 'dropped'}."
    return "It is to be reprocessed." if request.reprocess else None


def _require_manifest(request: QuarterRequest) -> None:
    """Refuses to go on without a quarter's list of filings, unless its own archive gives it."""
    previous = request.previous
    if not previous or previous.manifest.path not in request.lost:
        return
    retained = set(previous.summary.retained) - request.excluded
    if retained or (previous.edition and not request.archive):
        raise unsupplied(request, sorted(retained) or ["the list of its filings"])


def _todays_filings(
    request: QuarterRequest, directory: Directory | None
) -> tuple[list[SingleFiling], list[Filing]]:
    """Returns the single filings that are still needed, and all the filings, as yet unread.

    A single filing gives way to the archive's of the same name only when that is new or equal.
    """
    stored = (Filing(*f.key) for f in request.manifest.filings if f.origin == "archive")
    members = directory.filings.items() if directory else ()
    listed = (Filing(name, m.crc, m.size) for name, m in members) if directory else stored
    filings = {filing.id: filing for filing in listed}
    singles = {s.id: s for s in (request.previous.singles if request.previous else ())}
    for given in (single.copy for single in request.singles):
        earlier = singles.get(given.id, given)
        shadows = filings[given.id].crc if given.id in filings else earlier.shadows
        singles[given.id] = given.model_copy(update={"shadows": shadows})
    crcs = {name: filings[name].crc for name in singles.keys() & filings.keys()}
    needed = [s for s in singles.values() if s.id not in crcs or s.crc != crcs[s.id] == s.shadows]
    filings |= {s.id: Filing(s.id, s.crc, s.bytes, origin="single") for s in needed}
    for name in request.excluded & filings.keys():
        filings[name].condition = "excluded"
    return needed, list(filings.values())


def _split_filings(
    request: QuarterRequest, today: list[Filing], *, afresh: bool
) -> tuple[list[Filing], list[Filing]]:
    """Returns the filings that need no reading, and those that do."""
    stored = [] if afresh else request.manifest.filings
    known = {filing.key: filing for filing in stored if filing.key in request.stored_rows}
    known |= {filing.key: filing for filing in stored if filing.status == "skipped"}
    kept, owed = [], []
    for filing in today:
        if filing.status == "excluded":
            kept.append(filing)
        elif filing.key in known:
            kept.append(known[filing.key].changed(origin=filing.origin))
        else:
            owed.append(filing)
    return kept, owed
