"""From codes to labels: decision rules and baselines."""
