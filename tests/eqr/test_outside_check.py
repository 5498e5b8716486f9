"""The command line on Ray, judged by a generator and a checker that share no code with it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[3] / "shared" / "bench"
RELAY = Path(sys.executable).with_name("relay")


def call(*command, **environment):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not BENCH.is_dir(), reason="../shared/bench is not beside the checkout")
def test_a_generated_quarter_and_its_next_edition_match_their_truth():
    make = (sys.executable, BENCH / "make_quarter.py", "in", "--rows=60000", "--filings=150")
    check = (sys.executable, BENCH / "check_quarter.py", "data/published/ferceqr")
    for refile, action in (("0", "build"), ("0.05", "refresh")):
        totals = json.loads(call(*make, "--seed=3", f"--refile={refile}"))
        run = (RELAY, "run", "quarterly", "--archive=in", "--json")
        executor = "ray" if totals["refiled"] else "inline"
        [quarter] = json.loads(call(*run, RELAY_EXECUTOR=executor))["quarters"]
        assert (quarter["action"], quarter["filings_parsed"]) == (action, totals["refiled"] or 150)
        call(*check, "in/truth-2024q1.json")
    assert json.loads(call(RELAY, "changes", "ferceqr", "--json"))["total"] == totals["refiled"]
