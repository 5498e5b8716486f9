"""Builds one quarter: reads its new filings, settles refilings, writes its parts and validates."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

from relay_ray.compute import Late, Unit, Worker
from relay_ray.eqr.archives.archive import Archive, PudlCopy
from relay_ray.eqr.archives.checksums import mismatch
from relay_ray.eqr.build import revisions
from relay_ray.eqr.build.compare import plan_comparisons
from relay_ray.eqr.build.placement import place_filings, tables_with_parts
from relay_ray.eqr.build.pudl import PudlReading, read_pudl
from relay_ray.eqr.build.revisions import Refilings
from relay_ray.eqr.build.stages import DBT, EXTRACT, SizedUnit, Stage, Staged, warm_dbt
from relay_ray.eqr.build.summary import filing_remarks, summarise, validation_problems
from relay_ray.eqr.plan.quarter import QuarterWork
from relay_ray.eqr.plan.units import weight_of
from relay_ray.eqr.publish.descriptor import COLUMNS
from relay_ray.eqr.results import QuarterSummary, SellerChange, VerifiedBy
from relay_ray.eqr.schema.formats import PUBLISHED, PUDL, RULES
from relay_ray.eqr.specs import PartSpec, ValidateSpec
from relay_ray.eqr.state import Edition, Files, Filing, Quarter, Receipt
from relay_ray.errors import Code, Problem, RelayError, problem_of
from relay_ray.storage import Store

REWRITE = Late("relay_ray.eqr.build.merge:rewrite")
VALIDATE = Late("relay_ray.eqr.build.validate:validate")


@dataclass(frozen=True)
class BuiltQuarter:
    """What came of a build: a quarter to commit, or the problems that stopped it."""

    quarter: Quarter | None = None
    problems: list[Problem] = field(default_factory=list)
    summary: QuarterSummary | None = None
    changes: list[SellerChange] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    filings_parsed: int = 0
    md5: str = ""


def build_quarter(work: QuarterWork, *, accept_edition: bool) -> Staged[BuiltQuarter]:
    """Takes a quarter through its stages. Whatever fails, the other quarters go on."""
    if copy := work.request.pudl:
        return (yield from _build_from_pudl(work, copy, accept_edition))
    values = yield _reading_stage(work)
    md5 = next((value for value in values if isinstance(value, str)), "")
    receipts = [value for value in values if isinstance(value, Receipt)]
    parsed = sum(f.status != "skipped" for receipt in receipts for f in receipt.filings)
    try:
        if problems := _checksum_problems(work, md5) + _problems(values):
            built = BuiltQuarter(problems=problems)
        elif work.action == "verify":
            built = _with_new_edition(work, md5)
        else:
            built = yield from _assemble(work, receipts + work.receipts, md5, accept_edition)
    except (RelayError, OSError) as error:
        built = BuiltQuarter(problems=[problem_of(error, work.quarter)])
    return replace(built, filings_parsed=parsed, md5=md5)


def _build_from_pudl(work: QuarterWork, copy: PudlCopy, accept: bool) -> Staged[BuiltQuarter]:
    try:
        reading = yield from read_pudl(work, copy, accept)
        if not isinstance(reading, PudlReading):
            return BuiltQuarter(problems=reading)
        built = yield from _assemble(reading.work, reading.receipts, "", accept)
    except (RelayError, OSError) as error:
        return BuiltQuarter(problems=[problem_of(error, work.quarter)])
    return replace(built, filings_parsed=reading.parsed)


def _assemble(
    work: QuarterWork, receipts: list[Receipt], md5: str, accept_edition: bool
) -> Staged[BuiltQuarter]:
    """Makes a validated quarter of the stored filings and those just read."""
    request, previous = work.request, work.request.previous
    refilings = _resolve(work, receipts, accept_edition)
    placement = place_filings(work, refilings.filings, receipts)
    comparisons, uncompared = plan_comparisons(work, refilings, placement)

    values = yield Stage("replace", _merging_units(placement.merges) + comparisons)
    if problems := _problems(values):
        return BuiltQuarter(problems=problems)
    parts = placement.ready | dict(zip(placement.merges, values, strict=False))
    changes = [change for found in values[len(placement.merges) :] for change in found]
    manifest = placement.manifest.write(request.home, work.quarter)

    values = yield _validating_stage(work, manifest.path, parts)
    if problems := _problems(values):
        return BuiltQuarter(problems=problems)
    [(part_zero, validation)] = values
    parts = dict(sorted((parts | {0: part_zero}).items()))
    summary = summarise(placement.manifest.filings, validation, _verified_by(work, md5))
    remarks = filing_remarks(work, refilings, validation) + uncompared
    if problems := validation_problems(work.quarter, validation):
        return BuiltQuarter(problems=problems, summary=summary, remarks=remarks)
    todays_rules = PUDL.rules if work.pudl else RULES
    quarter = Quarter(
        edition=edition_of(work, md5),
        singles=work.singles,
        pudl=work.pudl,
        slice=request.slice,
        rules=previous.rules if previous and not work.is_afresh else todays_rules,
        columns=COLUMNS,
        keep_raw=request.keep_raw,
        manifest=manifest,
        parts=parts,
        last_part=max(parts),
        superseded=placement.superseded,
        changes=previous.changes if previous else [],
        substitutes=_substitutes(work, placement.manifest.filings, parts),
        summary=summary,
    )
    return BuiltQuarter(quarter, [], summary, changes, remarks)


def conform_quarter(home: Store, name: str, quarter: Quarter) -> Staged[BuiltQuarter]:
    """Gives a quarter that is not being rebuilt today's columns, with NULL in the new ones."""
    tables = {n: frozenset(files.keys() & PUBLISHED.keys()) for n, files in quarter.parts.items()}
    merges = {
        number: PartSpec(home, name, ((files, None),), tables[number], tables[number])
        for number, files in quarter.parts.items()
    }
    values = yield Stage("conform", _merging_units(merges))
    if problems := _problems(values):
        return BuiltQuarter(problems=problems)
    parts = dict(zip(merges, values, strict=True))
    remark = "Its files were given today's columns. New ones are NULL until it is reprocessed."
    conformed = quarter.model_copy(update={"parts": parts, "columns": COLUMNS})
    return BuiltQuarter(conformed, summary=quarter.summary, remarks=[remark])


