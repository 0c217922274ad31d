"""The masked Lasso: `solve`, its engines, and the routing of samples among them."""
