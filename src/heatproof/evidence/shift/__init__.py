"""Whether new images are like a reference: as a set, and one by one."""
