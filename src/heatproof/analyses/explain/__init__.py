"""The explain analysis."""
