"""Decides which of a seller's filings stands, and whether a new edition can be trusted."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from relay_ray.eqr.archives.names import serials
from relay_ray.eqr.build.sellers import Pair, group_by_seller, pair_editions, period_of
from relay_ray.eqr.companies import plain_name
from relay_ray.eqr.state import Filing
from relay_ray.errors import Code, RelayError

LARGE_SHARE = 0.2
NAMED = 20


@dataclass(frozen=True)
class Refilings:
    """A quarter's filings once each seller's standing one is known."""

    filings: list[Filing]
    pairs: list[Pair]
    """What each seller had standing, and has now."""


def resolve_refilings(
    quarter: str, before: Sequence[Filing], today: Sequence[Filing], excluded: Collection[str]
) -> Refilings:
    """Marks the superseded filings, and retains the departed ones that nothing fit replaces."""
    filings = {filing.id: filing.changed(superseded_by=None) for filing in today}
    groups = group_by_seller((f for f in filings.values() if f.is_live), quarter)
    versions = {_standing(group).id: group for group in groups}
    live = [filing for filing in before if filing.is_live]
    present, pairs = {filing.key for filing in today}, list[Pair]()
    for was, now in pair_editions(live, [filings[name] for name in versions], quarter):
        if not was or was.key in present or was.id in excluded or _may_go(was, now, quarter):
            pairs.append((was, now))
            continue
        filings[was.id] = retained = was.changed(origin="retained")
        pairs.append((was, retained))
        if now and (now.id == was.id or period_of(now, quarter) == period_of(was, quarter)):
            versions[was.id] = versions.pop(now.id)
        elif now:
            pairs.append((None, now))
    for standing, group in versions.items():
        for filing in group:
            filing.superseded_by = None if filing.id == standing else standing
    return Refilings(sorted(filings.values(), key=lambda filing: filing.id), pairs)


def lacks(filing: Filing) -> set[str]:
    """Returns what could not be read of a filing: tables, or the zip itself."""
    return {*filing.unread, *(["zip"] if filing.condition == "corrupt" else [])}


def _standing(versions: list[Filing]) -> Filing:
    """Returns the latest filing that lacks nothing which the one before it has."""
    standing = versions[0]
    for later in versions[1:]:
        standing = later if lacks(later) <= lacks(standing) else standing
    return standing


def _may_go(was: Filing, now: Filing | None, quarter: str) -> bool:
    """Says whether a filing that has left the archive also leaves the tables."""
    if now is None:
        return was.origin != "retained"
    is_astray = period_of(now, quarter) != quarter == period_of(was, quarter)
    return lacks(now) <= lacks(was) and not is_astray


def check_quarter(quarter: str, filings: Sequence[Filing], origin: str) -> None:
    """Refuses filings of which more than half are for another quarter."""
    foreign = [
        p for f in filings if f.status != "excluded" if (p := period_of(f, quarter)) != quarter
    ]
    if len(foreign) > len(filings) / 2:
        message = (
            f"{len(foreign):,} of its {len(filings):,} filings are for "
            f"{', '.join(sorted(set(foreign)))}, not {quarter}."
        )
        hint = "Name it after the quarter that it holds, or fetch the right one."
        raise RelayError(Code.EDITION_REFUSED, message, origin, hint)


def dropped_sellers(refilings: Refilings, excluded: Collection[str]) -> list[Filing]:
    """Returns the old filings of the sellers that an edition no longer has."""
    present = {filing.key for filing in refilings.filings}
    gone = [was for was, now in refilings.pairs if was and not now and was.key not in present]
    return [f for f in gone if (f.seller or f.seller_name) and f.id not in excluded]


def check_edition(
    refilings: Refilings, excluded: Collection[str], origin: str, *, unpacked: bool
) -> None:
    """Refuses an edition that looks stale or damaged. A folder cannot show that it is whole."""
    present = {filing.key for filing in refilings.filings}
    old = [(was, now) for was, now in refilings.pairs if was and was.id not in excluded]
    left = [(was, now) for was, now in old if now and was.key not in present]
    back = [was for was, now in left if serials(now.id) < serials(was.id)]
    dropped = dropped_sellers(refilings, excluded)
    new = [now for was, now in refilings.pairs if now and not was]
    unreadable = [f.id for f in new if f.condition == "corrupt" or not f.seller]
    newest = max((serials(f.id) for f in refilings.filings if f.origin == "archive"), default=[])
    if back:
        message = f"It takes these sellers back to an earlier filing: {name_sellers(back)}."
    elif dropped and unreadable:
        message = (
            f"It drops {name_sellers(dropped)} while adding filings that cannot be read or "
            f"name no seller: {', '.join(unreadable[:NAMED])}."
        )
    elif len(dropped) > (0 if unpacked else max(1, LARGE_SHARE * len(old))):
        message = f"It drops {len(dropped)} of {len(old)} sellers: {name_sellers(dropped)}."
    elif late := [filing for filing in dropped if serials(filing.id) > newest]:
        message = f"It looks like an earlier edition: it ends before {name_sellers(late)} filed."
    else:
        return
    hint = "If this edition is right, run again with --accept-edition."
    raise RelayError(Code.EDITION_REFUSED, message, origin, hint)


def remarks_on(quarter: str, filings: Sequence[Filing]) -> list[str]:
    """Names the filings that stay side by side, and those that failed to replace another."""
    live, alike, remarks = [f for f in filings if f.is_live], defaultdict(list), []
    unidentified = {plain_name(filing.seller_name) for filing in live if not filing.seller}
    for filing in live:
        if filing.seller:
            alike[f"seller id {filing.seller}"].append(filing)
        if (name := plain_name(filing.seller_name)) and name in unidentified:
            alike[f"seller's name {name!r}"].append(filing)
    for shared, group in alike.items():
        if len(group) > 1:
            listed = ", ".join(f"{f.id} ({f.seller_name})" for f in group[:NAMED])
            remarks.append(f"{listed} share the {shared}, but may not be one seller's. All stay.")
    for filing in filings:
        standing = filing.superseded_by
        if filing.is_live and (period := period_of(filing, quarter)) != quarter:
            remarks.append(f"{filing.id} is for {period}. It stays, and replaces nothing.")
        elif standing and serials(filing.id) > serials(standing):
            unread = ", ".join(sorted(lacks(filing))) or "refiling"
            remarks.append(f"{filing.id} does not replace {standing}: its {unread} is not whole.")
        elif standing and filing.origin == "single":
            remarks.append(f"The single filing {filing.id} is superseded by {standing}.")
        if filing.origin == "retained":
            remarks.append(f"{filing.id} has left the archive with no fit replacement. It stays.")
    more = len(remarks) - NAMED
    return remarks[:NAMED] + [f"{more:,} more such remarks; see ferceqr__filings."] * (more > 0)


def name_sellers(filings: Sequence[Filing]) -> str:
    names = [f"{filing.seller or filing.id} ({filing.seller_name})" for filing in filings[:NAMED]]
    return ", ".join(names) + (f" and {len(filings) - NAMED} more" if filings[NAMED:] else "")
