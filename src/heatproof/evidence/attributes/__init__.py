"""Attributes: values of an image that are not its label, and the one test of them."""
