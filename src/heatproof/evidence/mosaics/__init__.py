"""Mosaics of four images, and the Focus of their maps."""
