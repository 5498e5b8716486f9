"""US power-market data as validated, revision-aware tables."""
