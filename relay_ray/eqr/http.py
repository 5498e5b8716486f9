"""HTTP for archives and their metadata: passing faults are retried, and the rest are coded."""

import re
import ssl
from collections.abc import Callable
from typing import TypeVar

import httpx
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from relay_ray.errors import Code, RelayError
from relay_ray.settings import Settings

T = TypeVar("T")
ATTEMPTS = 5
CONNECTIONS = 4
PAGE_BYTES = 2**26


def client(settings: Settings) -> httpx.Client:
    """Sizes and ranges count the file's own bytes, so the server must not compress them."""
    verify = ssl.create_default_context(cafile=settings.ca_bundle) if settings.ca_bundle else True
    headers = {"Accept-Encoding": "identity", "User-Agent": "relay-ray"}
    return httpx.Client(
        headers=headers,
        timeout=httpx.Timeout(60, pool=None),
        limits=httpx.Limits(max_connections=CONNECTIONS),
        follow_redirects=True,
        verify=verify,
    )


def shown(url: str) -> str:
    """A URL without the parts that may hold credentials."""
    return re.sub(r"(?<=://)[^/?#]*@|[?#].*", "", url)


def _is_passing(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code == 429 or error.response.is_server_error
    return isinstance(error, httpx.TransportError) and not isinstance(
        error, httpx.UnsupportedProtocol
    )


def persist(attempt: Callable[[], T], url: str, settings: Settings) -> T:
    pause = 1 if settings.request_spacing is None else settings.request_spacing
    retrying = Retrying(
        retry=retry_if_exception(_is_passing),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(pause),
        reraise=True,
    )
    try:
        return retrying(attempt)
    except httpx.HTTPStatusError as error:
        message = f"The server answered {error.response.status_code}."
    except httpx.HTTPError as error:
        message = f"The request failed: {str(error).rstrip('.') or type(error).__name__}."
    except httpx.InvalidURL:
        message, hint = "This is not a web address.", "Check its spelling."
        raise RelayError(Code.CONFIG_INVALID, message, shown(url), hint) from None
    hint = "Check the address and run again; a download resumes where it stopped."
    raise RelayError(Code.FETCH_FAILED, message, shown(url), hint)


def read_page(
    web: httpx.Client, url: str, settings: Settings, form: dict[str, str] | None = None
) -> bytes | None:
    """None if the page does not exist or, as a bucket without listings says, is forbidden."""

    def attempt() -> bytes | None:
        with web.stream("POST" if form else "GET", url, data=form) as reply:
            if reply.status_code in (403, 404):
                return None
            page = bytearray()
            for piece in reply.raise_for_status().iter_bytes():
                page += piece
                if len(page) > PAGE_BYTES:
                    message = f"The page is past the limit of {PAGE_BYTES:,} bytes."
                    raise RelayError(Code.LIMIT_EXCEEDED, message, shown(url), "Check the address.")
            return bytes(page)

    return persist(attempt, url, settings)


def version_of(reply: httpx.Response) -> tuple[int, str]:
    """A file's whole size and date, from a reply for all or part of it."""
    whole = reply.headers.get("content-range", "").rpartition("/")[2]
    size = whole or reply.headers.get("content-length", "")
    date = reply.headers.get("last-modified") or reply.headers.get("etag", "")
    return int(size) if size.isdigit() else -1, date
