"""Times as people give them."""

from datetime import date, datetime

from relay_ray.errors import Code, RelayError
from relay_ray.settings import as_utc

Time = str | datetime | date


def parse_time(value: Time) -> datetime:
    """Stricter than Pydantic, which would read `2024` as a number of seconds since 1970."""
    try:
        return as_utc(datetime.fromisoformat(str(value).strip()))
    except (ValueError, OverflowError):
        hint = "Write it like 2024-01-31 or 2024-01-31T18:00Z. Without a zone it is UTC."
        raise RelayError(Code.CONFIG_INVALID, "This is not a time.", str(value), hint) from None


def optional_time(value: Time | None) -> datetime | None:
    return None if value is None else parse_time(value)
