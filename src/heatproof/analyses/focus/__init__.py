"""The focus analysis."""
