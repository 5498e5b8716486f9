"""Finds archives on the web: on FERC's report viewer, or in a plain https folder."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit

import httpx

from relay_ray.context import Context
from relay_ray.eqr import http
from relay_ray.eqr.archives import Archive, choose, quarter_of
from relay_ray.eqr.checksums import Checksums
from relay_ray.eqr.state import DOWNLOADS
from relay_ray.errors import Code, RelayError
from relay_ray.storage import fresh_name

VIEWER = "https://eqrreportviewer.ferc.gov"
TABS = "TabContainerReportViewer"


class _Page(HTMLParser):
    def __init__(self, url: str, html: bytes | None) -> None:
        super().__init__()
        self._url = url
        self.links: dict[str, str] = {}
        self.hidden: dict[str, str] = {}
        self.feed((html or b"").decode(errors="replace"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        found = {name: value or "" for name, value in attrs}
        if tag == "a" and "href" in found:
            with suppress(ValueError):
                link = urljoin(self._url, found["href"].strip())
                self.links[_name(link)] = link
        elif tag == "input" and found.get("type", "").lower() == "hidden" and "name" in found:
            self.hidden[found["name"]] = found.get("value", "")


def _name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def _viewer_links(web: httpx.Client, context: Context) -> dict[str, str]:
    """The links carry a token that changes daily, and show only after a postback to their tab."""
    settings = context.settings
    site = (settings.ferc_url or VIEWER).rstrip("/") + "/"
    hidden = _Page(site, http.read_page(web, site, settings)).hidden
    tabs = hidden.get(f"{TABS}_ClientState", "")
    tabs, found = re.subn(r'"ActiveTabIndex":\s*\d+', '"ActiveTabIndex":1', tabs)
    form = hidden | {
        "__EVENTTARGET": TABS,
        "__EVENTARGUMENT": "activeTabChanged:1",
        f"{TABS}_ClientState": tabs if found else json.dumps({"ActiveTabIndex": 1}),
    }
    links = {
        name: urljoin(site, urlsplit(link).path) if settings.ferc_url else link
        for name, link in _Page(site, http.read_page(web, site, settings, form)).links.items()
        if "/bulknew/csv/" in link.lower()
    }
    if not links:
        hint = "Download the archives in a browser, and give their folder in --archive."
        raise RelayError(Code.FETCH_FAILED, "FERC's viewer shows no CSV archive.", site, hint)
    return links


def _folder_links(
    web: httpx.Client, context: Context, url: str, checksums: Checksums | None
) -> dict[str, str]:
    """What the folder's index page links to or, where it has none, what its metadata lists."""
    if _name(url).lower().endswith(".zip"):
        return {_name(url): url}
    parts = urlsplit(url)
    folder = parts._replace(path=parts.path.rstrip("/") + "/").geturl()
    links = _Page(folder, http.read_page(web, folder, context.settings)).links
    if checksums and not any(name.lower().endswith(".zip") for name in links):
        listed = (sorted(filter(quarter_of, r.names)) for r in checksums.package.resources)
        return {names[0]: urljoin(folder, names[0]) for names in listed if names}
    return links


@dataclass
class Site:
    context: Context
    web: httpx.Client
    url: str
    links: dict[str, str] = field(default_factory=dict)
    """By file name."""

    def archives(
        self, wanted: Iterable[str], checksums: Checksums | None
    ) -> tuple[dict[str, str], list[str]]:
        """Each quarter's file name, and remarks on zips that are passed over."""
        if self.url == "ferc":
            self.links = _viewer_links(self.web, self.context)
        else:
            self.links = _folder_links(self.web, self.context, self.url, checksums)
        return choose(self.links, wanted, http.shown(self.url))

    def probe(self, quarter: str, name: str) -> Archive:
        """Names the download after its size and date, so that an unchanged one is already there."""
        link, home = self.links[name], self.context.home
        origin = f"{VIEWER}/{name}" if self.url == "ferc" else http.shown(link)

        def attempt() -> tuple[int, str, bool]:
            with self.web.stream("GET", link, headers={"Range": "bytes=0-0"}) as reply:
                return *http.version_of(reply.raise_for_status()), reply.status_code == 206

        size, date, ranged = http.persist(attempt, origin, self.context.settings)
        if size <= 0:
            hint = "Download the archive yourself, and give its folder in --archive."
            raise RelayError(Code.FETCH_FAILED, "The server does not give its size.", origin, hint)
        stamp = hashlib.sha256(f"{origin} {size} {date or fresh_name()}".encode()).hexdigest()[:16]
        path = f"{DOWNLOADS}/{quarter}-{stamp}.zip"
        owed = None if home.exists(path) else link
        return Archive(quarter, home, path, size, origin, owed, date, ranged)


@contextmanager
def visit(context: Context, url: str) -> Iterator[Site]:
    with http.client(context.settings) as web:
        yield Site(context, web, url)
