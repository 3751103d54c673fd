"""Which images are copies of one another, or otherwise related."""
