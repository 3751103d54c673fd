"""Runs stages over images: keys, batching, resuming, progress and workers."""
