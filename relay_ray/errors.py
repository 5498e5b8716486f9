"""Coded errors: what went wrong, with which input, and what to do next."""

from enum import StrEnum

from pydantic import BaseModel


class Code(StrEnum):
    FETCH_FAILED = "fetch_failed"
    PARSE_FAILED = "parse_failed"
    QUALITY_FAILED = "quality_failed"
    CHECKSUM_MISMATCH = "checksum_mismatch"
    CHECKSUM_MISSING = "checksum_missing"
    DOWNLOADS_DISABLED = "downloads_disabled"
    VALIDATION_FAILED = "validation_failed"
    EDITION_REFUSED = "edition_refused"
    PUBLISH_FAILED = "publish_failed"
    STORAGE_FAILED = "storage_failed"
    QUERY_FAILED = "query_failed"
    CONFLICT = "conflict"
    LIMIT_EXCEEDED = "limit_exceeded"
    PAST_RETENTION = "past_retention"
    WORKER_LOST = "worker_lost"
    CONFIG_INVALID = "config_invalid"
    INTERNAL_ERROR = "internal_error"


class Problem(BaseModel, frozen=True):
    """An error as it appears in a result."""

    code: Code
    message: str
    input: str
    hint: str

    def __str__(self) -> str:
        return f"{self.code}: {self.input}: {self.message} {self.hint}"


class RelayError(Exception):
    """A failure that the user can act on. It survives pickling, so workers may raise it."""

    def __init__(self, code: Code, message: str, input: str, hint: str) -> None:
        super().__init__(code, message, input, hint)
        self.code = code
        self.problem = Problem(code=code, message=message, input=input, hint=hint)

    def __str__(self) -> str:
        return str(self.problem)


def problem_of(error: Exception, input: str) -> Problem:
    """The coded form of whatever was caught at the edge of a unit or a command."""
    if isinstance(error, RelayError):
        return error.problem
    if isinstance(error, OSError):
        code, hint = Code.STORAGE_FAILED, "Check free space and access, then run again."
    else:
        code, hint = Code.INTERNAL_ERROR, "This is a bug in relay-ray; please report it."
    return Problem(code=code, message=f"{type(error).__name__}: {error}", input=input, hint=hint)
