"""Finds archives on the web: on FERC's report viewer, or in a plain https folder."""

import hashlib
import json
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit

import httpx

from relay_ray.context import Context
from relay_ray.eqr import http
from relay_ray.eqr.archives import Archive, choose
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
            link = urljoin(self._url, found["href"])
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
    folder = url.rstrip("/") + "/"
    links = _Page(folder, http.read_page(web, folder, context.settings)).links
    if checksums and not any(name.lower().endswith(".zip") for name in links):
        return {r.name: urljoin(folder, r.name) for r in checksums.package.resources}
    return links


def _probe(web: httpx.Client, context: Context, quarter: str, link: str, origin: str) -> Archive:
    """Names the download after its size and date, so that an unchanged one is already there."""

    def attempt() -> tuple[int, str, bool]:
        with web.stream("GET", link, headers={"Range": "bytes=0-0"}) as reply:
            return *http.version_of(reply.raise_for_status()), reply.status_code == 206

    size, date, ranged = http.persist(attempt, link, context.settings)
    if size < 0:
        hint = "Download the archive yourself, and give its folder in --archive."
        raise RelayError(Code.FETCH_FAILED, "The server does not give its size.", origin, hint)
    stamp = hashlib.sha256(f"{origin} {size} {date or fresh_name()}".encode()).hexdigest()[:16]
    path = f"{DOWNLOADS}/{quarter}-{stamp}.zip"
    owed = None if context.home.exists(path) else link
    return Archive(quarter, context.home, path, size, origin, owed, date, ranged)


def find_on_web(
    context: Context, url: str, wanted: Iterable[str], checksums: Checksums | None
) -> tuple[list[Archive], list[str]]:
    with http.client(context.settings) as web, ThreadPoolExecutor(4) as threads:
        ferc = url == "ferc"
        links = _viewer_links(web, context) if ferc else _folder_links(web, context, url, checksums)
        chosen, remarks = choose(links, wanted, url if ferc else http.shown(url))

        def probe(quarter: str, name: str) -> Archive:
            origin = f"{VIEWER}/{name}" if ferc else http.shown(links[name])
            return _probe(web, context, quarter, links[name], origin)

        return list(threads.map(probe, chosen, chosen.values())), remarks


def read_metadata(context: Context, url: str) -> bytes | None:
    with http.client(context.settings) as web:
        return http.read_page(web, url, context.settings)
