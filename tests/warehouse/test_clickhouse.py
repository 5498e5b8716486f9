"""Reaching a ClickHouse server: addresses, credentials and TLS."""

import logging
import os
import shutil
import socket
import subprocess

import pytest

from relay_ray.errors import Code, RelayError
from relay_ray.warehouse import address
from relay_ray.warehouse.refresh import check_warehouse
from tests.warehouse.chdb_support import serve
from tests.warehouse.synthetic import Home, context_of, series


def home_at(folder, url, **settings):
    home = Home(context_of(folder, "clickhouse", clickhouse_url=url, **settings))
    return home.commit(series("eia930.demand.PJM", "2026-01-01", [1]))


@pytest.mark.parametrize(
    ("url", "location"),
    [
        ("http://db.example", "http://db.example:8123/default"),
        (" https://me:s3cret@db.example/power-data/ ", "https://db.example:8443/power-data"),
    ],
)
def test_an_address_has_defaults_and_shows_no_credentials(url, location):
    target = address.clickhouse_target(
        context_of("home", "clickhouse", clickhouse_url=url).settings
    )
    assert str(target) == location and "s3cret" not in repr(target)


@pytest.mark.parametrize(
    "url",
    [
        None,
        "me:s3cret@db.example",
        "tcp://me:s3cret@db.example:9000",
        "http://me:s3cret/x@db.example",
        "http://me:123/s3cret@db.example",
        "http://me:123#s3cret@db.example",
        "http://db.example/?password=s3cret",
        "http://me:s3cret@[db",
        "http://me:s3cret@",
    ],
)
def test_a_wrong_address_is_refused_without_repeating_it(url):
    with pytest.raises(RelayError) as raised:
        check_warehouse(context_of("home", "clickhouse", clickhouse_url=url).settings)
    assert raised.value.code == Code.CONFIG_INVALID and "s3cret" not in str(raised.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(address, "find_spec", lambda name: None)
    with pytest.raises(RelayError, match=r"Install relay-ray\[clickhouse\]"):
        check_warehouse(context_of("home", "clickhouse", clickhouse_url="http://db").settings)


def test_a_server_that_is_down_or_refuses_the_password_is_a_coded_error(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://me:s3cret@127.0.0.1:{closed.getsockname()[1]}"
        for url, cause in [(down, "refused"), (serve().replace("word@", "@"), "Authentication")]:
            run = home_at(tmp_path, url).refresh()
            (problem,) = run.errors
            assert problem.code == Code.STORAGE_FAILED and cause in problem.message
            assert "s3cret" not in run.model_dump_json()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_is_verified_and_the_password_is_left_nowhere(tmp_path, caplog, capfd):
    pem = tmp_path / "server.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out ca.pem"
    command = [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    pem.write_text((tmp_path / "key").read_text() + (tmp_path / "ca.pem").read_text())
    url = serve(str(pem))
    caplog.set_level(logging.DEBUG)

    (problem,) = home_at(tmp_path / "home", url).refresh().errors
    assert "CERTIFICATE_VERIFY_FAILED" in problem.message
    run = home_at(tmp_path / "home", url, ca_bundle=tmp_path / "ca.pem").refresh()
    assert run.errors == [] and run.marts

    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    texts = [run.model_dump_json(), caplog.text, *capfd.readouterr(), *os.environ.values()]
    assert not [item for item in [*files, *map(os.fsencode, texts)] if b"s3cret" in item]
