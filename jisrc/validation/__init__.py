"""Hold rows or entries out of a fit, and simulate masks for them."""
