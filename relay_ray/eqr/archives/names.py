"""What the names of archives and filings say, however a browser has changed them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from relay_ray.eqr.quarters import FIRST
from relay_ray.eqr.state import PUDL_PREFIX
from relay_ray.errors import Code, RelayError

# A second download is "X (1).zip" in Chrome, "X(1).zip" in Firefox, "X-1.zip" in Safari,
# "X 2.zip" or "X copy.zip" in Finder, "X - Copy.zip" in Explorer and "X.zip.1" from wget.
_COPY = r"(?:[ -]*\(\d+\)|[ -]+copy|[ -]\d{1,3})*"
ZIP = re.compile(r"(?:\.zip)+(?:\.\d+)?$", re.IGNORECASE)
ARCHIVE = re.compile(rf"(?:ferceqr|csv|xml)[-_](\d{{4}})[-_]?q([1-4]){_COPY}", re.IGNORECASE)
QUARTER_IN_ID = re.compile(r"CSV_(\d{4})_Q([1-4])_", re.IGNORECASE)
FILING = re.compile(rf"(CSV_\d{{4}}_Q[1-4]_\d+_\d+){_COPY}", re.IGNORECASE)

NAMING = "Name archives like CSV_2024_Q1.zip or ferceqr-2024q1.zip, and filings as FERC does."
XML = "This is FERC's XML archive, which relay does not read."
USE_CSV = "Use the quarter's CSV archive, which holds the same filings."
OLD = "This is an archive from before 2013q3, when EQR was a database dump in another format."
FROM_2013 = "relay reads quarters from 2013q3 on."


def quarter_of(name: str) -> str | None:
    """Returns the quarter of an archive, or of the folder that it was unpacked to."""
    match = ARCHIVE.fullmatch(ZIP.sub("", name))
    return f"{match[1]}q{match[2]}" if match else None


def filing_id(name: str) -> str:
    return name[:-4] if name[-4:].lower() == ".zip" else name


def single_filing_id(name: str) -> str | None:
    """Returns FERC's name for a filing that was downloaded on its own."""
    match = FILING.fullmatch(ZIP.sub("", name))
    return match[1].upper() if match else None


def quarter_in_id(filing_id: str) -> str | None:
    match = QUARTER_IN_ID.match(filing_id)
    return f"{match[1]}q{match[2]}" if match else None


def serials(filing_id: str) -> list[int]:
    """Returns the numbers in a filing's name, last first. A later filing's are higher.

    PUDL's copy of a filing has none, and so comes before any of FERC's.
    """
    if filing_id.startswith(PUDL_PREFIX):
        return []
    return [int(digits) for digits in re.findall(r"\d{1,30}", filing_id)][::-1]


def sort_by_quarter(
    names: Iterable[str], wanted: Iterable[str], where: str, *, singles: bool = False
) -> tuple[dict[str, list[str]], list[str]]:
    """Returns the names for each wanted quarter, or for all, and remarks on those passed over."""
    wanted, found, passed_over = set(wanted), defaultdict[str, list[str]](list), []
    for name in sorted(names):
        quarter = quarter_of(name)
        if singles and single_filing_id(name):
            quarter = quarter_in_id(name)
        if name.startswith(".") or (wanted and quarter and quarter not in wanted):
            continue
        if not quarter:
            passed_over.append((name, "Its name does not give its quarter.", NAMING))
        elif name.lower().startswith("xml"):
            passed_over.append((name, XML, USE_CSV))
        elif quarter < FIRST:
            passed_over.append((name, OLD, FROM_2013))
        else:
            found[quarter].append(name)
    if passed_over and not found:
        name, message, hint = passed_over[0]
        raise RelayError(Code.CONFIG_INVALID, message, name, hint)
    if (missing := sorted(wanted - found.keys())) or not found:
        message = f"There is no archive {'for ' + ', '.join(missing) if missing else 'here'}."
        raise RelayError(Code.CONFIG_INVALID, message, where, f"Check --archive. {NAMING}")
    return found, [f"{name} was passed over. {why} {hint}" for name, why, hint in passed_over]


def choose(
    names: Iterable[str], wanted: Iterable[str], where: str
) -> tuple[dict[str, str], list[str]]:
    """Returns each quarter's one archive, for a web folder, where two cannot be compared."""
    found, remarks = sort_by_quarter(filter(ZIP.search, names), wanted, where)
    for quarter, (first, *others) in found.items():
        if others:
            raise two_archives(quarter, first, others[0], where)
    return {quarter: first for quarter, (first,) in found.items()}, remarks


def two_archives(quarter: str, one: str, other: str, where: str) -> RelayError:
    message = f"{one} and {other} are both archives of {quarter}, and neither is plainly newer."
    return RelayError(Code.CONFIG_INVALID, message, where, "Keep one, or name one file.")
