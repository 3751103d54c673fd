"""One reader for each family of image files."""
