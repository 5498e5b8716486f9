"""Which of a seller's filings stands, and whether a new edition can be trusted."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from relay_ray.eqr.state import Filing
from relay_ray.errors import Code, RelayError

LARGE_SHARE = 0.2
NAMED = 20


def rank(filing: Filing) -> tuple[bool, list[int], str]:
    """Later filings rank higher: by the name's last serial, then the one before.

    A corrupt filing ranks below any whole one, so that it never displaces one.
    """
    serials = [int(digits) for digits in re.findall(r"\d{1,30}", filing.id)]
    return filing.condition != "corrupt", serials[::-1], filing.id


def by_seller(filings: Iterable[Filing]) -> dict[str, list[Filing]]:
    """Each seller's filings, earliest first."""
    sellers = defaultdict(list)
    for filing in sorted(filings, key=rank):
        if filing.seller:
            sellers[filing.seller].append(filing)
    return sellers


def mark_superseded(filings: Iterable[Filing]) -> None:
    for *earlier, latest in by_seller(filings).values():
        for filing in earlier:
            filing.superseded_by = latest.id


def name_sellers(filings: Sequence[Filing]) -> str:
    names = [f"{filing.seller} ({filing.seller_name})" for filing in filings[:NAMED]]
    return ", ".join(names) + (f" and {len(filings) - NAMED} more" if filings[NAMED:] else "")


def check_edition(
    before: Sequence[Filing], after: Sequence[Filing], origin: str, *, accepted: bool
) -> list[Filing]:
    """Refuses an edition that looks stale or damaged. Returns the dropped sellers' old filings."""
    excluded = {filing.id for filing in after if filing.status == "excluded"}
    old = [f for f in before if f.seller and f.is_live and f.id not in excluded]
    new = {filing.seller: filing for filing in after if filing.seller and filing.is_live}
    dropped = [f for f in old if f.seller not in new or rank(new[f.seller])[0] < rank(f)[0]]
    back = [f for f in old if f.seller in new and rank(new[f.seller])[1] < rank(f)[1]]
    known = {filing.key for filing in before if filing.status != "excluded"}
    unreadable = [
        filing.id
        for filing in after
        if filing.key not in known and filing.status != "excluded"
        if filing.condition == "corrupt" or not filing.seller
    ]
    if back:
        message = f"It takes these sellers back to an earlier filing: {name_sellers(back)}."
    elif dropped and unreadable:
        message = (
            f"It drops {name_sellers(dropped)} while adding filings that cannot be read or "
            f"name no seller: {', '.join(unreadable[:NAMED])}."
        )
    elif len(dropped) > max(1, LARGE_SHARE * len(old)):
        message = f"It drops {len(dropped)} of {len(old)} sellers: {name_sellers(dropped)}."
    else:
        return dropped
    if accepted:
        return dropped
    hint = "If this edition is right, run again with --accept-edition."
    raise RelayError(Code.EDITION_REFUSED, message, origin, hint)
