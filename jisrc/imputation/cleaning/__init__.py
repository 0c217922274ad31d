"""Find the cells that are wrong, and say what they should be."""
