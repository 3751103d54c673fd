"""What several analyses need: the images, predictions, embeddings, maps and mosaics."""
