"""The performance analysis."""
