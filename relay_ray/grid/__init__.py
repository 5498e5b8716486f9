"""CAISO, ERCOT and EIA-930: from time windows to observations with revisions."""
