"""Image files: read with their holes, and written again with only those changed."""
