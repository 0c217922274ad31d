"""The column kernel: ridge codes on the training rows, with a weight learned for each column."""
