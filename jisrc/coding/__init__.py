"""From a sample to its sparse code."""
