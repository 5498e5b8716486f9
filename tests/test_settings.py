from pathlib import Path

import pytest

from relay_ray.errors import RelayError
from relay_ray.settings import load_settings

LINES = 'RELAY_WORKERS=3\n# Montréal\nexport RELAY_HOME = "my data"\nRELAY_SOURCES=caiso, ercot\n'


def test_a_flag_wins_over_the_environment_which_wins_over_the_file(monkeypatch):
    Path(".env").write_text("RELAY_WORKERS=1\nRELAY_HISTORY_DAYS=1\nRELAY_HOME=file")
    monkeypatch.setenv("RELAY_WORKERS", "2")
    monkeypatch.setenv("RELAY_HISTORY_DAYS", "2")
    settings = load_settings(workers=3, history_days=None)
    assert (settings.workers, settings.history_days, settings.home) == (3, 2, "file")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_env_file_is_read_as_editors_save_it(encoding, newline):
    Path(".env").write_text(LINES, encoding, newline=newline)
    settings = load_settings()
    assert (settings.workers, settings.home, settings.sources) == (3, "my data", ("caiso", "ercot"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_an_env_file_in_another_encoding_is_named(encoding):
    Path(".env").write_text(LINES, encoding)
    with pytest.raises(RelayError, match=r"config_invalid: \.env: It is not UTF-8"):
        load_settings()


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("RELAY_WORKERS", "0"),
        ("RELAY_WORKER_MEMORY", "4"),
        ("RELAY_WORKER_MEMORY", "1PB"),
        ("RELAY_SOURCES", ","),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(RelayError, match=f"config_invalid.*{variable} in the environment"):
        load_settings()


@pytest.mark.parametrize("refusal", ["false", "No", "0"])
def test_saying_no_to_charges_does_not_accept_them(refusal):
    assert load_settings(requester_pays=refusal).requester_pays is None
