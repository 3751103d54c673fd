"""Attributes in the search for shortcuts: those that pixels tell, and what follows the test."""
