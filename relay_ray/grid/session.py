"""Requests to one host: spaced, retried, capped in size, and stopped when the host is down."""

import logging
import re
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path
from typing import Any

import httpx
import tenacity

from relay_ray.errors import Code, RelayError
from relay_ray.grid.catalog import Host
from relay_ray.grid.reading import archives
from relay_ray.settings import Settings

ATTEMPTS = 4
DOWN_AFTER = 7
"""Failures in a row. After one request has used its attempts, each further one gets one."""
LONGEST_WAIT = 120
LONGEST_REPLY = 900

_KEY = re.compile(r"""(api_key(?:=|\\?["']\s*:\s*\\?["']))[^&\s"'\\]+""", re.IGNORECASE)


def redact(text: str) -> str:
    return _KEY.sub(r"\1REDACTED", text)


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), ()
    return True


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx.Headers
    body: bytes

    def __str__(self) -> str:
        text = re.sub(r"(<[^>]*>|\s)+", " ", self.body[:2000].decode(errors="replace"))
        return f"HTTP {self.status}: {text.strip()[:200]!r}"


class PassingError(Exception):
    """A fault that another attempt may not meet."""


class RefusedError(Exception):
    """The host will not serve this client, whatever it is asked."""


@cache
def _trust(bundle: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=bundle) if bundle else httpx.create_ssl_context()
    except OSError as error:
        hint = "Set RELAY_CA_BUNDLE to a file of PEM certificates."
        raise RelayError(Code.CONFIG_INVALID, f"{error}.", str(bundle), hint) from None


def _base_url(host: Host, settings: Settings) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(getattr(settings, host.setting) or host.url)
        if url.scheme in ("http", "https") and url.host:
            return url
    message, hint = "It is not an http or https URL.", f"Its default is {host.url}."
    raise RelayError(Code.CONFIG_INVALID, message, f"RELAY_{host.setting.upper()}", hint)


class Session:
    """The only way to a host during a run, which is what keeps its spacing."""

    def __init__(self, host: Host, settings: Settings, stop: threading.Event) -> None:
        self.host = host
        self.key = settings.eia_api_key.get_secret_value().strip() if settings.eia_api_key else ""
        self.requests = 0
        self.is_down = False
        self.memo: dict[str, Any] = {}
        """For what a source reads once a run."""
        self._spacing = (
            host.spacing if settings.request_spacing is None else settings.request_spacing
        )
        self._stop = stop
        self._failures = 0
        self._free_at = 0.0
        # httpx logs each URL, and EIA's hold the key.
        logging.getLogger("httpx").addFilter(_redact_record)
        url = _base_url(host, settings)
        self._client = httpx.Client(
            base_url=url,
            trust_env=url.host not in ("127.0.0.1", "localhost"),  # a proxy cannot reach these
            verify=_trust(settings.ca_bundle),
            timeout=httpx.Timeout(120, connect=10),
            follow_redirects=True,
            headers={"User-Agent": "relay-ray"},
        )
        self.name = url.netloc.decode()

    def close(self) -> None:
        self._client.close()

    def get(
        self,
        path: str,
        query: Sequence[tuple[str, str]],
        judge: Callable[[Answer], bool],
        headers: Mapping[str, str] | None = None,
    ) -> Answer:
        """`judge` says whether an answer is the one sought, or raises what it knows to be wrong."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(PassingError),
            stop=lambda _: self.is_down or self._failures >= ATTEMPTS,
            reraise=True,
        )
        try:
            answer = retrying(self._attempt, path, query, judge, headers)
        except (PassingError, RefusedError) as error:
            self.is_down |= isinstance(error, RefusedError) or self._failures >= DOWN_AFTER
            message = f"{self.name} failed: {self._scrub(str(error)).rstrip('.')}."
            raise RelayError(Code.FETCH_FAILED, message, path, self.host.advice) from None
        self._failures = 0
        return answer

    def _attempt(
        self,
        path: str,
        query: Sequence[tuple[str, str]],
        judge: Callable[[Answer], bool],
        headers: Mapping[str, str] | None,
    ) -> Answer:
        if self._stop.wait(self._free_at - time.monotonic()):
            raise RefusedError("the run was interrupted")
        self.requests += 1
        answer, pause = None, self._spacing
        try:
            answer = self._send(path, query, headers)
            if judge(answer):
                return answer
            raise self._fault(path, answer)
        except PassingError as error:
            self._failures += 1
            asked = _retry_after(answer)
            if asked > LONGEST_WAIT:
                raise RefusedError(f"{error}, and asked to be left for {asked:.0f} s") from None
            pause = max(asked, pause * 2 ** (min(self._failures, ATTEMPTS) - 1))
            raise
        finally:
            self._free_at = time.monotonic() + pause

    def _send(
        self, path: str, query: Sequence[tuple[str, str]], headers: Mapping[str, str] | None
    ) -> Answer:
        body, deadline = bytearray(), time.monotonic() + LONGEST_REPLY
        try:
            with self._client.stream("GET", path, params=tuple(query), headers=headers) as reply:
                declared = int(reply.headers.get("Content-Length", 0))
                for chunk in reply.iter_bytes():
                    body += chunk
                    if max(len(body), declared) > archives.MAX_BYTES:
                        raise archives.too_large(path)
                    if time.monotonic() > deadline or self._stop.is_set():
                        raise PassingError(f"the reply was not finished in {LONGEST_REPLY} s")
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise RefusedError(f"{error}. RELAY_CA_BUNDLE names the CAs to trust") from None
            raise PassingError(f"{type(error).__name__}: {error}") from None
        if len(self.key) >= 8:
            body = body.replace(self.key.encode(), b"REDACTED")
        return Answer(reply.status_code, reply.headers, bytes(body))

    def _fault(self, path: str, answer: Answer) -> Exception:
        if answer.status in (401, 403, 451):
            return RefusedError(str(answer))
        if answer.status in (200, 408, 429) or answer.status >= 500:
            return PassingError(f"unexpected reply, {answer}")
        message = f"{self.name} replied {self._scrub(str(answer))}."
        return RelayError(Code.FETCH_FAILED, message, path, self.host.advice)

    def _scrub(self, text: str) -> str:
        return redact(text.replace(self.key, "REDACTED") if len(self.key) >= 8 else text)


def _retry_after(answer: Answer | None) -> float:
    value = answer.headers.get("Retry-After", "") if answer else ""
    with suppress(ValueError):
        return (
            float(value)
            if value.isdigit()
            else parsedate_to_datetime(value).timestamp() - time.time()
        )
    return 0
