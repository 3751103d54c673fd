"""What each command runs, from its inputs to its folder."""
