"""What an archive may hold. Each limit is far above anything that FERC has published."""

from relay_ray.errors import Code, RelayError

ARCHIVE_MEMBERS = 100_000
FILING_MEMBERS = 1_000
FILING_ZIP_BYTES = 4 * 10**9
FILING_INFLATED_BYTES = 16 * 10**9
LINE_BYTES = 10**6
COLUMNS = 1_000

SKIP_HINT = "To go on without a filing, name it in --exclude-filing."


def enforce(found: int, limit: int, what: str, input: str) -> None:
    if found > limit:
        message = f"It is past the limit of {limit:,} {what}."
        raise RelayError(Code.LIMIT_EXCEEDED, message, input, f"Check the archive. {SKIP_HINT}")
