import html
import re
import subprocess
from pathlib import Path

from relay_ray import Relay
from tests.operations.homes import MARKUP, PLACE
from tests.storage.servers import require


def rendered(report):
    """The page after Chromium, which can resolve no host, has run its scripts without complaint."""
    flags = [
        *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"),
        *("--disable-background-networking", "--no-proxy-server"),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={Path('profile').absolute()}",
        *("--enable-logging=stderr", "--virtual-time-budget=5000", "--dump-dom"),
    ]
    command = [require("chromium"), *flags, Path(report).as_uri()]
    done = subprocess.run(command, check=True, capture_output=True, encoding="utf-8")
    assert [line for line in done.stderr.splitlines() if "source: file:" in line] == []
    return re.sub(r"<(script|style)\b.*?</\1>", "", done.stdout, flags=re.DOTALL)


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def charts(page):
    """Each chart's markup, by title."""
    figures = re.findall(r"<figure.*?</figure>", page, re.DOTALL)
    return {text_of(re.search("<h3>.*?</h3>", figure)[0]): figure for figure in figures}


def test_the_demos_report_draws_every_chart_offline(demo, relay):
    page = rendered(demo.report)
    drawn = [t for t, c in charts(page).items() if re.search(r'"(js-line|point)"(><path)? d="M', c)]
    assert drawn == [
        *("Day-ahead prices", "Day-ahead less real-time", "Bilateral spot prices"),
        *("Bilateral premium at CAISO's hubs", "Daily peak demand", "Fuel mix"),
        *("Where the time went", "Rows by quarter", "Rejects by quarter"),
    ]
    text = text_of(page)
    assert "Synthetic data" in text
    assert all(f"{d.source}.{d.dataset} fresh {d.rows:,}" in text for d in relay.status().datasets)
    assert all(f"{name} " in text for name in ("Grid marts", "EQR marts", "EQR 2025q1"))
    assert all(change.seller_name in text for change in demo.refiled.changes)
    assert f"2025-05-20 12:00 {demo.restated.restatements[0].old_value:g} 99.5" in text


def test_filed_text_stays_text_in_tables_and_in_charts(odd):
    page = rendered(odd.report(output="odd.html").path)
    assert html.escape(MARKUP, quote=False) in page
    assert "<img" not in page
    legend = re.search(r'class="legendtext".*?</text>', charts(page)["Bilateral spot prices"])[0]
    assert legend.lower().endswith(f">{html.escape(PLACE, quote=False)}</text>".lower())


def test_a_home_without_data_says_what_to_run_and_why_a_run_failed():
    Relay().run("quarterly", archive="<b>zips")
    text = text_of(Path(Relay().report().path).read_text("utf-8").partition("<footer")[0])
    assert "relay run hourly" in text
    assert "config_invalid <b>zips: There is no archive here." in text
