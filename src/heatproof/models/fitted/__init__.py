"""A linear head that was fitted elsewhere: reading it, and joining it to its backbone."""
