"""The stages that read a quarter from PUDL's files: a survey of its sellers, then their rows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from email.utils import parsedate_to_datetime

from relay_ray.compute import Late, Unit
from relay_ray.eqr.archives.archive import PudlCopy
from relay_ray.eqr.build.revisions import name_sellers
from relay_ray.eqr.build.stages import EXTRACT, SizedUnit, Stage, Staged, warm_dbt
from relay_ray.eqr.plan.quarter import QuarterWork
from relay_ray.eqr.plan.request import QuarterRequest
from relay_ray.eqr.plan.units import (
    HEAVIEST_UNIT,
    LIGHTEST_UNIT,
    ROW_WEIGHT,
    UNITS_A_QUARTER,
    sound_receipts,
)
from relay_ray.eqr.schema.tables import TRANSACTIONS
from relay_ray.eqr.slices import TABLES
from relay_ray.eqr.specs import PudlSpec, SellerRows, Survey
from relay_ray.eqr.state import Filing, PudlEdition, Receipt
from relay_ray.errors import Code, Problem, RelayError
from relay_ray.storage import damage_error

SURVEY = Late("relay_ray.eqr.pudl.survey:survey")


@dataclass(frozen=True)
class PudlReading:
    work: QuarterWork
    """With the filings that are now known."""
    receipts: list[Receipt]
    parsed: int


def read_pudl(
    work: QuarterWork, copy: PudlCopy, accept_edition: bool
) -> Staged[PudlReading | list[Problem]]:
    """Reads the whole slice, since only a seller's rows show whether it has changed."""
    request, quarter = work.request, work.quarter
    unit = Unit(f"{quarter}: PUDL's sellers", SURVEY, copy, copy.bytes)
    [survey] = yield Stage("survey", [(unit, 0)])
    if not isinstance(survey, Survey):
        return [survey]
    _check_downloads(request, survey.edition)
    passed_over, wanted = _sift(request, survey.sellers)
    receipts, unread = _adopt_receipts(request, wanted)

    values = yield Stage("extract", [*_units(request, copy, unread), warm_dbt()])
    if problems := [value for value in values if isinstance(value, Problem)]:
        return problems
    receipts += [value for value in values if isinstance(value, Receipt)]
    stored = {filing.id: filing for filing in request.manifest.filings}
    read = [_with_past(f, stored.get(f.id)) for receipt in receipts for f in receipt.filings]
    if not accept_edition:
        _check_edition(request, survey.edition, read, stored)
    same = {f.key for f in read if f.key in request.stored_rows and not work.is_afresh}
    listed = {filing.key for filing in read}
    known = replace(
        work,
        pudl=survey.edition,
        kept=passed_over + [filing for filing in read if filing.key in same],
        owed=[filing for filing in read if filing.key not in same],
        removed=[f for f in stored.values() if f.is_live and f.key not in listed],
    )
    return PudlReading(known, receipts, len(unread))


def _sift(
    request: QuarterRequest, sellers: list[SellerRows]
) -> tuple[list[Filing], list[SellerRows]]:
    """Returns the filings that are excluded or outside the slice, and the sellers to read."""
    passed_over, wanted = [], []
    for seller in sellers:
        filing = seller.filing
        filing.skipped = request.sieve.left_out(filing.seller, filing.seller_name)
        filing.files = {t: counts for t, counts in filing.files.items() if t not in filing.skipped}
        if filing.id in request.excluded:
            passed_over.append(filing.changed(condition="excluded", files={}))
        elif filing.skipped == TABLES:
            passed_over.append(filing.changed(condition="skipped", warnings=[]))
        else:
            wanted.append(seller)
    return passed_over, wanted


def _adopt_receipts(
    request: QuarterRequest, wanted: list[SellerRows]
) -> tuple[list[Receipt], list[SellerRows]]:
    """Returns the units that an earlier run finished on the same files, and the sellers left."""
    left, adopted = {seller.filing.id: seller for seller in wanted}, []
    for receipt in sound_receipts(request):
        if (ids := {filing.id for filing in receipt.filings}) <= left.keys():
            adopted.append(receipt)
            left = {name: seller for name, seller in left.items() if name not in ids}
    return adopted, list(left.values())


def _units(
    request: QuarterRequest, copy: PudlCopy, sellers: list[SellerRows]
) -> Iterator[SizedUnit]:
    """Packs sellers in the order of their sales in the file, so that few row groups are shared."""
    ordered = sorted(sellers, key=lambda s: min(s.groups.get(TRANSACTIONS.file) or [-1]))
    weights = [ROW_WEIGHT * sum(c.records for c in s.filing.files.values()) for s in ordered]
    target = min(max(sum(weights) // UNITS_A_QUARTER, LIGHTEST_UNIT), HEAVIEST_UNIT)
    runs, sizes = list[list[SellerRows]](), list[int]()
    for seller, weight in zip(ordered, weights, strict=True):
        if not runs or sizes[-1] + weight > target:
            runs.append([])
            sizes.append(0)
        runs[-1].append(seller)
        sizes[-1] += weight
    for run, size in zip(runs, sizes, strict=True):
        name = f"{request.quarter}: {run[0].filing.id} and {len(run) - 1} more"
        spec = PudlSpec(request.home, request.quarter, copy, run, request.scope)
        yield Unit(name, EXTRACT, spec, size), size


def _with_past(filing: Filing, was: Filing | None) -> Filing:
    """Adds the digests of the rows that the seller had in the editions before."""
    if not was:
        return filing
    past = {*was.earlier, *([was.crc] if was.is_live else [])}
    return filing.changed(earlier=sorted(past - {filing.crc}))


def _check_downloads(request: QuarterRequest, edition: PudlEdition) -> None:
    """Refuses a download that has been altered since it was first read."""
    held = request.previous and request.previous.pudl
    hashes = {file.path: file.sha256 for file in held.copies()} if held else {}
    if altered := {
        file.path: "differs from the hash that was recorded"
        for file in edition.copies()
        if hashes.get(file.path, file.sha256) != file.sha256 and file.path not in request.lost
    }:
        hint = "Run `relay verify`, and then this again with --allow-downloads."
        raise damage_error(request.quarter, request.home, altered, hint)


def _check_edition(
    request: QuarterRequest, edition: PudlEdition, read: list[Filing], stored: dict[str, Filing]
) -> None:
    """Refuses files that are older than those held. PUDL's rows carry no date or serial."""
    if not (held := request.previous and request.previous.pudl):
        return
    pairs = [(was, now) for now in read if (was := stored.get(now.id)) and was.is_live]
    dates = [
        (_date(f.modified), _date(held.files.get(t, f).modified)) for t, f in edition.files.items()
    ]
    if back := [now for was, now in pairs if now.crc in was.earlier]:
        message = f"It takes these sellers back to rows that were replaced: {name_sellers(back)}."
    elif any(now and was and now < was for now, was in dates) and (
        changed := [now for was, now in pairs if _differs(was, now)]
    ):
        message = f"Its files are older than those held, and differ in {name_sellers(changed)}."
    else:
        return
    hint = "If this edition is right, run again with --accept-edition."
    raise RelayError(Code.EDITION_REFUSED, message, edition.origin, hint)


def _differs(was: Filing, now: Filing) -> bool:
    """Says whether a seller's rows differ. Once it is held in more tables, only counts can tell."""
    if was.skipped == now.skipped:
        return was.crc != now.crc
    return any(now.files.get(table) != counts for table, counts in was.files.items())


def _date(modified: str) -> datetime | None:
    """Reads a store's or a server's date. A server may give only an ETag."""
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError):
            return date if (date := parse(modified)).tzinfo else None
    return None
