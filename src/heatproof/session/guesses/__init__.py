"""Whatever the user did not state is tested against the model and the data."""
