"""Finding out what a model does: its layers, their places and its behaviour."""
