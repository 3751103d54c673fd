"""Training a confirmed shortcut out of a copy of the model, and proving that it is gone."""
