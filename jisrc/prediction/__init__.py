"""Turn codes into predictions: heads, robust refits, baselines, and the search for a model."""
