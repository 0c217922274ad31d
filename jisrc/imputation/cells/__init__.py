"""Predict each cell of a table from the rest of its row, as a distribution."""