def edition_of(work: QuarterWork, md5: str = "") -> Edition | None:
    """Describes the archive that a quarter now stands on, which may only have moved."""
    archive, directory, previous = work.request.archive, work.directory, work.request.previous
    old = previous.edition if previous else None
    if archive and old and work.request.is_same_edition:
        moved = archive.as_edition(md5 or old.md5, old.directory_start, old.directory_sha256)
        return moved.model_copy(update={"sha256": old.sha256})
    if archive and directory:
        return archive.as_edition(md5, directory.start, directory.digest)
    return old


def verify(archive: Archive, worker: Worker) -> str:
    """Returns an archive's md5."""
    digest = hashlib.md5(usedforsecurity=False)
    for piece in archive.store.stream(archive.path, 0, archive.bytes):
        digest.update(piece)
    return digest.hexdigest()


def _problems(values: list[Any]) -> list[Problem]:
    return [value for value in values if isinstance(value, Problem)]


def _reading_stage(work: QuarterWork) -> Stage:
    units: list[SizedUnit] = []
    if archive := work.hashed_archive:
        units.append((Unit(archive.origin, verify, archive, float("inf")), 0))
    for spec in work.units:
        name = f"{work.quarter}: {spec.members[0].base_name} and {len(spec.members) - 1} more"
        size = sum(member.size for member in spec.members)
        units.append((Unit(name, EXTRACT, spec, weight_of(spec.members)), size))
    if work.action != "verify":
        units.append(warm_dbt())
    return Stage("extract", units)


def _checksum_problems(work: QuarterWork, md5: str) -> list[Problem]:
    archive = work.hashed_archive
    if archive and archive.md5 and md5 and md5 != archive.md5:
        return [mismatch(archive, "md5", md5, archive.md5).problem]
    return []


