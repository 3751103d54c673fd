"""The stability analysis."""
