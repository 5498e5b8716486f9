"""What `--archive` and `--checksums` point at today."""

from dataclasses import dataclass

from relay_ray.context import Context
from relay_ray.eqr.archives import Archive, find_recorded, find_stored, split_url
from relay_ray.eqr.checksums import DEFAULT_NAME, HINT, Checksums
from relay_ray.eqr.quarters import parse_quarter
from relay_ray.eqr.results import QuarterlyOptions
from relay_ray.eqr.state import Quarter
from relay_ray.errors import Code, RelayError


@dataclass(frozen=True)
class Survey:
    archives: list[Archive]
    checksums: Checksums | None
    remarks: list[str]


def survey(context: Context, options: QuarterlyOptions, stored: dict[str, Quarter]) -> Survey:
    wanted = sorted({parse_quarter(quarter) for quarter in options.quarters})
    url = options.archive
    checksums = _checksums(context, options)
    if not url:
        if not stored or not stored.keys() >= set(wanted):
            message = "No archive was given, and the home has not built that quarter before."
            hint = "Give a zip, a folder of zips, or `ferc` in --archive."
            raise RelayError(Code.CONFIG_INVALID, message, "--archive", hint)
        quarters = wanted or sorted(stored)
        return Survey(
            [find_recorded(context, q, stored[q].edition) for q in quarters], checksums, []
        )
    if url == "ferc" or _is_web(url):
        from relay_ray.eqr.web import find_on_web

        archives, remarks = find_on_web(context, url, wanted, checksums)
    else:
        archives, remarks = find_stored(context, url, wanted)
    return Survey(archives, checksums, remarks)


def _is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _checksums(context: Context, options: QuarterlyOptions) -> Checksums | None:
    if not (url := options.checksums or _beside(context, options.archive)):
        return None
    if _is_web(url):
        from relay_ray.eqr import http, web

        data, url = web.read_metadata(context, url), http.shown(url)
    else:
        store, name = split_url(context, url)
        data = store.read(name) if store.exists(name) else None
    if data is None and options.checksums:
        raise RelayError(Code.CHECKSUM_MISSING, "There is no metadata here.", url, HINT)
    return None if data is None else Checksums.parse(url, data)


def _beside(context: Context, archive: str | None) -> str | None:
    if not archive or archive == "ferc":
        return None
    path = archive.partition("?")[0] if _is_web(archive) else context.store(archive).root
    folder = path.rpartition("/")[0] if path.lower().endswith(".zip") else path.rstrip("/")
    return f"{folder}/{DEFAULT_NAME}"
