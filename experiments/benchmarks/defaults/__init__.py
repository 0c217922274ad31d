"""Every estimator and method at its defaults on real data, beside the trivial answer."""
