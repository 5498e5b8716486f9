"""Price marts over the EQR tables."""
