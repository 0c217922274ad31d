"""Code a sample on the training rows, in their own space or in a learned one. It knows no head."""
