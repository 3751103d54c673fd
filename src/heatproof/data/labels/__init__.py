"""Label files and tables, and matching their names to images and classes."""