def _verified_by(work: QuarterWork, md5: str) -> VerifiedBy:
    """Returns md5 if the archive's has been found as listed, today or for the same bytes."""
    archive, previous = work.request.archive, work.request.previous
    if work.pudl:
        return "size"
    if archive and archive.md5:
        return "md5"
    if not (previous and previous.edition and work.request.is_same_edition):
        return "crc"
    was_verified = previous.summary.verified_by == "md5" and md5 in ("", previous.edition.md5)
    return "md5" if was_verified else "crc"


def _with_new_edition(work: QuarterWork, md5: str) -> BuiltQuarter:
    previous = work.request.previous
    assert previous, "only a stored quarter can have nothing to read"
    summary = previous.summary.model_copy(update={"verified_by": _verified_by(work, md5)})
    update = {"edition": edition_of(work, md5), "summary": summary}
    return BuiltQuarter(previous.model_copy(update=update), summary=summary)


def _resolve(work: QuarterWork, receipts: list[Receipt], accept_edition: bool) -> Refilings:
    """Decides which filings stand, now that every seller is known, and lets the guards speak."""
    request, quarter = work.request, work.quarter
    read = {filing.key: filing for receipt in receipts for filing in receipt.filings}
    read |= {filing.key: filing for filing in work.owed if filing.is_pudls}
    today = work.kept + [read[filing.key].changed(origin=filing.origin) for filing in work.owed]
    given = {single.copy.id for single in request.singles}
    if request.archive and (work.is_afresh or not request.is_same_edition):
        listed = [filing for filing in today if filing.origin == "archive"]
        revisions.check_quarter(quarter, listed, request.archive.origin)
    singles = [filing for filing in today if filing.id in given and filing.origin == "single"]
    revisions.check_quarter(quarter, singles, work.origin)
    for filing in (f for f in singles if f.condition == "corrupt" and not f.files):
        message, hint = " ".join(filing.warnings), "Download the filing again."
        raise RelayError(Code.PARSE_FAILED, message, filing.id, hint)
    before = request.manifest.filings
    refilings = revisions.resolve_refilings(quarter, before, today, request.excluded)
    if not accept_edition:
        unpacked = bool(request.archive and request.archive.unpacked)
        revisions.check_edition(refilings, request.excluded, work.origin, unpacked=unpacked)
    return refilings


def _merging_units(merges: dict[int, PartSpec]) -> list[SizedUnit]:
    units: list[SizedUnit] = []
    for number, spec in merges.items():
        size = sum(file.bytes for files, _ in spec.sources for file in files.values())
        units.append((Unit(f"{spec.quarter}: part {number}", REWRITE, spec, size), size))
    return units


def _validating_stage(work: QuarterWork, manifest: str, parts: dict[int, Files]) -> Stage:
    request, tables = work.request, tables_with_parts(work.request.keep_raw)
    stand_ins = tables.intersection(request.previous.parts[0] if request.previous else ())
    empty = stand_ins | tables.difference(*parts.values())
    spec = ValidateSpec(request.home, work.quarter, manifest, tuple(parts.values()), empty)
    size = sum(file.bytes for files in parts.values() for file in files.values())
    return Stage("validate", [(Unit(work.quarter, VALIDATE, spec, size, DBT), 0)])


def _substitutes(work: QuarterWork, filings: list[Filing], parts: dict[int, Files]) -> Files:
    """Pairs each lost file with its rebuilt one, where both hold the same filings' rows."""
    request, previous = work.request, work.request.previous
    if not previous:
        return {}
    was, now = (
        {(f.part, f.key, f.status, *f.skipped) for f in listed}
        for listed in (request.manifest.filings, filings)
    )
    moved = was ^ now
    changed = {entry[0] for entry in moved} | ({0} if moved else set())
    rebuilt = {
        file.path: new
        for number, files in previous.parts.items()
        for table, file in files.items()
        if file.path in request.lost and (new := parts.get(number, {}).get(table))
        if new.sha256 == file.sha256 or (previous.has_todays_rules and number not in changed)
    }
    earlier = {path: rebuilt.get(file.path, file) for path, file in previous.substitutes.items()}
    return {path: f for path, f in (earlier | rebuilt).items() if f.path not in request.lost}
