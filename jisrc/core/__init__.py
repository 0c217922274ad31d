"""What every method shares: observed data, loops, batching, proximal maps, linear algebra."""
