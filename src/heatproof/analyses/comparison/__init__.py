"""The comparison analysis."""
