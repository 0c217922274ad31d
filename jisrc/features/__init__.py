"""What a table's columns are, and how their values enter a model's units and leave them."""
