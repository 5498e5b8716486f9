"""Decides which part holds each filing's rows, so that a seller never changes file.

A published file is replaced in one step. If a seller's new rows go into the very file that loses
its old ones, a reader of the tree sees the seller once, whenever a publish stops.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from relay_ray.eqr.build.sellers import period_of, seller_id
from relay_ray.eqr.companies import plain_name
from relay_ray.eqr.plan.quarter import QuarterWork
from relay_ray.eqr.plan.request import RowFiles, unsupplied
from relay_ray.eqr.schema.formats import RAW
from relay_ray.eqr.schema.tables import CORE, ERRORS
from relay_ray.eqr.specs import PartSpec
from relay_ray.eqr.state import SCAN, Files, Filing, FilingKey, Manifest, Receipt, Superseded


@dataclass(frozen=True)
class Placement:
    manifest: Manifest
    ready: dict[int, Files]
    """The parts whose files exist."""
    merges: dict[int, PartSpec]
    """The parts that are yet to be written."""
    superseded: list[Superseded]
    rows: dict[FilingKey, RowFiles]
    """Where each filing's rows are until then."""


def tables_with_parts(keep_raw: bool) -> frozenset[str]:
    return frozenset(t.name for t in (*CORE, ERRORS, *(RAW.values() if keep_raw else ())))


def place_filings(work: QuarterWork, filings: list[Filing], receipts: list[Receipt]) -> Placement:
    """Gives each standing filing its part, and says what makes up each part."""
    request, previous = work.request, work.request.previous
    stored, rows = request.stored_parts, dict(request.stored_rows)
    owed, unread = {filing.key for filing in work.owed}, ("excluded", "skipped")
    for receipt in receipts:
        held = frozenset(filing.key for filing in receipt.filings if filing.status != "skipped")
        rows |= dict.fromkeys(held & owed, RowFiles(receipt.files, held))
    if missing := [f.id for f in filings if f.status not in unread and f.key not in rows]:
        raise unsupplied(request, missing)
    manifest = _assign_parts(work, filings, rows)
    contents: dict[int, dict[RowFiles, list[Filing]]] = defaultdict(lambda: defaultdict(list))
    aside = defaultdict(list)
    for filing in manifest.filings:
        if filing.part:
            contents[filing.part][rows[filing.key]].append(filing)
        elif filing.superseded_by:
            aside[rows[filing.key]].append(filing.id)
    before = {n: files for n, files in previous.parts.items() if n} if previous else {}
    tables, ready, merges = tables_with_parts(request.keep_raw), {}, {}
    for number in sorted(contents.keys() | before.keys()):
        # A published file that loses its last row stays, empty, for readers that have listed it.
        required = tables.intersection(before.get(number, ()))
        sources = contents.get(number) or ({stored[number]: []} if number in stored else {})
        if files := _as_they_are(sources, required, tables):
            ready[number] = files
        else:
            chosen = tuple(
                (s.files, frozenset(f.id for f in taken)) for s, taken in sources.items()
            )
            merges[number] = PartSpec(request.home, work.quarter, chosen, tables, required)
    superseded = [Superseded(filing_ids=ids, files=source.files) for source, ids in aside.items()]
    return Placement(manifest, ready, merges, superseded, rows)


def _as_they_are(
    sources: dict[RowFiles, list[Filing]], required: frozenset[str], tables: frozenset[str]
) -> Files | None:
    """Returns the files that already are the whole of a part, if there are such."""
    if len(sources) != 1:
        return None
    [(source, filings)] = sources.items()
    is_whole = source.holds == frozenset(filing.key for filing in filings)
    return source.files if is_whole and required <= source.files.keys() - {SCAN} <= tables else None


def _assign_parts(
    work: QuarterWork, filings: list[Filing], rows: dict[FilingKey, RowFiles]
) -> Manifest:
    """Sends each known seller back to its part. New ones that were read together get a new part."""
    stored, previous, quarter = work.request.manifest, work.request.previous, work.quarter
    known = stored.vacated | _parts_by_seller(stored.filings, quarter)
    unmoved = {filing.key: filing.part for filing in stored.filings}
    last = previous.last_part if previous and stored.filings else 0
    fresh: dict[RowFiles, int] = {}
    placed = []
    for filing in filings:
        part = None
        if filing.is_live:
            marks = [*_marks(filing, quarter), filing.id]
            part = unmoved.get(filing.key) or next((known[m] for m in marks if m in known), None)
            part = part or fresh.setdefault(rows[filing.key], last + len(fresh) + 1)
            known.setdefault(marks[0], part)
        placed.append(filing.changed(part=part))
    taken = _parts_by_seller(placed, quarter)
    return Manifest(filings=placed, vacated={m: n for m, n in known.items() if m not in taken})


def _parts_by_seller(filings: Iterable[Filing], quarter: str) -> dict[str, int]:
    """Maps sellers' marks to their parts. A shared name leads to a filing that has nothing else."""
    ordered = sorted(filings, key=lambda filing: not seller_id(filing))
    return {m: f.part for f in ordered if f.part for m in _marks(f, quarter) or [f.id]}


def _marks(filing: Filing, quarter: str) -> Sequence[str]:
    """Lists what a filing's seller may be known by, the most telling first."""
    cid, name = seller_id(filing), plain_name(filing.seller_name)
    marks = [mark for mark in (cid, name) if mark]
    return marks and [f"{filing.seller} {name} {period_of(filing, quarter)}", *marks]
