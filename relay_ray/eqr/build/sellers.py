"""Which filings are the same seller's: within one archive, and from one edition to the next."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from relay_ray.eqr.archives.names import quarter_in_id, serials
from relay_ray.eqr.companies import WELL_FORMED_ID, plain_name
from relay_ray.eqr.state import Filing

Pair = tuple[Filing | None, Filing | None]


def seller_id(filing: Filing) -> str | None:
    """Returns the seller's id if it is one of FERC's, and not a stand-in such as N/A."""
    return filing.seller if WELL_FORMED_ID.fullmatch(filing.seller or "") else None


def period_of(filing: Filing, quarter: str) -> str:
    """Returns the quarter that a filing is for: by its own word, its name, or else its archive."""
    return filing.period or quarter_in_id(filing.id) or quarter


def lateness(filing: Filing) -> tuple[list[int], str]:
    return serials(filing.id), filing.id


def group_by_seller(filings: Iterable[Filing], quarter: str) -> list[list[Filing]]:
    """Groups the filings that are versions of one another, each group earliest first.

    An archive's filings need the same period, id and name. A single filing is a later edition, so
    its id is enough, and one with no id goes by its name. In any doubt a filing stands alone.
    """
    groups: list[list[Filing]] = []
    index: dict[Hashable, list[list[Filing]]] = defaultdict(list)
    for filing in sorted(filings, key=lambda f: (not f.seller, f.origin != "archive", lateness(f))):
        period, cid = period_of(filing, quarter), seller_id(filing)
        name = plain_name(filing.seller_name)
        exact, by_id, by_name = (period, cid, name), (period, cid, ""), (period, "", name)
        if cid:
            matches = index[exact] or ([] if filing.origin == "archive" else index[by_id])
        else:
            is_doubtful = not name or (filing.seller and filing.origin == "archive")
            matches = [] if is_doubtful else index[by_name]
        if len(matches) == 1 and not filing.is_pudls:
            matches[0].append(filing)
            continue
        groups.append([filing])
        for key in (exact, by_id, by_name):
            index[key].append(groups[-1])
    return [sorted(group, key=lateness) for group in groups]


def pair_editions(before: list[Filing], after: list[Filing], quarter: str) -> list[Pair]:
    """Pairs each seller's standing filing in one edition with its filing in the next.

    The id alone decides; names only tell apart those that share an id, or have none.
    """

    def name(filing: Filing) -> str | None:
        return plain_name(filing.seller_name)

    likenesses: tuple[Callable[[Filing], Hashable], ...] = (
        lambda f: f.key,
        lambda f: seller_id(f) and (f.seller, name(f), period_of(f, quarter)),
        lambda f: seller_id(f) and (f.seller, period_of(f, quarter)),
        lambda f: name(f) and (name(f), period_of(f, quarter)),
        seller_id,
        lambda f: f.id,
    )
    pairs: list[Pair] = []
    old, new = sorted(before, key=lateness), {f.id: f for f in sorted(after, key=lateness)}
    for likeness in likenesses:
        if not old:
            break
        waiting, unpaired = defaultdict(list), []
        for filing in new.values():
            waiting[likeness(filing)].append(filing)
        for was in old:
            alike = waiting[likeness(was)] if likeness(was) else []
            if now := next((f for f in alike if f.id in new and _may_be_one(was, f)), None):
                pairs.append((was, new.pop(now.id)))
            else:
                unpaired.append(was)
        old = unpaired
    return pairs + [(was, None) for was in old] + [(None, now) for now in new.values()]


def _may_be_one(was: Filing, now: Filing) -> bool:
    return was.key == now.key or len({seller_id(was), seller_id(now)} - {None}) < 2
