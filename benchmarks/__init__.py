"""Timings of relay beside its peers. Run `python -m benchmarks --help`."""
