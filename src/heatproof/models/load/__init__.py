"""From a name, a folder or a checkpoint to a model."""
