"""Where the finding is in each image: masks and boxes."""
