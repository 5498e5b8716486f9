import os

import pytest


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """Keeps the developer's own settings and `.env` out of every test."""
    for name in [n for n in os.environ if n.startswith("RELAY_") or n == "EIA_API_KEY"]:
        if not name.startswith("RELAY_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
