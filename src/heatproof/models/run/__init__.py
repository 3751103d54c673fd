"""Running a borrowed module, and reading what it returns."""
