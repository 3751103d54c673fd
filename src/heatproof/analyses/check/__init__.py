"""The check analysis."""
