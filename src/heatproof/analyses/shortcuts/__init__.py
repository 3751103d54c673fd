"""The shortcuts analysis."""
