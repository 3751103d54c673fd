"""What changed between two models? `compare` asks it of two finished runs."""
