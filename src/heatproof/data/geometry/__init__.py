"""Where preprocessing moves pixels, and the way back to the file's grid."""
